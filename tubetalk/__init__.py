"""tubetalk turns recordings into the movements of a vocal tract that says the same thing."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tubetalk.shipped import SHIPPED_MODEL as SHIPPED_MODEL
from tubetalk.shipped import SHIPPED_MODELS as SHIPPED_MODELS
from tubetalk.shipped import STREAMING_MODEL as STREAMING_MODEL
from tubetalk.shipped import UNGUIDED_MODEL as UNGUIDED_MODEL
from tubetalk.shipped import find_model_path

if TYPE_CHECKING:
    from collections.abc import Sequence

    import torch

    from learner.inference.process_model import ProcessModel
    from learner.labels.intervals import Interval
    from learner.simulation.protocol import ForwardProcess as ForwardProcess
    from learner.simulation.protocol import ParameterSpec as ParameterSpec
    from tubetalk.audio_input import Audio
    from tubetalk.feedback.comparison import Comparison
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
    reference: "Audio | Result",
    learner: "Audio | Result",
    sample_rate: float | None = None,
    *,
    model: "Model | None" = None,
    phones: "Sequence[Interval] | None" = None,
    words: "Sequence[Interval]" = (),
    channel: int | None = None,
) -> "Comparison":
    """Score each phone of `learner` against `reference`, a speaker saying the same words.

    Args:
        reference, learner: a path, samples at `sample_rate` Hz, or a result of `model`.
        model: by default, the shipped model.
        phones: of the reference. By default they come from the labels or transcript beside it,
            or else from the model's phone recognition.
        words: of the reference, to name in the feedback if `phones` is given.
        channel: the channel that holds the speech, counted from 1.
    """
    from tubetalk.feedback.comparison import compare_recordings

    model = model or load()
    return compare_recordings(model, reference, learner, sample_rate, phones, words, channel)


def read(table: str | os.PathLike[str]) -> "Result":
    """Read a result that was saved as a `.csv` or `.parquet` table."""
    from tubetalk.result import read_result

    return read_result(Path(table))
