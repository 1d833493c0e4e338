"""PocketSphinx's acoustic model as an aligner of words with one short window of audio."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from learner.alignment.pronunciation import Pronunciation, load_lexicon, strip_stress
from learner.alignment.transcripts import Phrase
from learner.audio.levels import normalize_level
from learner.audio.mel import SAMPLE_RATE
from trm.errors import InputError, MissingExtraError
from trm.phone_features import MANNER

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
# The decoder may extend a word's last phone over the silence that follows it.
MIN_PHONE_FRAMES = 3
MIN_TRIMMED_FRAMES = 5
MIN_TRIMMED_CLOSURE_FRAMES = 15  # a shorter silence at the end of a stop is its closure
# A phone has ended when its power falls below this fraction of its peak. An obstruent's interval
# may start with a few frames of a much louder vowel.
SONORANT_DECAY_RATIO = 3e-3
OBSTRUENT_DECAY_RATIO = 1e-4
# Against the first reading of a phrase. A short word would otherwise fit into any transition.
ALTERNATIVE_PROBABILITY = 1e-3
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

    text: str  # empty for omitted speech
    phones: Pronunciation
    boundaries: list[int]  # the frame at which each phone starts, then the last one's end
    score: int

    @property
    def is_transcribed(self) -> bool:
        return bool(self.text)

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
        # The text and phones of each decoder entry. Variants are named "name(2)" and so on.
        self.entries: dict[str, tuple[str, Pronunciation]] = {}
        self.names: dict[tuple[str, tuple[Pronunciation, ...]], str] = {}

    def add_word(self, word: str, pronunciations: Sequence[Pronunciation]) -> str:
        """Return the decoder's name for `word` with these `pronunciations`, adding it if new."""
        key = word, tuple(pronunciations)
        if key not in self.names:
            # An entry cannot be redefined, and another dictionary may pronounce `word` otherwise.
            base_name = self.names[key] = f"w{len(self.names)}"
            # The acoustic model cannot choose among variants that differ only in stress.
            variants: dict[str, Pronunciation] = {}
            for pronunciation in pronunciations:
                variants.setdefault(" ".join(map(strip_stress, pronunciation)), pronunciation)
            for number, (phones, pronunciation) in enumerate(variants.items(), 1):
                name = base_name if number == 1 else f"{base_name}({number})"
                self.decoder.add_word(name, phones, update=False)
                self.entries[name] = word, pronunciation
        return self.names[key]

    def align_phrases(
        self,
        samples: np.ndarray,
        phrases: Sequence[Phrase],
        names: Mapping[str, str],
        allow_prefix: bool,
    ) -> list[AlignedWord] | None:
        """Align a reading of all `phrases`, or of the best prefix with `allow_prefix`.

        `names` holds the result of `add_word` for each word. Returns None on failure.
        """
        kept_frames = _select_frames_near_sound(samples)
        may_be_empty = all(() in readings for readings in phrases)
        if len(kept_frames) == 0:
            return [] if may_be_empty else None
        pcm = _encode_pcm(_split_frames(samples)[kept_frames].ravel())
        allow_prefix = allow_prefix or may_be_empty
        transitions = _build_transitions(phrases, names, allow_prefix)
        # With a prefix allowed, a narrow beam would end early instead of failing.
        aligned_words = None if allow_prefix else self._align_grammar(pcm, transitions, NARROW_BEAM)
        aligned_words = aligned_words or self._align_grammar(pcm, transitions)
        if aligned_words and any(map(_suggests_untranscribed_speech, aligned_words)):
            # Words may have been stretched over untranscribed speech. The loop is slower.
            transitions = _build_transitions(phrases, names, allow_prefix, has_garbage_loop=True)
            aligned_words = self._align_grammar(pcm, transitions) or aligned_words
        return aligned_words and _trim_final_phones(
            [_restore_frames(word, kept_frames) for word in aligned_words], samples
        )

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
            if entry.name in self.entries:
                boundaries = [*(phone.start for phone in entry), end]
                aligned_words.append(
                    AlignedWord(*self.entries[entry.name], boundaries, entry.score)
                )
            elif entry.name[0] == GARBAGE_PREFIX or entry.score < MIN_PAUSE_SCORE * entry.duration:
                if aligned_words and not aligned_words[-1].is_transcribed:
                    if start - aligned_words[-1].boundaries[-1] < MIN_UNTRANSCRIBED_FRAMES:
                        start = aligned_words.pop().boundaries[0]
                aligned_words.append(
                    AlignedWord("", (UNTRANSCRIBED_LABEL,), [start, end], entry.score)
                )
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
    phrases: Sequence[Phrase],
    names: Mapping[str, str],
    allow_prefix: bool,
    has_garbage_loop: bool = False,
) -> list[Transition]:
    """Return a grammar of the readings of `phrases`. Its last state is the final one.

    The decoder adds the optional pauses. The grammar has no null transitions, so a phrase that may
    be omitted leaves several states from which the next one can start.
    """
    transitions: list[Transition] = []
    states = itertools.count(1)
    end_states = [0]
    for readings in phrases:
        inner_states = [[next(states) for _ in reading[1:]] for reading in readings]
        end_state = next(states)
        for index, (reading, targets) in enumerate(zip(readings, inner_states)):
            sources = end_states
            probability = ALTERNATIVE_PROBABILITY if index or () in readings else 1.0
            for word, target in zip(reading, [*targets, end_state]):
                transitions += [(source, target, probability, names[word]) for source in sources]
                sources, probability = [target], 1.0
        end_states = [*end_states, end_state] if () in readings else [end_state]
    final_state = max(end_states[-1], 1)
    transitions += [
        (source, final_state, probability, name)
        for source, target, probability, name in transitions
        if target != final_state and (allow_prefix or target in end_states)
    ]
    if allow_prefix:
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
    is_sound = np.pad(power >= _compute_silence_threshold(power), SILENCE_MARGIN_FRAMES)
    return np.flatnonzero(sliding_window_view(is_sound, 2 * SILENCE_MARGIN_FRAMES + 1).any(axis=1))


def _compute_silence_threshold(power: np.ndarray) -> float:
    noise_floor = np.percentile(power, NOISE_FLOOR_PERCENTILE)
    return np.clip(NOISE_MARGIN * noise_floor, *np.multiply(SILENCE_RATIO_RANGE, power.max()))


def _trim_final_phones(words: Sequence[AlignedWord], samples: np.ndarray) -> list[AlignedWord]:
    """End the last phone of each word where its sound does, if silence follows within it."""
    # The first difference shows a weak fricative above low-frequency noise.
    signals = (samples, np.diff(samples, prepend=samples[:1]))
    powers = np.stack([_split_frames(signal).var(axis=1) for signal in signals])  # (2, frames)
    noise_thresholds = np.array([_compute_silence_threshold(power) for power in powers])
    trimmed_words = []
    for word in words:
        start, end = word.boundaries[-2:]
        manner = MANNER.get(strip_stress(word.phones[-1]).lower())
        is_obstruent = manner in ("stop", "affricate", "fricative")
        decay_ratio = OBSTRUENT_DECAY_RATIO if is_obstruent else SONORANT_DECAY_RATIO
        phone_powers = powers[:, start:end]
        thresholds = np.maximum(noise_thresholds, decay_ratio * phone_powers.max(1, initial=0))
        sound_frames = np.flatnonzero((phone_powers >= thresholds[:, None]).any(axis=0))
        if word.is_transcribed and len(sound_frames) > 0:
            sound_end = start + max(int(sound_frames[-1]) + 1, MIN_PHONE_FRAMES)
            is_stop = manner == "stop"
            if end - sound_end >= (MIN_TRIMMED_CLOSURE_FRAMES if is_stop else MIN_TRIMMED_FRAMES):
                word = word._replace(boundaries=[*word.boundaries[:-1], sound_end])
        trimmed_words.append(word)
    return trimmed_words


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
