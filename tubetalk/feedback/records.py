"""The results of `tubetalk.compare`."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tubetalk.result import Result

Status = Literal["ok", "no_text", "different_words", "poor_fit", "no_speech"]
TextSource = Literal["argument", "labels", "transcript", "file_name", "recognized"]


@dataclass(frozen=True)
class PhoneFeedback:
    """One phone of the text. `heard`, `diagnosis` and `advice` are "" unless it is flagged.

    Attributes:
        phone: lower-case ARPAbet, or outside English the IPA symbol.
        word, word_index: the word that contains the phone; "" and -1 if it is unknown.
        start, end: in the first reference, in seconds.
        score: 0 is typical of native speakers, and above 1 is outside their range.
        is_flagged: whether the score is above 1, and among the three highest of its sentence.
        heard: the IPA symbol of what the learner said, or "" if that has no name.
        diagnosis: such as "you said /b/ for /v/".
        advice: one instruction.
    """

    phone: str
    ipa: str
    word: str
    word_index: int
    start: float
    end: float
    learner_start: float = 0
    learner_end: float = 0
    score: float = 0
    is_flagged: bool = False
    heard: str = ""
    diagnosis: str = ""
    advice: str = ""


@dataclass(frozen=True, eq=False)
class Comparison:
    """The feedback on one attempt. `phones` is empty unless `status` is "ok" or "no_text".

    Attributes:
        message: one sentence for the learner.
        text: the words to say, or "" if they are unknown.
        reference: the first reference.
        learner_times: (reference frames,) the learner's time in seconds at each reference frame.
    """

    status: Status
    message: str
    text: str
    text_source: TextSource
    phones: tuple[PhoneFeedback, ...]
    reference: Result
    learner: Result
    learner_times: np.ndarray = dataclasses.field(repr=False)

    @property
    def flagged(self) -> list[PhoneFeedback]:
        """The flagged phones, the surest first."""
        return [self.phones[index] for index in self._list_flagged_indices()]

    def to_dict(self) -> dict[str, Any]:
        """Return all but the tracks, as JSON types. "flagged" has indices into "phones"."""
        return {
            "status": self.status,
            "message": self.message,
            "text": self.text,
            "text_source": self.text_source,
            "phones": [dataclasses.asdict(phone) for phone in self.phones],
            "flagged": self._list_flagged_indices(),
        }

    def __str__(self) -> str:
        lines = [self.message]
        for phone in self.flagged:
            word = f' in "{phone.word}"' if phone.word else ""
            location = f"/{phone.ipa}/{word} at {phone.learner_start:.2f} s"
            lines.append(
                f"  {location}, score {phone.score:.1f}: {phone.diagnosis}; {phone.advice}"
            )
        return "\n".join(lines)

    def _list_flagged_indices(self) -> list[int]:
        indices = [index for index, phone in enumerate(self.phones) if phone.is_flagged]
        return sorted(indices, key=lambda index: -self.phones[index].score)
