"""Inversion of 16 kHz audio chunk by chunk, with a causal network."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np

from learner.audio.causal.frontend import (
    STATISTICS_INTERVAL_FRAMES,
    CausalFeatures,
    CausalFrontEnd,
    get_padding_length,
)
from learner.inference.onnx_session import OnnxSession
from learner.model_config import SENSOR_CHANNELS
from learner.parallel.scheduling import use_one_blas_thread
from learner.storage.model_file import ModelFile
from trm.parameters import CONTROLS, VOICE


class StreamOutput(NamedTuple):
    """Consecutive frames. `sensors` is in mm, and is NaN for a network that has none."""

    voices: np.ndarray = np.empty((0, len(VOICE)), np.float32)
    controls: np.ndarray = np.empty((0, len(CONTROLS)), np.float32)
    sensors: np.ndarray = np.empty((0, len(SENSOR_CHANNELS)), np.float32)
    is_periodic: np.ndarray = np.empty(0, bool)
    tracked_pitch: np.ndarray = np.empty(0, np.float32)


def concatenate_outputs(outputs: list[StreamOutput]) -> StreamOutput:
    return StreamOutput(*map(np.concatenate, zip(*outputs)))


class CausalStep:
    """The graph of a causal network. It holds no stream's state, so streams can share it."""

    def __init__(
        self, model_file: ModelFile, path: Path, graph_directory: Path | None = None
    ) -> None:
        config = model_file.model_config
        assert config.lookahead_frames is not None
        self.lookahead_frames = config.lookahead_frames
        self.sensor_config = config.sensors
        self.session = OnnxSession(model_file, path, "step", graph_directory)

    def make_initial_state(self) -> dict[str, np.ndarray]:
        return {
            name: np.zeros(shape[1:], np.float32)
            for name, shape in self.session.input_shapes.items()
            if name.startswith("state_")
        }


class StreamingInverter:
    """The state of one stream."""

    def __init__(self, step: CausalStep) -> None:
        self._step = step
        self._front_end = CausalFrontEnd()
        self._state = step.make_initial_state()
        self._input_frame_count = 0
        self._voice = np.zeros(len(VOICE), np.float32)

    @use_one_blas_thread()
    def push_samples(self, samples: np.ndarray) -> StreamOutput:
        """Return the frames that (samples,) float32 `samples` complete."""
        return self._invert(self._front_end.push_samples(samples))

    def flush_frames(self) -> StreamOutput:
        """Return the remaining frames, as if digital silence followed."""
        padding_length = get_padding_length(self._step.lookahead_frames)
        return self._invert(self._front_end.push_samples(np.empty(0, np.float32), padding_length))

    def _invert(self, features: CausalFeatures | None) -> StreamOutput:
        if features is None:
            return StreamOutput()
        frame_count = len(features.pitch)
        inputs = {item.name: getattr(features, item.name) for item in dataclasses.fields(features)}
        outputs = self._step.session.run_graph(inputs | self._state)
        self._state = {name: outputs[f"next_{name}"] for name in self._state}
        outputs["voices"] = self._hold_voices(outputs["voices"])
        if self._step.sensor_config is None:
            outputs["sensors"] = np.full((frame_count, len(SENSOR_CHANNELS)), np.nan, np.float32)

        # The first `lookahead_frames` outputs describe the time before the stream began.
        first_index = max(self._step.lookahead_frames - self._input_frame_count, 0)
        self._input_frame_count += frame_count
        return StreamOutput(*(outputs[name][first_index:] for name in StreamOutput._fields))

    def _hold_voices(self, voices: np.ndarray) -> np.ndarray:
        """Make (frames, 25) `voices` exactly constant between updates of the speaker statistics."""
        first_update = -self._input_frame_count % STATISTICS_INTERVAL_FRAMES
        held = np.concatenate([self._voice[None], voices[first_update::STATISTICS_INTERVAL_FRAMES]])
        self._voice = held[-1]
        return held[(np.arange(len(voices)) - first_update) // STATISTICS_INTERVAL_FRAMES + 1]
