"""The losses of adapting without labels, against a frozen copy of the starting model."""

import copy

from torch import Tensor

from learner.methods.base import Losses
from learner.methods.imitate.batch import SpeechCrops
from learner.methods.imitate.losses import (
    compute_distillation_loss,
    compute_feature_loss,
    compute_frame_length_loss,
    compute_posture_loss,
)
from learner.nn.inverse import InverseNetwork, InverseOutput
from learner.nn.precision import autocast


class Anchor:
    """A frozen copy of the inverse network. Only the last checkpoint stores it, for resuming."""

    def __init__(self, network: InverseNetwork) -> None:
        self.network = copy.deepcopy(network).requires_grad_(False)

    def compute_losses(
        self,
        adapted: InverseNetwork,
        output: InverseOutput,
        radii: Tensor,
        imitation_mel: Tensor,
        crops: SpeechCrops,
    ) -> Losses:
        """Keep the anchor's articulation, and its phones when it is run on the imitation.

        `output` and the (batch, frames, 8) `radii` are those of the `adapted` network, for `crops`.
        """
        target_output = self._predict_outputs(crops.target_mel, crops)
        target_radii = self.network.decode_parameters(target_output).tract_radii
        imitation_logits = self._predict_outputs(imitation_mel, crops).phone_logits
        target_logits = target_output.phone_logits
        losses = {
            "teacher_posture": compute_posture_loss(radii, target_radii),
            "teacher_phone": compute_distillation_loss(output.phone_logits, target_logits),
            "phone_distillation": compute_distillation_loss(imitation_logits, target_logits),
        }
        if adapted.sensor_head is not None and self.network.sensor_head is not None:
            target_sensors = self.network.sensor_head(target_output.hidden)
            losses["sensor"] = (adapted.sensor_head(output.hidden) - target_sensors).square().mean()
        feature_logits = adapted.decode_features(output)
        target_feature_logits = self.network.decode_features(target_output)
        if feature_logits is not None and target_feature_logits is not None:
            target_features = target_feature_logits.sigmoid()
            losses["phone_features"] = compute_feature_loss(feature_logits, target_features)
        if adapted.length_head is not None:
            target_cm = target_output.reference_length_cm
            losses["frame_length"] = compute_frame_length_loss(
                adapted.length_head, output, target_cm
            )
        return losses

    def _predict_outputs(self, mel: Tensor, crops: SpeechCrops) -> InverseOutput:
        with autocast(mel.device):
            return self.network(mel, crops.pitch, crops.target_speaker_statistics)
