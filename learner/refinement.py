"""Test-time optimization of clips' controls, corrected and judged by the real tube."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from learner.audio.frontend import AudioFeatures
from learner.audio.mel import SILENCE_VALUE
from learner.audio.snr import compute_sentence_snr
from learner.config import LossWeights
from learner.methods.imitate.losses import (
    ReconstructionLoss,
    apply_loss_weights,
    compute_jerk_loss,
    compute_log_power_ratio,
    compute_posture_loss,
    match_level,
)
from learner.nn.forward_model import ForwardModel
from learner.nn.inverse import InverseNetwork, InverseOutput
from learner.nn.layers import to_module_tensor
from learner.processes.tube import synthesize_results
from learner.simulation.records import SynthesisRequest, SynthesisResult, TargetRms

# One for each step. Adam's first step moves every output by the full rate, so it is the smallest.
LEARNING_RATES = (0.04, 0.08, 0.11, 0.11, 0.11, 0.1, 0.1, 0.09, 0.08, 0.07, 0.055, 0.04, 0.025)
ADAM_BETAS = (0.7, 0.7)
ADAM_EPSILON = 1e-12
RESYNTHESIS_INTERVAL = 3  # steps between runs of the real tube
ANCHOR_LOSS_WEIGHT = 55.0  # keeps the radii near the network's, which are the realistic ones
# The correction includes the tube's actual noise, so none of the predicted variance remains.
LOSS_WEIGHTS = LossWeights(expected_variance=0, envelope=0.3)
MAX_CHUNK_FRAMES = 1600  # in one pass of the forward model, summed over the clips; bounds memory


def refine_controls(
    inverse: InverseNetwork,
    forward_model: ForwardModel,
    clips: Sequence[AudioFeatures],
    lengths_cm: Sequence[float] | None = None,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each clip's (25,) voice and (frames, 16) controls, after gradient descent.

    The clips are padded to one batch, so their lengths should be similar. The voice is the
    network's. The optimized controls are returned only if the real tube gives them a higher SNR
    than the network's own. `lengths_cm` replace the network's reference lengths.
    """
    refinement = _Refinement(inverse, forward_model, clips)
    if lengths_cm is not None:
        refinement.output.reference_length_cm.copy_(torch.tensor(lengths_cm))
    rms_values = [clip.rms for clip in clips]
    initial_results = refinement.synthesize_clips(rms_values)
    refinement.optimize_frame_outputs()
    best_results = [
        max(
            pair,
            key=lambda result: compute_sentence_snr(
                clip.get_unnormalized_mel(), result.observation
            ),
        )
        for clip, *pair in zip(clips, initial_results, refinement.synthesize_clips(rms_values))
    ]
    return [(result.constants, result.controls) for result in best_results]


class _Refinement:
    """A padded batch of clips, and the frame outputs that are being optimized for it."""

    def __init__(
        self, inverse: InverseNetwork, forward_model: ForwardModel, clips: Sequence[AudioFeatures]
    ) -> None:
        self.inverse, self.forward_model, self.clips = inverse, forward_model, clips
        self.output = _stack_outputs([inverse.predict_outputs(clip) for clip in clips])
        self.anchor_radii = inverse.decode_parameters(self.output).tract_radii
        self.target_mel = self._stack_padded([clip.input_mel for clip in clips], SILENCE_VALUE)
        self.frame_mask = self._stack_padded([np.ones((len(clip), 1)) for clip in clips], 0)[..., 0]
        self.target_power = inverse.compute_frame_power(self.target_mel) * self.frame_mask
        self.reconstruction_loss = ReconstructionLoss().to(self.target_mel.device)
        self.corrections = torch.zeros_like(self.target_mel)

    def synthesize_clips(self, rms_values: Sequence[float]) -> list[SynthesisResult]:
        """Run the real tube on the current outputs, and scale each clip to its RMS."""
        parameters = self.inverse.decode_parameters(self.output)
        voices, controls = parameters.voices.cpu().numpy(), parameters.controls.cpu().numpy()
        requests = [
            SynthesisRequest(voices[row], controls[row, : len(clip)], TargetRms(float(rms)))
            for row, (clip, rms) in enumerate(zip(self.clips, rms_values, strict=True))
        ]
        return synthesize_results(requests)

    def optimize_frame_outputs(self) -> None:
        """Take Adam steps. torch's Adam rounds differently, which moves radii by up to 0.05 cm."""
        frame_outputs = self.output.frame_outputs
        chunks = _split_batch(list(map(len, self.clips)))
        mean, mean_square = torch.zeros_like(frame_outputs), torch.zeros_like(frame_outputs)
        mean_decay, square_decay = ADAM_BETAS
        for step, learning_rate in enumerate(LEARNING_RATES):
            tube_mel = None
            if step % RESYNTHESIS_INTERVAL == 0:
                results = self.synthesize_clips([clip.rms * clip.gain for clip in self.clips])
                tube_mel = self._stack_padded(
                    [result.observation for result in results], SILENCE_VALUE
                )
            gradient = torch.zeros_like(frame_outputs)
            for rows, frames in chunks:
                gradient[rows, frames] = self._compute_gradient(rows, frames, tube_mel)
            mean.lerp_(gradient, 1 - mean_decay)
            mean_square.lerp_(gradient.square(), 1 - square_decay)
            rms = (mean_square / (1 - square_decay ** (step + 1))).sqrt() + ADAM_EPSILON
            frame_outputs.addcdiv_(mean, rms, value=-learning_rate / (1 - mean_decay ** (step + 1)))

    def _compute_gradient(self, rows: slice, frames: slice, tube_mel: Tensor | None) -> Tensor:
        """Return one chunk's gradient. `tube_mel` updates the forward model's correction first.

        Without that correction, the optimizer would exploit the forward model's errors.
        """
        output = self.output.select_rows(rows).slice_frames(frames)
        frame_outputs = output.frame_outputs.clone().requires_grad_()
        parameters = self.inverse.decode_parameters(
            dataclasses.replace(output, frame_outputs=frame_outputs)
        )
        prediction = self.forward_model(parameters.voices, parameters.controls, parameters.gains)
        prediction = dataclasses.replace(
            prediction, frame_power=prediction.frame_power * self.frame_mask[rows, frames]
        )
        target_power = self.target_power[rows, frames]
        if tube_mel is not None:
            mel = match_level(prediction.mel, compute_log_power_ratio(prediction, target_power))
            self.corrections[rows, frames] = tube_mel[rows, frames] - mel.detach()
        losses = self.reconstruction_loss(
            prediction, self.target_mel[rows, frames], target_power, self.corrections[rows, frames]
        )
        radii = parameters.tract_radii
        anchor_loss = compute_posture_loss(radii, self.anchor_radii[rows, frames])
        prior_loss = ANCHOR_LOSS_WEIGHT * anchor_loss + compute_jerk_loss(radii)
        loss = sum(apply_loss_weights(losses, LOSS_WEIGHTS).values(), prior_loss)
        return torch.autograd.grad(loss, frame_outputs)[0]

    def _stack_padded(self, arrays: Sequence[np.ndarray], fill_value: float) -> Tensor:
        tracks = [to_module_tensor(self.inverse, array) for array in arrays]
        return torch.nn.utils.rnn.pad_sequence(tracks, batch_first=True, padding_value=fill_value)


def _stack_outputs(outputs: Sequence[InverseOutput]) -> InverseOutput:
    """Join batches of one clip each. Shorter clips repeat their last frame."""

    def stack_field(name: str) -> Tensor:
        rows = [getattr(output, name)[0] for output in outputs]
        if rows[0].ndim > 0:
            indices = torch.arange(max(map(len, rows)), device=rows[0].device)
            rows = [row[indices.clamp(max=len(row) - 1)] for row in rows]
        return torch.stack(rows)

    return InverseOutput(*(stack_field(field.name) for field in dataclasses.fields(InverseOutput)))


def _split_batch(frame_counts: Sequence[int]) -> list[tuple[slice, slice]]:
    """Return the (rows, frames) of chunks within MAX_CHUNK_FRAMES. Only long clips are cut."""
    chunks = []
    row = 0
    while row < len(frame_counts):
        rows = slice(row, row + max(MAX_CHUNK_FRAMES // max(frame_counts[row:]), 1))
        frame_count = max(frame_counts[rows])
        spans = np.array_split(np.arange(frame_count), math.ceil(frame_count / MAX_CHUNK_FRAMES))
        chunks += [(rows, slice(span[0], span[-1] + 1)) for span in spans]
        row = rows.stop
    return chunks
