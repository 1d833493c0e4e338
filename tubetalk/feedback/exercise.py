"""An exercise: the reference recordings, and the text that they say."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from learner.alignment.layouts import find_transcript
from learner.alignment.transcripts import is_english, normalize_transcript
from learner.alignment.user_dictionary import UserDictionary, load_dictionary, select_dictionary
from learner.alignment.utterances import parse_untimed_text
from learner.audio.mel import SAMPLE_RATE
from learner.labels.alphabets import Alphabet
from learner.labels.intervals import Interval
from trm.errors import InputError
from tubetalk.audio_input import Audio
from tubetalk.feedback.labeled_prompts import convert_labels, is_english_tier, merge_adjacent_vowels
from tubetalk.feedback.native_speakers import read_native_speakers
from tubetalk.feedback.prompts import PromptWord, check_text_length, look_up_word, parse_text
from tubetalk.feedback.readings import Reading, align_reading, get_phone_times, has_other_words
from tubetalk.feedback.recordings import (
    AnalyzedRecording,
    analyze_recording,
    find_defect,
    get_scoring_model,
    load_audio,
)
from tubetalk.feedback.records import PhoneFeedback, TextSource
from tubetalk.model import Model
from tubetalk.phones.ipa_labels import align_ipa_blocks
from tubetalk.phones.labels import read_stored_labels
from tubetalk.result import Result

MAX_REFERENCE_COUNT = 20
# A file's name is often not its text, so it must fit this much better than a learner's reading.
FILE_NAME_MISMATCH_FRACTION = 0.6

_FILE_NAME_WORD = re.compile(r"[^\W\d_]+(?:'[^\W\d_]+)*")


class Prompt(NamedTuple):
    """The text of an exercise.

    Attributes:
        intervals: the first reference's labels for the phones of `words`, if it has labels.
        has_native_statistics: False outside English and for guessed phones, which are scored
            against the references alone.
    """

    text: str
    source: TextSource
    words: list[PromptWord]
    intervals: list[Interval] | None = None
    has_native_statistics: bool = True


@dataclass(frozen=True, eq=False)
class Exercise:
    """What `compare_attempt` judges an attempt against.

    Attributes:
        reading: of the prompt by the first reference; None if that has no usable speech.
    """

    model: Model
    references: list[AnalyzedRecording]
    prompt: Prompt
    reading: Reading | None

    @property
    def text(self) -> str:
        return self.prompt.text

    @property
    def text_source(self) -> TextSource:
        return self.prompt.source

    @property
    def reference(self) -> Result:
        return self.references[0].result

    @property
    def phones(self) -> list[Interval]:
        """The phones in the first reference, without pauses."""
        if self.prompt.intervals is not None:
            return self.prompt.intervals
        return [Interval(each.start, each.end, each.phone.upper()) for each in self.list_phones()]

    @property
    def words(self) -> list[Interval]:
        """The known words in the first reference, in the order of `word_index`."""
        words: dict[int, Interval] = {}
        for phone in self.list_phones():
            if phone.word:
                start = words.get(phone.word_index, phone).start
                words[phone.word_index] = Interval(start, phone.end, phone.word)
        return list(words.values())

    def list_phones(self, reading: Reading | None = None) -> list[PhoneFeedback]:
        """Return the unscored phones of the first reference's `reading`, by default its best."""
        if (reading := reading or self.reading) is None:
            return []
        times = get_phone_times(reading, self.reference)
        if self.prompt.intervals is not None:
            times = [[float(each.start), float(each.end)] for each in self.prompt.intervals]
        is_spelled = np.array([bool(word.spelling) for word in reading.words])
        known_indices = np.where(is_spelled, is_spelled.cumsum() - 1, -1).tolist()
        return [
            PhoneFeedback(
                phone.name,
                phone.ipa,
                reading.words[index].spelling,
                known_indices[index],
                start,
                end,
            )
            for phone, index, (start, end) in zip(
                reading.phones, reading.word_indices, times, strict=True
            )
        ]


def prepare_exercise(
    model: Model,
    references: Sequence[Audio | Result],
    sample_rate: float | None = None,
    *,
    text: str | None = None,
    language: str | None = None,
    phones: Sequence[Interval] | None = None,
    words: Sequence[Interval] = (),
    channel: int | None = None,
    alphabet: Alphabet | None = None,
    dictionary: UserDictionary | None = None,
) -> Exercise:
    """Analyze `references`, which all say the same words, and find those words.

    The sources, in order of precedence, are `phones` with `words`, `text`, and the first
    reference's label files, transcript, file name and recognized phones. `dictionary` selects the
    language if it is given, and otherwise `language` does. Raises InputError if a reference does
    not say the text.
    """
    if not 1 <= len(references) <= MAX_REFERENCE_COUNT:
        raise InputError(
            f"expected 1 to {MAX_REFERENCE_COUNT} references, but got {len(references)}"
        )
    loaded = [load_audio(each, "reference", sample_rate, channel) for each in references]
    recordings = [analyze_recording(model, each) for each in loaded]
    if any(find_defect(each.result, "reference") for each in recordings):
        return Exercise(model, recordings, Prompt("", "recognized", []), None)
    dictionary = dictionary or load_dictionary(None, language)
    if language is None and (path := recordings[0].result.recording_path):
        dictionary = select_dictionary(path, dictionary)
    finder = _PromptFinder(get_scoring_model(model), recordings[0], dictionary)
    if phones is not None:
        prompt = finder.convert_labels(phones, words, "argument")
    elif text is not None:
        prompt = finder.convert_text(text, "argument")
    else:
        prompt = finder.find_prompt(alphabet)
    if not prompt.words:
        return Exercise(model, recordings, prompt, None)
    natives = read_native_speakers()
    readings = [align_reading(natives, each.grids, prompt.words) for each in recordings]
    for index, (recording, reading) in enumerate(zip(recordings, readings, strict=True)):
        is_labeled = index == 0 and prompt.intervals is not None
        if not is_labeled and (reading is None or has_other_words(natives, reading)):
            name = recording.result.recording_path or f"reference {index + 1}"
            expected = f"{prompt.text!r:.60}" if prompt.text else "the first reference's words"
            raise InputError(f"{name}: the recording does not seem to say {expected}")
    return Exercise(model, recordings, prompt, readings[0])


@dataclass(frozen=True)
class _PromptFinder:
    model: Model
    reference: AnalyzedRecording
    dictionary: UserDictionary | None

    @property
    def samples(self) -> np.ndarray:
        assert self.reference.result.recording is not None
        return self.reference.result.recording

    @property
    def is_foreign(self) -> bool:
        return bool(self.dictionary and self.dictionary.language)

    def find_prompt(self, alphabet: Alphabet | None) -> Prompt:
        if path := self.reference.result.recording_path:
            duration_seconds = len(self.samples) / SAMPLE_RATE
            labels = read_stored_labels(
                path, duration_seconds, alphabet=alphabet, dictionary=self.dictionary
            )
            if labels and labels.source != "recognized":
                return self.convert_labels(labels.phones, labels.words, "labels")
            if transcript := find_transcript(path):
                return self.convert_text(transcript, "transcript")
            if prompt := self._convert_file_name(path):
                return prompt
        phones = self.model.phone_recognizer.recognize_blocks([self.samples])
        prompt = self.convert_labels(merge_adjacent_vowels(phones), (), "recognized")
        return prompt._replace(has_native_statistics=False)

    def convert_labels(
        self, phones: Sequence[Interval], words: Sequence[Interval], source: TextSource
    ) -> Prompt:
        is_arpabet = all(each.alphabet == "arpabet" for each in phones)
        is_english = is_english_tier(phones) and (is_arpabet or not self.is_foreign)
        prompt, intervals = convert_labels(phones, words, self.reference.grids[0], is_english)
        text = " ".join(word.spelling for word in prompt if word.spelling)
        return Prompt(text, source, prompt, intervals, is_english)

    def convert_text(self, text: str, source: TextSource) -> Prompt:
        check_text_length(text)
        text = normalize_transcript(text)
        if not self.is_foreign:
            words = parse_text(text, self.dictionary)
            is_listed = all(look_up_word(word.spelling, self.dictionary) for word in words)
            if not is_listed and not is_english(text):
                raise InputError(f"the text is not English, so give its `language`: {text!r:.60}")
            return Prompt(text, source, words)
        assert self.dictionary is not None
        alignment = align_ipa_blocks(
            self.model.phone_recognizer, [self.samples], self.dictionary, parse_untimed_text(text)
        )
        return self.convert_labels(alignment.phones, alignment.words, source)._replace(text=text)

    def _convert_file_name(self, path: Path) -> Prompt | None:
        """Return the words in the name of `path`, if the reference clearly says them."""
        words = _FILE_NAME_WORD.findall(normalize_transcript(path.stem).lower())
        with contextlib.suppress(InputError, ModuleNotFoundError):
            if self.is_foreign:  # the aligner raises InputError if the words differ
                return self.convert_text(" ".join(words), "file_name")
            if all(look_up_word(word, self.dictionary) for word in words):
                prompt = self.convert_text(" ".join(words), "file_name")
                natives = read_native_speakers()
                reading = align_reading(natives, self.reference.grids, prompt.words)
                max_mismatch = FILE_NAME_MISMATCH_FRACTION * natives.mismatch_limit
                return prompt if reading and reading.mismatch <= max_mismatch else None
        return None
