"""The losses of `guide` ema, against the labelers' targets."""

from torch import Tensor, nn
from torch.nn import functional

from learner.corpus.labeler_targets import COMPONENT_COUNT
from learner.methods.base import Losses
from learner.methods.imitate.batch import LabelerCrops
from learner.methods.imitate.formant_loss import compute_formant_loss
from learner.methods.imitate.losses import (
    compute_closure_loss,
    compute_distillation_loss,
    compute_posture_loss,
)
from learner.methods.imitate.sensor_losses import compute_constriction_loss, compute_probe_loss
from learner.nn.articulatory_model import TubeParameters
from learner.nn.heads import SensorHead
from learner.nn.inverse import InverseOutput
from learner.nn.layers import register_constant

# Of r2 to r8 and the velum. Sensors say little about the pharynx, which the spectrum must shape.
POSTURE_WEIGHTS = (0.5, 0.5, 0.7, 1, 1, 1, 1, 14)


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
