"""`tubetalk calibrate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tubetalk.commands.path_arguments import PositionalPaths
from tubetalk.shipped import find_model_path


@dataclass(frozen=True, kw_only=True)
class CalibrateOptions:
    """Fit a model's virtual sensors to one speaker's EMA, in that speaker's coordinates.

    Example: tubetalk calibrate ema/speaker1/ --out speaker1.safetensors
    """

    ema: PositionalPaths
    """EMA files with their recordings, or directories of them. About 40 sentences are enough."""
    out: Path
    """The new model file."""
    model: Path | None = None
    """The model file or run directory to start from. Default: the shipped model."""
    channel: int | None = None
    """The speech channel, counted from 1. Required if the channels differ."""
    overwrite: bool = False
    """Replace an earlier file at --out."""


def run_calibrate(options: CalibrateOptions) -> None:
    from learner.ema.channels import find_audio_paths
    from learner.model_config import SENSOR_CHANNELS
    from learner.storage.model_file import write_model_file
    from tubetalk.calibration import calibrate_model
    from tubetalk.formats.output_paths import check_output_paths
    from tubetalk.model import Model

    audio_paths = find_audio_paths(options.ema)
    model = Model(find_model_path(options.model))
    check_output_paths([options.out], [model.path, *audio_paths], options.overwrite)

    calibration = calibrate_model(model, audio_paths, options.channel)
    write_model_file(options.out, calibration.model_file)
    print(f"Correlation with the EMA of {calibration.sentence_count} sentences:")
    print(f"{'':17}" + "".join(f"{name:>6}" for name in ("mean", *SENSOR_CHANNELS)))
    if calibration.correlations_before is not None:
        print(_format_correlations("before", calibration.correlations_before))
    print(_format_correlations("after (held out)", calibration.correlations_after))
    print(f"Model: {options.out}")


def _format_correlations(label: str, correlations: Sequence[float | None]) -> str:
    from tubetalk.evaluation.ema import average_scores

    values = [average_scores(correlations), *correlations]
    return f"{label:17}" + "".join(
        f"{'-':>6}" if value is None else f"{value:6.2f}" for value in values
    )
