"""PocketSphinx's acoustic model as an aligner of words with one short window of audio."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from learner.alignment.pronunciation import Pronunciation, load_lexicon, strip_stress
from learner.audio.levels import normalize_level
from learner.audio.mel import SAMPLE_RATE
from trm.errors import InputError, MissingExtraError

FRAME_RATE = 100  # the decoder's
SAMPLES_PER_FRAME = SAMPLE_RATE // FRAME_RATE
HEADROOM_GAIN = 0.5
# Mean acoustic scores per frame, in the decoder's log units. Matching speech scores -10 to -20
# (down to -45 in noise), and the words of another sentence below -50.
MIN_WORD_SCORE = -48
MIN_PAUSE_SCORE = -40
MIN_UNTRANSCRIBED_FRAMES = 20
# A loop over these phones, at any point of the transcript, absorbs speech that it omits.
GARBAGE_PHONES = ("AH", "IY", "AA", "UW", "S", "N", "T", "R")
GARBAGE_PREFIX = "+"
GARBAGE_PROBABILITY = 1e-5
# Long silences are shortened, because they would dominate the decoder's cepstral mean.
SILENCE_MARGIN_FRAMES = 50  # kept on each side of any sound
NOISE_FLOOR_PERCENTILE = 10
NOISE_ESTIMATE_FRAMES = 20
NOISE_MARGIN = 4  # power ratio
SILENCE_RATIO_RANGE = (1e-6, 1e-2)  # bounds the silence threshold, relative to the peak power
DITHER_STD = 2  # 16-bit steps; the acoustic model takes digital silence for speech
SILENCE_WORD = "<sil>"
UNTRANSCRIBED_LABEL = "spn"  # "spoken noise", as in Kaldi and the Montreal Forced Aligner
DECODER_OPTIONS = {
    "lm": None,
    "dict": None,
    "bestpath": False,
    "loglevel": "FATAL",
    "topn": 2,  # Gaussians per mixture
}
BEAM_OPTIONS = ("beam", "pbeam", "wbeam")
NARROW_BEAM = 1e-48  # the decoder's default, which is faster
WIDE_BEAM = 1e-200  # lets the alignment pass a word that was not spoken

Transition = tuple[int, int, float, str]  # source state, target state, probability and word


class AlignmentError(InputError):
    """The transcript is not English, or does not match the audio."""


class AlignedWord(NamedTuple):
    """A word of the transcript, or a span of speech that the transcript omits."""

    phones: Pronunciation
    boundaries: list[int]  # the frame at which each phone starts, then the last one's end
    score: int

    @property
    def is_transcribed(self) -> bool:
        return self.phones != (UNTRANSCRIBED_LABEL,)

    @property
    def frame_count(self) -> int:
        return self.boundaries[-1] - self.boundaries[0]


class WindowDecoder:
    """Aligns words with audio. Times are in the decoder's frames."""

    def __init__(self) -> None:
        try:
            from pocketsphinx import Decoder

            self.lexicon = load_lexicon()
        except ImportError:
            raise MissingExtraError(
                "aligning transcripts needs the extra: pip install 'tubetalk[align]'"
            ) from None
        self.decoder = Decoder(**DECODER_OPTIONS)
        for phone in GARBAGE_PHONES:
            self.decoder.add_word(GARBAGE_PREFIX + phone, phone, update=False)
        # By the decoder's name for each: "word", then "word(2)" and so on.
        self.pronunciations: dict[str, Pronunciation] = {}

    def add_word(self, word: str) -> None:
        """Add `word` to the decoder's dictionary. Its pronunciation is predicted if necessary."""
        if word in self.pronunciations:
            return
        pronunciations = self.lexicon.look_up(word) or [self.lexicon.predict_pronunciation(word)]
        if not pronunciations[0]:
            raise AlignmentError(f"the transcript's word {word!r:.60} has no English pronunciation")
        # The acoustic model has no stress, so it cannot choose among variants that differ in it.
        variants: dict[str, Pronunciation] = {}
        for pronunciation in pronunciations:
            variants.setdefault(" ".join(map(strip_stress, pronunciation)), pronunciation)
        for number, (phones, pronunciation) in enumerate(variants.items(), 1):
            name = word if number == 1 else f"{word}({number})"
            self.decoder.add_word(name, phones, update=False)
            self.pronunciations[name] = pronunciation

    def align_words(
        self, samples: np.ndarray, words: Sequence[str], allow_prefix: bool
    ) -> list[AlignedWord] | None:
        """Align all `words`, or the best prefix with `allow_prefix`. Returns None on failure."""
        kept_frames = _select_frames_near_sound(samples)
        if len(kept_frames) == 0:
            return None if words else []
        pcm = _encode_pcm(_split_frames(samples)[kept_frames].ravel())
        allow_prefix = allow_prefix or not words
        transitions = _build_transitions(words, allow_prefix)
        # With a prefix allowed, a narrow beam would end early instead of failing.
        aligned_words = None if allow_prefix else self._align_grammar(pcm, transitions, NARROW_BEAM)
        aligned_words = aligned_words or self._align_grammar(pcm, transitions)
        if aligned_words and any(map(_suggests_untranscribed_speech, aligned_words)):
            # Words may have been stretched over untranscribed speech. The loop is slower.
            transitions = _build_transitions(words, allow_prefix, has_garbage_loop=True)
            aligned_words = self._align_grammar(pcm, transitions) or aligned_words
        return aligned_words and [_restore_frames(word, kept_frames) for word in aligned_words]

    def _align_grammar(
        self, pcm: np.ndarray, transitions: list[Transition], beam: float = WIDE_BEAM
    ) -> list[AlignedWord] | None:
        decoder = self.decoder
        for option in BEAM_OPTIONS:  # `add_fsg` reads them
            decoder.config[option] = beam
        final_state = max(target for _, target, _, _ in transitions)
        decoder.add_fsg("window", decoder.create_fsg("window", 0, final_state, transitions))
        decoder.activate_search("window")
        try:
            self._reset_noise_estimate(pcm)
            self._decode(pcm)  # selects the words, their pronunciations and the pauses
            decoder.set_alignment()
            self._decode(pcm)  # finds the phone boundaries
        except RuntimeError:
            return None
        aligned_words: list[AlignedWord] = []
        for entry in decoder.get_alignment():
            start, end = entry.start, entry.start + entry.duration
            if entry.name in self.pronunciations:
                boundaries = [*(phone.start for phone in entry), end]
                aligned_words.append(
                    AlignedWord(self.pronunciations[entry.name], boundaries, entry.score)
                )
            elif entry.name[0] == GARBAGE_PREFIX or entry.score < MIN_PAUSE_SCORE * entry.duration:
                if aligned_words and not aligned_words[-1].is_transcribed:
                    if start - aligned_words[-1].boundaries[-1] < MIN_UNTRANSCRIBED_FRAMES:
                        start = aligned_words.pop().boundaries[0]
                aligned_words.append(AlignedWord((UNTRANSCRIBED_LABEL,), [start, end], entry.score))
        return [
            each
            for each in aligned_words
            if each.is_transcribed or each.frame_count >= MIN_UNTRANSCRIBED_FRAMES
        ]

    def _reset_noise_estimate(self, pcm: np.ndarray) -> None:
        """Replace the estimate that earlier audio left with one from the quietest frames."""
        self.decoder.reinit_feat()
        frames = _split_frames(pcm)
        self._decode(frames[np.argsort(frames.var(axis=1))[:NOISE_ESTIMATE_FRAMES]])

    def _decode(self, pcm: np.ndarray) -> None:
        self.decoder.start_utt()
        self.decoder.process_raw(pcm.tobytes(), full_utt=True)
        self.decoder.end_utt()


def _build_transitions(
    words: Sequence[str], allow_prefix: bool, has_garbage_loop: bool = False
) -> list[Transition]:
    """Return a grammar whose state n follows n words. The decoder adds the optional pauses."""
    final_state = max(len(words), 1)
    transitions = [(state, state + 1, 1.0, word) for state, word in enumerate(words)]
    if allow_prefix:
        transitions += [(state, final_state, 1.0, word) for state, word in enumerate(words[:-1])]
        transitions.append((0, final_state, 1.0, SILENCE_WORD))
    if has_garbage_loop:
        transitions += [
            (state, state, GARBAGE_PROBABILITY, GARBAGE_PREFIX + phone)
            for state in range(final_state + 1)
            for phone in GARBAGE_PHONES
        ]
    return transitions


def _split_frames(samples: np.ndarray) -> np.ndarray:
    """Return (frames, SAMPLES_PER_FRAME), without the incomplete last frame."""
    return samples[: len(samples) - len(samples) % SAMPLES_PER_FRAME].reshape(-1, SAMPLES_PER_FRAME)


def _select_frames_near_sound(samples: np.ndarray) -> np.ndarray:
    """Return the indices of the frames within SILENCE_MARGIN_FRAMES of one that is not silent."""
    power = _split_frames(samples).var(axis=1)
    if len(power) == 0:
        return np.zeros(0, int)
    noise_floor = np.percentile(power, NOISE_FLOOR_PERCENTILE)
    threshold = np.clip(NOISE_MARGIN * noise_floor, *np.multiply(SILENCE_RATIO_RANGE, power.max()))
    is_sound = np.pad(power >= threshold, SILENCE_MARGIN_FRAMES)
    return np.flatnonzero(sliding_window_view(is_sound, 2 * SILENCE_MARGIN_FRAMES + 1).any(axis=1))


def _restore_frames(word: AlignedWord, kept_frames: np.ndarray) -> AlignedWord:
    """Convert boundaries from indices into `kept_frames` to frames of the whole window."""
    *starts, end = word.boundaries
    last_frame = int(kept_frames[min(end, len(kept_frames)) - 1])
    return word._replace(boundaries=[*kept_frames[starts].tolist(), last_frame + 1])


def _encode_pcm(samples: np.ndarray) -> np.ndarray:
    limits = np.iinfo(np.int16)
    scaled = HEADROOM_GAIN * limits.max * normalize_level(samples - samples.mean())
    scaled += DITHER_STD * np.random.default_rng(0).standard_normal(len(samples), np.float32)
    return np.clip(scaled, limits.min, limits.max).astype(np.int16)


def _suggests_untranscribed_speech(word: AlignedWord) -> bool:
    is_mismatch = not (word.is_transcribed and is_plausible([word]))
    return is_mismatch and word.frame_count >= MIN_UNTRANSCRIBED_FRAMES


def is_plausible(aligned_words: Sequence[AlignedWord]) -> bool:
    """Return whether the mean score of the transcribed words reaches MIN_WORD_SCORE."""
    words = [word for word in aligned_words if word.is_transcribed]
    frame_count = sum(word.frame_count for word in words)
    return sum(word.score for word in words) >= MIN_WORD_SCORE * frame_count
