"""The labelers, and the targets that they give a clip."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from learner.alignment.ipa_words import IpaWord
from learner.corpus.examples import COMPONENT_COUNT, LabelerTargets
from learner.labelers.encoder import resample_to_frames
from learner.labelers.phones import INPUT_COMPONENT_COUNT, STATE_COUNT, build_phone_labeler
from learner.labelers.sensors import SensorInputs, SensorLabeler
from learner.labelers.tract_length import TractLengthLabeler, mask_formants
from learner.labelers.transcripts import apply_transcript
from learner.model_config import SENSOR_CHANNELS
from learner.nn.articulatory_model import TractColumn
from learner.nn.layers import register_constant
from learner.nn.postures import CoarticulationModel
from trm.phonological_features import get_english_feature_matrix
from trm.postures import ARTICULATED_REGIONS


class ClipMeasurements(NamedTuple):
    """What the labelers need from a clip besides the encoder's features."""

    formants_hz: np.ndarray
    """(frames, 3), NaN where unvoiced."""
    typical_length_cm: float
    """The tract length that is typical of the clip's median pitch."""


class Labelers(nn.Module):
    """All fitted parameters. `feature_count` is the size of the encoder's feature vector."""

    state_features: Tensor

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.component_projection = nn.Linear(feature_count, INPUT_COMPONENT_COUNT)
        self.phone_labeler = build_phone_labeler()
        self.sensor_labeler = SensorLabeler(feature_count, INPUT_COMPONENT_COUNT)
        self.radius_regression = nn.Linear(len(SENSOR_CHANNELS), len(ARTICULATED_REGIONS))
        self.coarticulation = CoarticulationModel(STATE_COUNT)
        self.tract_length = TractLengthLabeler()
        onsets, offsets = get_english_feature_matrix().transpose(1, 0, 2)
        state_features = np.linspace(onsets, offsets, STATE_COUNT, axis=1)
        register_constant(self, "state_features", np.concatenate(state_features))

    @torch.no_grad()
    def build_sensor_inputs(self, encoded: Tensor, measurements: ClipMeasurements) -> SensorInputs:
        """Return the inputs of one clip, whose `encoded` is (encoder frames, features)."""
        formants_hz = torch.tensor(measurements.formants_hz, device=encoded.device)
        features = resample_to_frames(encoded, len(formants_hz))
        return SensorInputs(features, self.component_projection(features), formants_hz)

    def predict_states(self, components: Tensor) -> Tensor:
        """Map (batch, frames, components) to (batch, frames, phones * states) probabilities."""
        return self.phone_labeler(components).softmax(2)

    @torch.no_grad()
    def predict_targets(
        self, encoded: Tensor, measurements: ClipMeasurements, words: Sequence[IpaWord] = ()
    ) -> LabelerTargets:
        """Label one clip, whose `encoded` is (encoder frames, features) and which says `words`."""
        inputs = self.build_sensor_inputs(encoded, measurements)
        states = self.predict_states(inputs.components[None])
        sensors = self.sensor_labeler(inputs)
        heard_radii = self.coarticulation(states)[0]
        # The training EMA has no velum sensor, so the velum follows the phones.
        velum = heard_radii[:, TractColumn.VELUM, None]
        phones = sum_phone_states(states[0]).cpu()
        formants_hz = mask_formants(inputs.formants_hz.cpu(), phones)
        length_cm = self.tract_length(formants_hz, phones, measurements.typical_length_cm)
        tracks = {
            "sensors": sensors,
            "tract_radii": torch.cat([self.radius_regression(sensors), velum], dim=1),
            "closures": self.coarticulation.compute_closure_probabilities(states[0]),
            "phone_probabilities": phones,
            "phone_features": states[0] @ self.state_features,
            "components": inputs.components[:, :COMPONENT_COUNT],
            "formants_hz": formants_hz,
            "length_cm": torch.tensor(length_cm),
        }
        targets = LabelerTargets(**{name: track.cpu().numpy() for name, track in tracks.items()})
        if words:
            targets = apply_transcript(targets, heard_radii.cpu().numpy(), words)
        return LabelerTargets(**{name: item.astype("f2") for name, item in vars(targets).items()})


def sum_phone_states(state_probabilities: Tensor) -> Tensor:
    """Map (..., phones * states) to (..., phones)."""
    return state_probabilities.unflatten(-1, (-1, STATE_COUNT)).sum(-1)
