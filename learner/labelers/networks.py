"""The labelers, and the targets that they give a batch of clips."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from learner.corpus.examples import COMPONENT_COUNT, LabelerTargets
from learner.labelers.encoder import resample_to_frames
from learner.labelers.phones import INPUT_COMPONENT_COUNT, STATE_COUNT, build_phone_labeler
from learner.labelers.tract_length import TractLengthLabeler, mask_formants
from learner.model_config import SENSOR_CHANNELS
from learner.nn.articulatory_model import TractColumn
from learner.nn.layers import smooth_gaussian
from learner.nn.postures import CoarticulationModel
from trm.postures import ARTICULATED_REGIONS

SENSOR_SMOOTHING_STD_FRAMES = 1.5


class ClipMeasurements(NamedTuple):
    """What the labelers need from a clip besides the encoder's features."""

    formants_hz: np.ndarray
    """(frames, 3), NaN where unvoiced."""
    typical_length_cm: float
    """The tract length that is typical of the clip's median pitch."""


class Labelers(nn.Module):
    """All fitted parameters. `feature_count` is the size of the encoder's feature vector."""

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.component_projection = nn.Linear(feature_count, INPUT_COMPONENT_COUNT)
        self.phone_labeler = build_phone_labeler()
        self.sensor_regression = nn.Linear(feature_count, len(SENSOR_CHANNELS))
        self.radius_regression = nn.Linear(len(SENSOR_CHANNELS), len(ARTICULATED_REGIONS))
        self.coarticulation = CoarticulationModel(STATE_COUNT)
        self.tract_length = TractLengthLabeler()

    def predict_sensors(self, features: Tensor) -> Tensor:
        """Map (batch, frames, features) to (batch, frames, 12) z-scores."""
        return smooth_gaussian(self.sensor_regression(features), SENSOR_SMOOTHING_STD_FRAMES)

    def predict_states(self, components: Tensor) -> Tensor:
        """Map (batch, frames, components) to (batch, frames, phones * states) probabilities."""
        return self.phone_labeler(components).softmax(2)

    @torch.no_grad()
    def predict_targets(
        self, encoded: Tensor, measurements: Sequence[ClipMeasurements]
    ) -> list[LabelerTargets]:
        """Label each row of the (batch, encoder frames, features) tensor `encoded`."""
        features = resample_to_frames(encoded, max(len(item.formants_hz) for item in measurements))
        components = self.component_projection(features)
        states = self.predict_states(components)
        sensors = self.predict_sensors(features)
        # The training EMA has no velum sensor, so the velum follows the phones.
        velum = self.coarticulation(states)[..., TractColumn.VELUM, None]
        tracks = {
            "sensors": sensors,
            "tract_radii": torch.cat([self.radius_regression(sensors), velum], dim=2),
            "closures": self.coarticulation.compute_closure_probabilities(states),
            "phone_probabilities": sum_phone_states(states),
            "components": components[..., :COMPONENT_COUNT],
        }
        tracks = {name: track.cpu() for name, track in tracks.items()}

        targets = []
        for row, (formants_hz, typical_length_cm) in enumerate(measurements):
            clip = {name: track[row, : len(formants_hz)] for name, track in tracks.items()}
            phones = clip["phone_probabilities"]
            clip["formants_hz"] = mask_formants(torch.from_numpy(formants_hz), phones)
            length_cm = self.tract_length(clip["formants_hz"], phones, typical_length_cm)
            clip["length_cm"] = torch.tensor(length_cm)
            targets.append(LabelerTargets(**{name: clip[name].half().numpy() for name in clip}))
        return targets


def sum_phone_states(state_probabilities: Tensor) -> Tensor:
    """Map (..., phones * states) to (..., phones)."""
    return state_probabilities.unflatten(-1, (-1, STATE_COUNT)).sum(-1)
