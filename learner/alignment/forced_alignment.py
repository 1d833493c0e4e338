"""Word and phone intervals from English transcripts, by forced alignment with PocketSphinx."""

import contextlib
import functools
import json
import logging
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from learner.alignment.layouts import read_transcript
from learner.alignment.pronunciation import Lexicon, Pronunciation, add_possessive_suffix
from learner.alignment.transcripts import is_english, parse_phrases
from learner.alignment.user_dictionary import UserDictionary
from learner.alignment.utterance_alignment import SpeakerPhrase, align_utterance
from learner.alignment.utterances import Utterance, parse_untimed_text
from learner.alignment.window_decoder import UNTRANSCRIBED_LABEL, AlignmentError, WindowDecoder
from learner.audio.io.sample_buffer import SampleBuffer
from learner.audio.mel import SAMPLE_RATE
from learner.labels.intervals import Interval, merge_phone_tiers, remove_overlaps
from learner.storage.array_cache import hash_samples, read_cache, write_cache
from trm.errors import InputError

logger = logging.getLogger(__name__)

ALIGNER_VERSION = 2  # increment whenever the same inputs would be aligned differently
BLOCK_LENGTH = 10 * SAMPLE_RATE
MAX_REPORTED_FAILURES = 3
_DECODER_LOCK = threading.Lock()  # the decoder keeps state between calls


class LanguageError(AlignmentError):
    """The transcript is not in a language that the aligner can pronounce."""


@dataclass(frozen=True)
class Alignment:
    """A recording's words and phones in order of onset, each with its speaker.

    Attributes:
        words: in lower case, with numbers spelled out. Pauses have no interval.
        phones: upper-case ARPAbet with stress digits, or IPA.
            A pause has an empty label. Speech that the
            transcript omits, and an utterance that could not be aligned, have the label "spn".
        guessed_words: the predicted phones of each word that is not in a dictionary.
        failures: the error message of each utterance that could not be aligned.
    """

    words: list[Interval]
    phones: list[Interval]
    guessed_words: dict[str, str]
    failures: list[str] = field(default_factory=list)

    @property
    def duration_seconds(self) -> float:
        return max(phone.end for phone in self.phones)


@functools.cache
def _load_decoder() -> WindowDecoder:
    return WindowDecoder()


def align_recording(
    path: Path,
    audio: np.ndarray | Iterable[np.ndarray],
    *,
    dictionary: UserDictionary | None = None,
    speakers: Collection[str] | None = None,
    keep_overlaps: bool = False,
    align: Callable[[Sequence[Utterance]], Alignment] | None = None,
) -> Alignment | None:
    """Align the transcript of the recording at `path`, or return None if it has none.

    Utterances that fail are logged, and are an AlignmentError only if all of them do.

    Args:
        audio: (samples,) at 16 kHz, whose alignment is cached, or consecutive blocks.
        speakers: align only the utterances that one of these begins, as on their own channel.
        keep_overlaps: also return the phones during which another utterance is spoken.
        align: aligns the utterances in place of the English aligner.
    """
    if (transcript := read_transcript(path)) is None:
        return None
    utterances = [
        each
        for each in transcript.utterances
        if speakers is None or each.turns[0].speaker in speakers
    ]
    try:
        if align:
            alignment = align(utterances)
        elif isinstance(audio, np.ndarray):
            alignment = _align_with_cache(audio, utterances, dictionary)
        else:
            alignment = align_utterances(audio, utterances, dictionary)
    except AlignmentError as error:
        if transcript.is_incidental and isinstance(error, LanguageError):
            logger.warning("%s: %s is not used, because %s", path, transcript.path, error)
            return None
        raise AlignmentError(f"{path}: {error} (in {transcript.path.name})") from None
    if alignment.failures:
        logger.warning(
            "%s: %d of the %d utterances in %s were not aligned: %s",
            path,
            len(alignment.failures),
            len(utterances),
            transcript.path.name,
            "; ".join(alignment.failures[:MAX_REPORTED_FAILURES]),
        )
    return (
        alignment if keep_overlaps else replace(alignment, phones=remove_overlaps(alignment.phones))
    )


def align_transcript(samples: np.ndarray, transcript: str) -> Alignment:
    """Align an English `transcript` with (samples,) audio at 16 kHz."""
    return align_blocks([samples], transcript)


def align_blocks(blocks: Iterable[np.ndarray], transcript: str) -> Alignment:
    """Align an English `transcript` with consecutive blocks of audio, holding only one window."""
    return align_utterances(blocks, parse_untimed_text(transcript))


def align_utterances(
    blocks: Iterable[np.ndarray],
    utterances: Sequence[Utterance],
    dictionary: UserDictionary | None = None,
) -> Alignment:
    """Align each utterance within its interval, in one pass over `blocks` of audio at 16 kHz."""
    text = " ".join(turn.text for utterance in utterances for turn in utterance.turns)
    pending = [
        (utterance, phrases)
        for utterance in sorted(utterances, key=lambda utterance: utterance.start)
        if (phrases := _parse_utterance(utterance, dictionary))
    ]
    if not pending:
        raise AlignmentError(f"the transcript has no words: {text!r:.60}")
    audio = SampleBuffer(blocks)
    words: list[Interval] = []
    phones: list[Interval] = []
    failures: list[tuple[Utterance, str]] = []
    with _DECODER_LOCK:
        vocabulary = _Vocabulary(_load_decoder(), dictionary)
        usual_words = {
            word for _, each in pending for phrase in each for word in phrase.readings[0]
        }
        if not all(map(vocabulary.look_up, usual_words)) and not is_english(text):
            raise LanguageError(
                f"the transcript is not English: {text!r:.60}. `language` selects another"
            )
        for index, (utterance, phrases) in enumerate(pending):
            _skip_samples(audio, utterance.start)
            span = _iterate_samples(audio, utterance.end, may_consume=index == len(pending) - 1)
            try:
                new_words, new_phones = align_utterance(
                    vocabulary.decoder,
                    span,
                    vocabulary.add_phrases(phrases),
                    vocabulary.names,
                    utterance.start,
                )
            except AlignmentError as error:
                failures.append((utterance, str(error)))
            else:
                words += new_words
                phones += new_phones
    if failures and not words:
        raise AlignmentError(failures[0][1])
    _skip_samples(audio, np.inf)
    duration_seconds = audio.start_index / SAMPLE_RATE
    phones += [
        Interval(start, min(end, duration_seconds), UNTRANSCRIBED_LABEL, speaker=turns[0].speaker)
        for (turns, start, end), _ in failures
        if start < min(end, duration_seconds)
    ]
    guessed_words = {
        word.label: " ".join(vocabulary.predictions[word.label])
        for word in words
        if word.label in vocabulary.predictions
    }
    phones = merge_phone_tiers(phones, duration_seconds)
    return Alignment(sorted(words), phones, guessed_words, [message for _, message in failures])


def merge_alignments(alignments: Sequence[Alignment]) -> Alignment:
    """Join the alignments of the channels of one recording. Overlapping phones are kept."""
    duration_seconds = max(each.duration_seconds for each in alignments)
    return Alignment(
        sorted(word for each in alignments for word in each.words),
        merge_phone_tiers((p for each in alignments for p in each.phones), duration_seconds),
        {word: phones for each in alignments for word, phones in each.guessed_words.items()},
        [failure for each in alignments for failure in each.failures],
    )


class _Vocabulary:
    """The words of one transcript, with the decoder's name for each."""

    def __init__(self, decoder: WindowDecoder, dictionary: UserDictionary | None) -> None:
        self.decoder = decoder
        self.lexicon: Lexicon = decoder.lexicon
        self.user_entries = dictionary.entries if dictionary else {}
        self.names: dict[str, str] = {}
        self.predictions: dict[str, Pronunciation] = {}

    def look_up(self, word: str) -> Sequence[Pronunciation]:
        if word in self.user_entries:
            return self.user_entries[word]
        if stems := self.user_entries.get(word.removesuffix("'s")):
            return [add_possessive_suffix(stem) for stem in stems]
        return self.lexicon.look_up(word)

    def add_phrases(self, phrases: Sequence[SpeakerPhrase]) -> list[SpeakerPhrase]:
        """Add the words of `phrases` to the decoder, and return the readings that can be spoken."""
        pronounceable_phrases = []
        for speaker, readings in phrases:
            pronounceable = tuple(each for each in readings if all(map(self._add_word, each)))
            if not pronounceable:
                text = " ".join(readings[0])
                raise AlignmentError(
                    f"the transcript's word {text!r:.60} has no English pronunciation"
                )
            if any(pronounceable):
                pronounceable_phrases.append(SpeakerPhrase(speaker, pronounceable))
        return pronounceable_phrases

    def _add_word(self, word: str) -> bool:
        """Return whether `word` has a pronunciation, which is predicted if it is not listed."""
        if word not in self.names:
            if not (pronunciations := self.look_up(word)):
                if not (prediction := self.lexicon.predict_pronunciation(word)):
                    return False
                self.predictions[word], pronunciations = prediction, [prediction]
            self.names[word] = self.decoder.add_word(word, pronunciations)
        return True


def _parse_utterance(
    utterance: Utterance, dictionary: UserDictionary | None
) -> list[SpeakerPhrase]:
    return [
        SpeakerPhrase(turn.speaker, readings)
        for turn in utterance.turns
        for readings in parse_phrases(turn.text, dictionary.entries if dictionary else ())
    ]


def _skip_samples(audio: SampleBuffer, end_seconds: float) -> None:
    for _ in _iterate_samples(audio, end_seconds, may_consume=True):
        pass


def _iterate_samples(
    audio: SampleBuffer, end_seconds: float, may_consume: bool
) -> Iterator[np.ndarray]:
    """Yield the samples up to `end_seconds`. Unless `may_consume`, they can be read again."""
    end_index = int(np.round(min(end_seconds * SAMPLE_RATE, 2.0**53)))
    if not may_consume:
        yield audio.peek(end_index - audio.start_index)
        return
    while len(block := audio.peek(min(max(end_index - audio.start_index, 0), BLOCK_LENGTH))) > 0:
        audio.advance(len(block))
        yield block


def _align_with_cache(
    samples: np.ndarray, utterances: Sequence[Utterance], dictionary: UserDictionary | None
) -> Alignment:
    """The cache only saves time, so a cache directory that cannot be used is not an error."""
    dictionary_digest = dictionary.digest if dictionary else ""
    key = ["alignment", ALIGNER_VERSION, hash_samples(samples), utterances, dictionary_digest]
    with contextlib.suppress(KeyError, OSError):
        fields = json.loads(read_cache(key)["json"].tobytes())
        for name in ("words", "phones"):
            fields[name] = [Interval(*row) for row in fields[name]]
        return Alignment(**fields)
    alignment = align_utterances([samples], utterances, dictionary)
    with contextlib.suppress(InputError):
        write_cache(key, {"json": np.frombuffer(json.dumps(asdict(alignment)).encode(), np.uint8)})
    return alignment
