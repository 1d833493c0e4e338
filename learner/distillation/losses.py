"""What a student must match, and the distance between its outputs and the teacher's."""

import torch
from torch import Tensor
from torch.nn import functional

from learner.nn.articulatory_model import FrameOutput
from learner.nn.inverse import InverseNetwork, InverseOutput
from trm.parameters import ControlColumn

# Targets are divided by these scales, so that a typical movement is about 1.
RADIUS_SCALE_CM = 0.35
VOLUME_SCALE_DB = 12
LOG_LENGTH_SCALE = 0.1
LARYNX = slice(ControlColumn.R1, ControlColumn.R2)
FRICATION_OUTPUTS = slice(
    FrameOutput.FRICATION_POSITION.start, FrameOutput.FRICATION_BANDWIDTH.stop
)

LOSS_WEIGHTS = {
    "tract": 1.0,
    "sensors": 1.5,
    "source": 0.6,
    "phones": 0.1,
    "voice": 0.3,
    # The student has no smoothing filter, which would add latency, so it learns to be smooth.
    "velocity": 2.0,
    "acceleration": 4.0,
}
MOVEMENT_TARGETS = ("tract", "sensors")


def compute_frame_targets(network: InverseNetwork, output: InverseOutput) -> dict[str, Tensor]:
    """Return the (batch, frames, channels) tracks that are compared, for teacher or student."""
    controls, tract_radii = network.articulatory_model.compute_controls(
        output.frame_outputs, output.pitch, output.level_db
    )
    source = [
        output.frame_outputs[..., FrameOutput.PITCH_OFFSET].tanh(),
        controls[..., ControlColumn.VOLUMES] / VOLUME_SCALE_DB,
        output.frame_outputs[..., FRICATION_OUTPUTS],
    ]
    targets = {
        "tract": torch.cat([controls[..., LARYNX], tract_radii], dim=2) / RADIUS_SCALE_CM,
        "source": torch.cat(source, dim=2),
        "phones": output.phone_logits.log_softmax(dim=2),
    }
    if network.sensor_head is not None:
        targets["sensors"] = network.sensor_head(output.hidden)
    return targets


def compute_voice_targets(output: InverseOutput) -> Tensor:
    """Return the (..., voice_output_count + 1) voice outputs and scaled log reference length."""
    log_length = output.reference_length_cm.log()[..., None] / LOG_LENGTH_SCALE
    return torch.cat([output.voice_outputs.tanh(), log_length], dim=-1)


def compute_losses(
    student: InverseNetwork,
    output: InverseOutput,
    frame_targets: dict[str, Tensor],
    voice_targets: Tensor,
    mask: Tensor,
) -> dict[str, Tensor]:
    """Return unweighted losses by the keys of LOSS_WEIGHTS, over the (batch, frames) `mask`."""
    predictions = compute_frame_targets(student, output)
    divergence = functional.kl_div(
        predictions.pop("phones"), frame_targets["phones"], reduction="none", log_target=True
    )
    errors = {name: track - frame_targets[name] for name, track in predictions.items()}
    errors["voice"] = compute_voice_targets(output) - voice_targets[:, None]
    losses = {name: _average(error.square().mean(dim=2), mask) for name, error in errors.items()}
    losses["phones"] = _average(divergence.sum(dim=2), mask)
    error = torch.cat([errors[name] for name in MOVEMENT_TARGETS if name in errors], dim=2)
    for name in ("velocity", "acceleration"):
        error, mask = error.diff(dim=1), mask[:, 1:] & mask[:, :-1]
        losses[name] = _average(error.square().mean(dim=2), mask)
    return losses


def _average(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum()
