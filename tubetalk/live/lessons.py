"""The recordings that a learner repeats, each inverted and labeled when it is first needed."""

import collections
import functools
from collections.abc import Sequence

from learner.alignment.user_dictionary import UserDictionary
from learner.audio.io.codec import read_recording
from learner.labels.alphabets import Alphabet
from learner.storage.discovery import InputFile
from trm.errors import InputError
from tubetalk.feedback.exercise import Exercise, prepare_exercise
from tubetalk.model import Model
from tubetalk.result import Result

MAX_RECORDING_SECONDS = 60  # of a lesson's recording, and of a take
MAX_LESSON_COUNT = 2000
CACHED_LESSON_COUNT = 8


class Lessons:
    """`names` are distinct, since the page stores its scores by name."""

    def __init__(
        self,
        model: Model,
        files: Sequence[InputFile],
        channel: int | None = None,
        alphabet: Alphabet | None = None,
        dictionary: UserDictionary | None = None,
    ) -> None:
        """Raise InputError if one of `files` cannot be decoded or is too long."""
        if len(files) > MAX_LESSON_COUNT:
            raise InputError(
                f"a lesson is limited to {MAX_LESSON_COUNT} recordings, but has {len(files)}"
            )
        for file in files:
            read_recording(file.path, channel, MAX_RECORDING_SECONDS)
        self.names = _make_distinct_names(files)
        self._model = model
        self._paths = [file.path for file in files]
        self._channel = channel
        self._alphabet = alphabet
        self._dictionary = dictionary
        self.load_result = functools.lru_cache(CACHED_LESSON_COUNT)(self._invert_recording)
        self.load_exercise = functools.lru_cache(CACHED_LESSON_COUNT)(self._prepare_exercise)

    def _invert_recording(self, index: int) -> Result:
        return self._model.invert(self._paths[index], channel=self._channel)

    def _prepare_exercise(self, index: int, text: str) -> Exercise:
        """If `text` is empty, the words come from the files beside the recording or its name."""
        return prepare_exercise(
            self._model,
            [self.load_result(index)],
            text=text or None,
            alphabet=self._alphabet,
            dictionary=self._dictionary,
        )


def _make_distinct_names(files: Sequence[InputFile]) -> list[str]:
    """Return each relative path without its suffix, or the whole path where that is ambiguous."""
    names = [file.relative_path.with_suffix("").as_posix() for file in files]
    counts = collections.Counter(names)
    return [name if counts[name] == 1 else file.path.as_posix() for name, file in zip(names, files)]
