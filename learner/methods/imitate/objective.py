"""The objective of the `imitate` method: its networks, and the losses that they learn from."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from learner.config import LossWeights
from learner.methods.base import Losses, Objective
from learner.methods.imitate.anchor import Anchor
from learner.methods.imitate.batch import BabbleCrops, ImitationBatch, InputCrops, SpeechCrops
from learner.methods.imitate.ema_guidance import EmaGuidance
from learner.methods.imitate.losses import (
    ReconstructionLoss,
    apply_loss_weights,
    call_frozen,
    compute_acceleration_loss,
    compute_closure_loss,
    compute_feature_loss,
    compute_forward_model_losses,
    compute_frame_length_loss,
    compute_frication_loss,
    compute_frication_roughness_loss,
    compute_jerk_loss,
    compute_length_loss,
    compute_pause_closure_loss,
    compute_phone_loss,
    compute_posture_loss,
    predict_spectrogram,
    sample_spectrogram,
)
from learner.methods.imitate.postures import PosturePrior
from learner.methods.imitate.recording_loss import RecordingLoss
from learner.model_config import ImitateModelConfig
from learner.nn.articulatory_model import FrameOutput, TubeParameters
from learner.nn.forward_model import ForwardModel, SpectrogramPrediction
from learner.nn.heads import PhoneClassifier
from learner.nn.inverse import InverseNetwork, InverseOutput
from learner.nn.precision import autocast
from trm.errors import InputError
from trm.parameters import ControlColumn, VoiceColumn
from trm.postures import PHONES

# A model file may lack these networks, or have them when the objective does not.
OPTIONAL_PREFIXES = (
    "phone_classifier.",
    "ema_guidance.",
    "inverse.sensor_head.",
    "inverse.feature_head.",
    "inverse.length_",
)
KERNEL_SUFFIX = ".depthwise_conv.weight"
PSEUDO_LABEL_CLOSURE_CONFIDENCE = 0.15
# Reconstructing a crop costs three times as much as learning the labelers' targets, so with
# `guide` ema only every nth crop of a batch is reconstructed.
EMA_RECONSTRUCTION_STRIDE = 2


class ImitationObjective(Objective):
    """The inverse network learns from speech and babble, and the forward model from replay."""

    inverse: InverseNetwork

    def __init__(
        self, model_config: ImitateModelConfig, loss_weights: LossWeights, is_ema_guided: bool
    ) -> None:
        super().__init__()
        if model_config.phones != PHONES:
            raise InputError(
                "the model's phone inventory differs from that of the labels and the babble, "
                "so it can invert speech but cannot be trained further"
            )
        self.loss_weights = loss_weights
        self.inverse = InverseNetwork(model_config)
        if self.inverse.length_estimator is not None:  # no loss of this objective trains it
            self.inverse.length_estimator.requires_grad_(False)
        self.forward_model = ForwardModel()
        self.phone_classifier = PhoneClassifier(len(model_config.phones))
        self.ema_guidance = EmaGuidance(model_config.width) if is_ema_guided else None
        self.reconstruction_stride = EMA_RECONSTRUCTION_STRIDE if is_ema_guided else 1
        self.posture_prior = PosturePrior()
        self.reconstruction_loss = ReconstructionLoss()
        self.recording_loss = RecordingLoss()
        self.anchor: Anchor | None = None

    def freeze_anchor(self) -> None:
        """Use the current inverse network as the anchor, in place of phone labels."""
        self.anchor = Anchor(self.inverse)

    def load_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        """Load all weights. An optional network that `weights` lacks keeps its initial ones.

        Shorter kernels are padded with zeros, which leaves the network's outputs unchanged.
        """
        initial = self.get_weights()
        merged = {name: weights[name] for name in weights if not name.startswith(OPTIONAL_PREFIXES)}
        for prefix in OPTIONAL_PREFIXES:
            names = [name for name in initial if name.startswith(prefix)]
            stored = {name: weights[name] for name in names if name in weights}
            merged |= stored or {name: initial[name] for name in names}
        for name in merged.keys() & initial.keys():
            if name.endswith(KERNEL_SUFFIX):
                margin = (initial[name].shape[-1] - merged[name].shape[-1]) // 2
                merged[name] = np.pad(merged[name], [(0, 0)] * 3 + [(margin, margin)])
        super().load_weights(merged)

    def forward(self, batch: ImitationBatch) -> Losses:
        # The inverse network runs once, on the speech and the babble together.
        parts: list[InputCrops] = [batch.babble]
        if batch.speech is not None:
            parts.insert(0, batch.speech)
        output = self._run_inverse_network(parts)
        lengths_cm = self._get_target_lengths(batch)
        # Imitate with the whole clip's length, as inference does, and not with a crop's estimate.
        reference_cm = output.reference_length_cm if lengths_cm is None else lengths_cm
        parameters = self.inverse.decode_parameters(
            dataclasses.replace(output, reference_length_cm=reference_cm)
        )
        speech_rows, babble_rows = slice(-len(batch.babble)), slice(-len(batch.babble), None)

        replay = batch.replay
        replay_prediction = self.forward_model(replay.voices, replay.controls, replay.gains)
        losses = compute_forward_model_losses(replay_prediction, replay.target_mel)
        losses["jerk"] = compute_jerk_loss(parameters.tract_radii)
        losses["frame_output_l2"] = output.frame_outputs.square().mean()
        losses["voice_output_l2"] = output.voice_outputs.square().mean()
        losses |= self._compute_babble_losses(parameters.select_rows(babble_rows), batch.babble)
        if batch.speech is not None:
            losses |= self._compute_speech_losses(
                output.select_rows(speech_rows), parameters.select_rows(speech_rows), batch.speech
            )
        if self.inverse.length_head is not None and lengths_cm is not None:
            losses["frame_length"] = compute_frame_length_loss(
                self.inverse.length_head, output, lengths_cm
            )
        return apply_loss_weights(losses, self.loss_weights)

    def _get_target_lengths(self, batch: ImitationBatch) -> Tensor | None:
        """Return each crop's target for the length head in cm, or None without head or targets."""
        if self.inverse.length_head is None:
            return None
        babble_lengths_cm = batch.babble.target_voices[:, VoiceColumn.LENGTH]
        if batch.speech is None:
            return babble_lengths_cm
        targets = batch.speech.labeler_targets
        return None if targets is None else torch.cat([targets.length_cm, babble_lengths_cm])

    def _run_inverse_network(self, parts: list[InputCrops]) -> InverseOutput:
        mel = torch.cat([part.input_mel for part in parts])
        pitch = torch.cat([part.pitch for part in parts])
        speaker_statistics = torch.cat([part.speaker_statistics for part in parts])
        with autocast(mel.device):
            return self.inverse(mel, pitch, speaker_statistics)

    def _compute_babble_losses(self, predicted: TubeParameters, crops: BabbleCrops) -> Losses:
        """Supervise the inverse network and the phone classifier with the true parameters."""
        target_radii = crops.target_controls[..., ControlColumn.TRACT_RADII]
        weights = 1.0 if self.ema_guidance is None else self.ema_guidance.posture_weights
        posture_loss = compute_posture_loss(predicted.tract_radii, target_radii, weights)
        if self.inverse.length_estimator is None and self.inverse.length_head is None:
            posture_loss = posture_loss + compute_length_loss(
                predicted.voices[:, VoiceColumn.LENGTH], crops.target_voices[:, VoiceColumn.LENGTH]
            )
        phone_logits = self.phone_classifier(crops.input_mel, crops.speaker_statistics)
        return {
            "babble_posture": posture_loss,
            "babble_frication": compute_frication_loss(predicted.controls, crops.target_controls),
            "phone_classifier": compute_phone_loss(phone_logits, crops.phones),
        }

    def _compute_speech_losses(
        self, output: InverseOutput, imitation: TubeParameters, crops: SpeechCrops
    ) -> Losses:
        radii = imitation.tract_radii
        target_power = self.inverse.compute_frame_power(crops.target_mel)
        losses, prediction = self._compute_reconstruction_losses(imitation, target_power, crops)
        length_output = output.voice_outputs[:, self.inverse.articulatory_model.length_output_index]
        losses["tract_length_prior"] = length_output.square().mean()
        losses["pause_closure"] = compute_pause_closure_loss(radii, target_power, crops.phones)
        pitch_offsets = output.frame_outputs[..., FrameOutput.PITCH_OFFSET].tanh()
        losses["pitch_roughness"] = pitch_offsets.diff(dim=1).square().mean()
        losses["acceleration"] = compute_acceleration_loss(radii)
        if self.ema_guidance is not None:
            return losses | self._compute_ema_losses(output, imitation, prediction, crops)

        if self.anchor is None:
            losses |= self._compute_label_losses(radii, output.phone_logits, crops)
        else:
            losses |= self.anchor.compute_losses(self.inverse, output, radii, prediction.mel, crops)
        if len(crops.degraded_indices) > 0:
            losses["degradation_consistency"] = self._compute_consistency_loss(radii, crops)
        return losses

    def _compute_reconstruction_losses(
        self, imitation: TubeParameters, target_power: Tensor, crops: SpeechCrops
    ) -> tuple[Losses, SpectrogramPrediction]:
        """Return the losses, and the reconstructed crops' spectrograms as a listener gets them."""
        rows, recording = slice(None, None, self.reconstruction_stride), crops.recording
        prediction = predict_spectrogram(
            self.forward_model, imitation.select_rows(rows), recording is not None
        )
        targets = crops.target_mel[rows], target_power[rows]
        if recording is None:
            return self.reconstruction_loss(prediction, *targets), prediction
        losses, mel = self.recording_loss(
            prediction, *targets, recording.short_window_levels[rows], recording.noise_floor[rows]
        )
        losses["frication_roughness"] = compute_frication_roughness_loss(imitation.controls)
        return losses, dataclasses.replace(prediction, mel=mel)

    def _compute_ema_losses(
        self,
        output: InverseOutput,
        imitation: TubeParameters,
        prediction: SpectrogramPrediction,
        crops: SpeechCrops,
    ) -> Losses:
        guidance, sensor_head = self.ema_guidance, self.inverse.sensor_head
        assert (
            guidance is not None and sensor_head is not None and crops.labeler_targets is not None
        )
        losses = guidance.compute_target_losses(
            output, imitation, sensor_head, crops.labeler_targets
        )
        if (feature_logits := self.inverse.decode_features(output)) is not None:
            losses["phone_features"] = compute_feature_loss(
                feature_logits, crops.labeler_targets.phone_features, crops.labeler_targets.mask
            )
        rows = slice(None, None, self.reconstruction_stride)
        mel, statistics = sample_spectrogram(prediction), crops.target_speaker_statistics[rows]
        with autocast(self.device):
            imitation_output = call_frozen(self.inverse, mel, crops.pitch[rows], statistics)
        return losses | guidance.compute_perceptual_losses(
            imitation_output, output.select_rows(rows)
        )

    def _compute_label_losses(self, radii: Tensor, logits: Tensor, crops: SpeechCrops) -> Losses:
        """Compare each crop with its labels or, if it has none, with its pseudo-labels."""
        unlabeled_mask = (crops.posture_weights.sum((1, 2), keepdim=True) == 0).float()
        with torch.no_grad():
            pseudo_targets, closures = self.posture_prior(
                self.phone_classifier(crops.target_mel, crops.target_speaker_statistics)
            )
        closure_weights = PSEUDO_LABEL_CLOSURE_CONFIDENCE * closures * unlabeled_mask
        return {
            "pseudo_label_posture": compute_posture_loss(radii, pseudo_targets, unlabeled_mask),
            "closure": compute_closure_loss(radii, closure_weights),
            "label_posture": compute_posture_loss(
                radii, crops.posture_targets, crops.posture_weights
            ),
            "supervised_jerk": compute_jerk_loss(radii * (1 - unlabeled_mask)),
            "phone_cross_entropy": compute_phone_loss(logits, crops.phones),
        }

    def _compute_consistency_loss(self, radii: Tensor, crops: SpeechCrops) -> Tensor:
        """Compare the radii predicted from degraded input with those from the clean speech."""
        rows = crops.degraded_indices
        clean_crops = InputCrops(
            crops.target_mel[rows], crops.pitch[rows], crops.target_speaker_statistics[rows]
        )
        with torch.no_grad():
            clean_output = self._run_inverse_network([clean_crops])
            clean_radii = self.inverse.decode_parameters(clean_output).tract_radii
        return compute_posture_loss(radii.index_select(0, rows), clean_radii)
