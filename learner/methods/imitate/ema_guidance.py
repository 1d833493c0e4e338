"""The losses of `guide` ema, against the labelers' targets."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from learner.corpus.examples import COMPONENT_COUNT
from learner.methods.base import Losses
from learner.methods.imitate.batch import LabelerCrops
from learner.methods.imitate.formant_loss import compute_formant_loss
from learner.methods.imitate.losses import (
    compute_closure_loss,
    compute_distillation_loss,
    compute_posture_loss,
)
from learner.model_config import SENSOR_CHANNELS
from learner.nn.articulatory_model import TubeParameters
from learner.nn.heads import SensorHead
from learner.nn.inverse import InverseOutput
from learner.nn.layers import register_constant
from trm.parameters import ControlColumn

# Of r2 to r8 and the velum. Sensors say little about the pharynx, which the spectrum must shape.
POSTURE_WEIGHTS = (0.5, 0.5, 0.7, 1, 1, 1, 1, 14)

# The probe's ridge penalty is that of this much noise on each radius, so it cannot read
# information from movements that are too small to matter.
PROBE_NOISE_CM = 0.05
VARIANCE_FLOOR = 1e-6


class EmaGuidance(nn.Module):
    """Owns the head that predicts the speech encoder's components, which only training needs."""

    posture_weights: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.component_head = nn.Linear(width, COMPONENT_COUNT)
        register_constant(self, "posture_weights", POSTURE_WEIGHTS)

    def compute_target_losses(
        self,
        output: InverseOutput,
        imitation: TubeParameters,
        sensor_head: SensorHead,
        targets: LabelerCrops,
    ) -> Losses:
        radii, controls, mask = imitation.tract_radii, imitation.controls, targets.mask
        sensors_mm = sensor_head.convert_to_mm(targets.sensors)
        component_errors = self.component_head(output.hidden) - targets.components
        phone_losses = -(targets.phone_probabilities * output.phone_logits.log_softmax(2))
        return {
            "measured_posture": compute_posture_loss(
                radii, targets.tract_radii, self.posture_weights * mask
            ),
            "closure": compute_closure_loss(radii, targets.closures * mask),
            "sensor": ((sensor_head(output.hidden) - targets.sensors).square() * mask).mean(),
            "sensor_probe": compute_probe_loss(controls, targets.sensors, mask),
            "constriction": compute_constriction_loss(controls, sensors_mm, mask),
            "formant": compute_formant_loss(imitation, targets.formants_hz, mask),
            "component": (component_errors.square() * mask).mean(),
            "teacher_phone": (phone_losses * mask).sum(2).mean(),
        }

    def compute_perceptual_losses(
        self, imitation_output: InverseOutput, recording_output: InverseOutput
    ) -> Losses:
        """Compare what the inverse network recognizes in the imitation and in the recording."""
        hidden_errors = imitation_output.hidden - recording_output.hidden.detach()
        component_errors = functional.linear(hidden_errors, self.component_head.weight.detach())
        return {
            "perceptual": component_errors.square().mean(),
            "phone_distillation": compute_distillation_loss(
                imitation_output.phone_logits, recording_output.phone_logits.detach()
            ),
        }


def _center_frames(tracks: Tensor, mask: Tensor) -> Tensor:
    """Flatten (batch, frames, n) to zero-mean rows, which are zero where `mask` is 0."""
    mean = (tracks * mask).sum((0, 1)) / mask.sum().clamp(min=1)
    return ((tracks - mean) * mask).flatten(0, 1)


def compute_probe_loss(controls: Tensor, sensors: Tensor, mask: Tensor) -> Tensor:
    """Return the mean squared error of the best linear map from r2-r8 and velum to `sensors`."""
    radii = _center_frames(controls[..., ControlColumn.TRACT_RADII], mask)
    sensors = _center_frames(sensors, mask)
    with torch.no_grad():
        penalty = len(radii) * PROBE_NOISE_CM**2 * torch.eye(radii.shape[1], device=radii.device)
        # Unlike `solve`, this does not make the host wait for a GPU.
        weights = torch.linalg.solve_ex(radii.T @ radii + penalty, radii.T @ sensors).result
    return (radii @ weights - sensors).square().mean()


def compute_constriction_loss(controls: Tensor, sensors_mm: Tensor, mask: Tensor) -> Tensor:
    """Return 1 minus the mean correlation of three openings with the sensors that make them."""
    sensor = dict(zip(SENSOR_CHANNELS, sensors_mm.unbind(2), strict=True))
    lip_distance = torch.hypot(sensor["ul_x"] - sensor["ll_x"], sensor["ul_y"] - sensor["ll_y"])
    tip_radius = torch.minimum(controls[..., ControlColumn.R6], controls[..., ControlColumn.R7])
    openings = [controls[..., ControlColumn.R8], tip_radius, controls[..., ControlColumn.R5]]
    distances = [lip_distance, -sensor["tt_y"], -sensor["td_y"]]
    first, second = (_center_frames(torch.stack(item, 2), mask) for item in (openings, distances))
    variances = first.square().mean(0) * second.square().mean(0)
    return 1 - ((first * second).mean(0) / (variances + VARIANCE_FLOOR).sqrt()).mean()
