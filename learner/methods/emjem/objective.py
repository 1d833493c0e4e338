"""The batches and losses of the `emjem` method."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn import functional

from learner.config import EmJEmConfig
from learner.methods.base import Losses, Objective, TensorBatch
from learner.model_config import EmJEmModelConfig
from learner.nn.emjem import EmJEmNetwork
from learner.nn.sequence_batching import compute_offsets, concatenate_ranges, upload_array
from learner.simulation.records import SynthesisResult


@dataclass(frozen=True)
class EmJEmBatch(TensorBatch):
    """Simulated clips, concatenated, and the normalized parameters that produced them."""

    observations: Tensor
    """(total frames, columns)"""
    target_controls: Tensor
    """(total frames, controls)"""
    target_voices: Tensor
    """(clips, predicted voice parameters)"""
    frame_counts: tuple[int, ...]


class ReplayTensors:
    """One round's replay rows as flat tensors on the network's device."""

    def __init__(self, results: Sequence[SynthesisResult], network: EmJEmNetwork) -> None:
        self._device = next(network.parameters()).device
        self._frame_counts = np.array([len(result.observation) for result in results])
        self._offsets = compute_offsets(self._frame_counts)
        controls = [network.control_ranges.normalize(result.controls) for result in results]
        voices = np.stack([result.constants[network.predicted_voice_columns] for result in results])
        self._observations, self._controls, self._voices = (
            upload_array(array, self._device)
            for array in (
                np.concatenate([result.observation for result in results]),
                np.concatenate(controls, dtype=np.float32),
                network.voice_ranges.normalize(voices).astype(np.float32),
            )
        )

    def gather_batch(self, row_indices: np.ndarray) -> EmJEmBatch:
        frame_counts = self._frame_counts[row_indices]
        frame_indices = concatenate_ranges(self._offsets[row_indices], frame_counts)
        frames = upload_array(frame_indices, self._device)
        return EmJEmBatch(
            observations=self._observations.index_select(0, frames),
            target_controls=self._controls.index_select(0, frames),
            target_voices=self._voices.index_select(0, upload_array(row_indices, self._device)),
            frame_counts=tuple(frame_counts.tolist()),
        )


class EmJEmObjective(Objective):
    """The mean squared errors of the controls and of the utterance parameters."""

    inverse: EmJEmNetwork

    def __init__(self, model_config: EmJEmModelConfig, config: EmJEmConfig) -> None:
        super().__init__()
        self.inverse = EmJEmNetwork(model_config)
        self.loss_weights = {"control": 1.0, "utterance": 1.0}
        self.loss_weights[config.lesser_loss] = config.loss_weight

    def forward(self, batch: EmJEmBatch) -> Losses:
        controls, utterance = self.inverse(batch.observations.float(), batch.frame_counts)
        # The last output, a reference pitch that the tube ignores, has no target.
        voice_errors = (utterance[:, :-1] - batch.target_voices).square()
        losses = {
            "control": functional.mse_loss(controls, batch.target_controls),
            # A process may have no constants.
            "utterance": voice_errors.sum() / max(voice_errors.numel(), 1),
        }
        return {name: self.loss_weights[name] * loss for name, loss in losses.items()}
