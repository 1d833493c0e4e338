"""The paths of the files in `tubetalk/assets`, and finding a shipped model by its name."""

import functools
import json
import os
from pathlib import Path

ASSET_DIRECTORY = Path(__file__).with_name("assets")
SHIPPED_MODEL = ASSET_DIRECTORY / "english.safetensors"
UNGUIDED_MODEL = ASSET_DIRECTORY / "english-unguided.safetensors"  # trained without labels
STREAMING_MODEL = ASSET_DIRECTORY / "english-streaming.safetensors"  # causal, distilled
SHIPPED_MODELS = {path.stem: path for path in (SHIPPED_MODEL, UNGUIDED_MODEL, STREAMING_MODEL)}
GRAPH_DIRECTORY = ASSET_DIRECTORY / "graphs"
SENSOR_MAP_PATH = ASSET_DIRECTORY / "sensor_map.json"
THRESHOLDS_PATH = ASSET_DIRECTORY / "thresholds.json"
NATIVE_SPEAKERS_PATH = ASSET_DIRECTORY / "native_speakers.npz"

# The row "words" has the highest "mismatch" at which two recordings are the same words.
Thresholds = dict[str, dict[str, float]]


@functools.cache
def read_thresholds() -> Thresholds:
    """Return the limits of aligning two recordings, as the shipped model measures them."""
    return json.loads(THRESHOLDS_PATH.read_text(encoding="utf-8"))


def find_model_path(model: str | os.PathLike[str] | None) -> Path:
    """Return the path for an argument of `load`. A user's model hides a shipped one of its name."""
    from learner.storage.model_file import BEST_CHECKPOINT  # deferred: `--help` needs no NumPy
    from trm.errors import InputError

    path = Path(model or SHIPPED_MODEL)
    if str(path) in SHIPPED_MODELS and not (path.is_file() or (path / BEST_CHECKPOINT).is_file()):
        return SHIPPED_MODELS[str(path)]
    if not path.exists():
        names = ", ".join(SHIPPED_MODELS)
        raise InputError(f"{path}: no such model file. The shipped models are {names}")
    return path
