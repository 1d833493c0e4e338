"""The losses of `guide` ema, against the labelers' targets."""

import numpy as np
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
    compute_frication_loss,
    compute_posture_loss,
)
from learner.model_config import SENSOR_CHANNELS
from learner.nn.articulatory_model import TubeParameters
from learner.nn.heads import SensorHead
from learner.nn.inverse import InverseOutput
from learner.nn.layers import register_constant
from trm.parameters import ControlColumn
from trm.postures import MANNERS, ONSET_POSTURES, PAUSE_INDEX
from trm.utterance import make_controls

# Of r2 to r8 and the velum. Sensors say little about the pharynx, which the spectrum must shape.
POSTURE_WEIGHTS = (0.5, 0.5, 0.7, 1, 1, 1, 1, 14)

# The probe's ridge penalty is that of this much noise on each radius, so it cannot read
# information from movements that are too small to matter.
PROBE_NOISE_CM = 0.05
VARIANCE_FLOOR = 1e-6
FRICATION_GATE_MARGIN_DB = 2  # the tube mutes a source at 0 dB
FRICTIONLESS_MANNERS = ("vowel", "glide", "nasal", "pause")
MIN_FRICATIVE_PROBABILITY = 0.6
MAX_FRICATIVE_ASPIRATION_DB = 30
PHONE_CONTEXT_FRAMES = 6  # to about the middle of a neighboring phone
PHONE_PENALTY = 0.02**2  # per frame, as for noise of that size on each probability


def _build_fricative_controls() -> np.ndarray:
    """Return (phones, 16) controls with each phone's frication, muted but in fricatives."""
    position, center_hz, bandwidth_hz, volume_db = np.array(
        [posture.frication for posture in ONSET_POSTURES]
    ).T
    return make_controls(
        len(ONSET_POSTURES),
        frication_position=position,
        frication_centre=center_hz,
        frication_bandwidth=bandwidth_hz,
        frication_volume=volume_db * (MANNERS == "fricative"),
    )


class EmaGuidance(nn.Module):
    """Owns the head that predicts the speech encoder's components, which only training needs."""

    posture_weights: Tensor
    frictionless_mask: Tensor
    fricative_controls: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.component_head = nn.Linear(width, COMPONENT_COUNT)
        register_constant(self, "posture_weights", POSTURE_WEIGHTS)
        register_constant(self, "frictionless_mask", np.isin(MANNERS, FRICTIONLESS_MANNERS))
        register_constant(self, "fricative_controls", _build_fricative_controls())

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
        sensor_errors = sensor_head(output.hidden) - targets.sensors
        return {
            "measured_posture": compute_posture_loss(
                radii, targets.tract_radii, self.posture_weights * mask
            ),
            "closure": compute_closure_loss(radii, targets.closures * mask),
            "sensor": (sensor_errors.square() * mask).mean(),
            "token_sensor": compute_token_loss(sensor_errors, targets.phone_probabilities, mask),
            **self.compute_frication_losses(controls, targets.phone_probabilities * mask),
            "sensor_probe": compute_probe_loss(controls, targets.sensors, mask),
            "constriction": compute_constriction_loss(controls, sensors_mm, mask),
            "formant": compute_formant_loss(imitation, targets.formants_hz, mask),
            "component": (component_errors.square() * mask).mean(),
            "teacher_phone": (phone_losses * mask).sum(2).mean(),
        }

    def compute_frication_losses(self, controls: Tensor, phone_probabilities: Tensor) -> Losses:
        """Make frication the source of fricatives, and keep it out of sonorants and pauses.

        The spectrogram alone is as well served by loud aspiration in /s/, and by frication that
        imitates a recording's rumble.
        """
        frication_db = controls[..., ControlColumn.FRICATION_VOLUME] + FRICATION_GATE_MARGIN_DB
        frictionless_probabilities = phone_probabilities @ self.frictionless_mask
        confidences, phones = phone_probabilities.max(dim=2)
        phones = phones.where(confidences > MIN_FRICATIVE_PROBABILITY, PAUSE_INDEX)
        targets = self.fricative_controls[phones]
        is_fricative = targets[..., ControlColumn.FRICATION_VOLUME] > 0
        # A posture's volume is a minimum, since speakers and microphones differ.
        targets[..., ControlColumn.FRICATION_VOLUME].clamp_(
            min=controls[..., ControlColumn.FRICATION_VOLUME].detach() * is_fricative
        )
        excess_db = controls[..., ControlColumn.ASPIRATION_VOLUME] - MAX_FRICATIVE_ASPIRATION_DB
        return {
            "stray_aspiration": (is_fricative * excess_db.relu()).mean(),
            "stray_frication": (frictionless_probabilities.square() * frication_db.relu()).mean(),
            "fricative": compute_frication_loss(controls, targets),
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
    radii = controls[..., ControlColumn.TRACT_RADII]
    return _compute_regression_error(radii, sensors, mask, PROBE_NOISE_CM**2)


def compute_token_loss(errors: Tensor, phone_probabilities: Tensor, mask: Tensor) -> Tensor:
    """Return the mean square of the sensor `errors` that a phone and its neighbors do not explain.

    That part concerns how one token of a phone differs from another in the same context.
    """
    shifts = (-PHONE_CONTEXT_FRAMES, 0, PHONE_CONTEXT_FRAMES)
    context = torch.cat([phone_probabilities.roll(shift, 1) for shift in shifts], dim=2)
    return _compute_regression_error(context, errors, mask, PHONE_PENALTY)


def _compute_regression_error(
    inputs: Tensor, targets: Tensor, mask: Tensor, penalty_per_frame: float
) -> Tensor:
    """Return the mean squared error of a ridge regression between two (batch, frames, n)."""
    inputs, targets = _center_frames(inputs, mask), _center_frames(targets, mask)
    with torch.no_grad():
        penalty = len(inputs) * penalty_per_frame * torch.eye(inputs.shape[1], device=inputs.device)
        # Unlike `solve`, this does not make the host wait for a GPU.
        weights = torch.linalg.solve_ex(inputs.T @ inputs + penalty, inputs.T @ targets).result
    return (inputs @ weights - targets).square().mean()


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
