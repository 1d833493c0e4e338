"""Targets and weights for the posture losses: from labels or pseudo-labels.

All radii are the (..., 8) tract radii in cm, r2 to r8 and the velum.
"""

import numpy as np
import torch
from torch import Tensor, nn

from learner.nn.articulatory_model import TractColumn
from learner.nn.layers import register_constant
from learner.nn.postures import RADIUS_EXPANSION, CoarticulationModel
from trm.postures import (
    IS_CRITICAL,
    MANNERS,
    PHONES,
    REST_RADII_CM,
    TARGET_RADII_CM,
    VELUM_CLOSED_CM,
    compute_tract_targets,
)

CONSTRICTION_RADIUS_CM = 0.3

# The weight of each region for each phone. The spectrogram determines the shape of a vowel well,
# but hardly the position of a closure.
NONCRITICAL_REGION_WEIGHT = 0.12
OPEN_TRACT_REGION_WEIGHT = 0.35
CONSONANT_REGION_WEIGHT = 1.0
CONSTRICTED_REGION_WEIGHT = 3.0
CLOSED_VELUM_WEIGHT, OPEN_VELUM_WEIGHT = 1.0, 4.0
OPEN_TRACT_MANNERS = ("vowel", "glide", "pause")

# A label is most reliable for a consonant's regions and the velum.
LABEL_CONSONANT_FACTOR, LABEL_OTHER_FACTOR = 1.3, 0.3
PROGRESS_STEP_COUNT = 40  # instants within a phone at which its target is tabulated

# Sharpens pseudo-labels, because the mean of two different closures closes nothing.
INVERSE_TEMPERATURE = 2.0


def _build_region_weights() -> np.ndarray:
    """Return the (phones, 8) weight of each region."""
    is_open_tract = np.isin(MANNERS, OPEN_TRACT_MANNERS)[:, None]
    critical_weights = np.where(is_open_tract, OPEN_TRACT_REGION_WEIGHT, CONSONANT_REGION_WEIGHT)
    weights = np.where(IS_CRITICAL, critical_weights, NONCRITICAL_REGION_WEIGHT)
    onset_radii = TARGET_RADII_CM[:, 0]
    weights[onset_radii < CONSTRICTION_RADIUS_CM] = CONSTRICTED_REGION_WEIGHT
    is_nasal = MANNERS == "nasal"
    weights[:, TractColumn.VELUM] = np.where(is_nasal, OPEN_VELUM_WEIGHT, CLOSED_VELUM_WEIGHT)
    return weights


REGION_WEIGHTS = _build_region_weights()


def _build_label_tables() -> tuple[np.ndarray, np.ndarray]:
    """Return the targets and weights for every phone and instant, each (phones * instants, 8)."""
    phones, steps = np.indices((len(PHONES), PROGRESS_STEP_COUNT)).reshape(2, -1)
    progress = (steps + 0.5) / PROGRESS_STEP_COUNT
    region_weights = REGION_WEIGHTS[phones]
    # Weights fall to zero at phone boundaries, where the tract moves and labels are least exact.
    weights = region_weights * np.sin(np.pi * progress[:, None]) ** 2
    is_reliable = region_weights >= CONSONANT_REGION_WEIGHT
    weights *= np.where(is_reliable, LABEL_CONSONANT_FACTOR, LABEL_OTHER_FACTOR)
    return compute_tract_targets(phones, progress).astype(np.float32), weights.astype(np.float32)


class LabelPostures(nn.Module):
    """Looks up the target radii of phone labels, and their weights."""

    targets: Tensor
    weights: Tensor

    def __init__(self) -> None:
        super().__init__()
        targets, weights = _build_label_tables()
        register_constant(self, "targets", targets)
        register_constant(self, "weights", weights)

    def forward(self, phones: Tensor, phone_progress: Tensor) -> tuple[Tensor, Tensor]:
        """Return (..., 8) targets and weights. Unlabeled frames get weight 0."""
        steps = (phone_progress * PROGRESS_STEP_COUNT).long().clamp(0, PROGRESS_STEP_COUNT - 1)
        rows = phones.clamp(min=0) * PROGRESS_STEP_COUNT + steps
        return self.targets[rows], self.weights[rows] * (phones >= 0)[..., None]


class PosturePrior(nn.Module):
    """Converts phone logits to slow, coarticulated postures, which serve as pseudo-labels."""

    rest_radii: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.coarticulation = CoarticulationModel(state_count=1)
        register_constant(self, "rest_radii", (*REST_RADII_CM, VELUM_CLOSED_CM))

    def forward(self, phone_logits: Tensor) -> tuple[Tensor, Tensor]:
        """Map (batch, frames, phones) logits to (..., 8) radii and (..., 7) closure weights."""
        probabilities = (phone_logits * INVERSE_TEMPERATURE).softmax(2)
        radii = torch.lerp(self.rest_radii, self.coarticulation(probabilities), RADIUS_EXPANSION)
        return radii, self.coarticulation.compute_closure_probabilities(probabilities)
