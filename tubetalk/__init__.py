"""tubetalk turns recordings into the movements of a vocal tract that says the same thing."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from tubetalk.shipped import SHIPPED_MODEL as SHIPPED_MODEL
from tubetalk.shipped import SHIPPED_MODELS as SHIPPED_MODELS
from tubetalk.shipped import STREAMING_MODEL as STREAMING_MODEL
from tubetalk.shipped import UNGUIDED_MODEL as UNGUIDED_MODEL
from tubetalk.shipped import find_model_path

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    import torch

    from learner.inference.process_model import ProcessModel
    from learner.labels.intervals import Interval
    from learner.simulation.protocol import ForwardProcess as ForwardProcess
    from learner.simulation.protocol import ParameterSpec as ParameterSpec
    from tubetalk.audio_input import Audio
    from tubetalk.feedback.records import Comparison
    from tubetalk.feedback.summary import PhoneSummary
    from tubetalk.model import Model
    from tubetalk.result import Result


def __getattr__(name: str) -> Any:
    """Import the forward process protocol, and with it NumPy, on first use."""
    if name not in ("ForwardProcess", "ParameterSpec"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from learner.simulation import protocol

    return getattr(protocol, name)


def load(
    model: str | os.PathLike[str] | None = None, device: "str | torch.device" = "cpu"
) -> "Model":
    """Load a model file, a run directory's best checkpoint, or one of SHIPPED_MODELS by name.

    The default is SHIPPED_MODEL. The networks run on `device`, and the tube always on the CPU.
    """
    from tubetalk.model import Model  # deferred: numba is slow to import

    return Model(find_model_path(model), device)


def load_process_model(model: str | os.PathLike[str]) -> "ProcessModel":
    """Load a model file or run directory of `train --process`, without importing the process."""
    from learner.inference.process_model import ProcessModel

    return ProcessModel(Path(model))


def compare(
    reference: "Audio | Result | Sequence[Audio | Result]",
    learner: "Audio | Result | Sequence[Audio | Result]",
    sample_rate: float | None = None,
    *,
    model: "Model | None" = None,
    text: str | None = None,
    language: str | None = None,
    phones: "Sequence[Interval] | None" = None,
    words: "Sequence[Interval]" = (),
    channel: int | None = None,
) -> "Comparison | list[Comparison]":
    """Score each phone of `learner` against native speakers, and return a `Comparison`.

    Args:
        reference: a speaker who says the words: a path, samples at `sample_rate` Hz, or a result
            of `model`. A list has several speakers.
        learner: an attempt, in the same forms. A list of attempts gives a list of comparisons.
        model: inverts the recordings; by default, the shipped model, which always scores them.
        text: the words. By default they come from the labels, the transcript or the file name of
            the first reference. If they are unknown, there is no advice.
        language: the code of the text's language, such as "fr". The default is English.
        phones: of the first reference, in place of `text`.
        words: of the first reference, to name in the feedback if `phones` is given.
        channel: the channel that holds the speech, counted from 1.
    """
    from tubetalk.audio_input import is_audio_list
    from tubetalk.feedback.comparison import compare_attempt
    from tubetalk.feedback.exercise import prepare_exercise

    exercise = prepare_exercise(
        model or load(),
        reference if is_audio_list(reference) else [cast("Audio", reference)],
        sample_rate,
        text=text,
        language=language,
        phones=phones,
        words=words,
        channel=channel,
    )
    if is_audio_list(learner):
        return [compare_attempt(exercise, each, sample_rate, channel) for each in learner]
    return compare_attempt(exercise, cast("Audio", learner), sample_rate, channel)


def summarize_session(comparisons: "Iterable[Comparison]") -> "list[PhoneSummary]":
    """Return one row for each phone of `comparisons`, the most often flagged first."""
    from tubetalk.feedback import summary

    return summary.summarize_session(comparisons)


def read(table: str | os.PathLike[str]) -> "Result":
    """Read a result that was saved as a `.csv` or `.parquet` table."""
    from tubetalk.result import read_result

    return read_result(Path(table))
