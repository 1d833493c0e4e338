"""Slow, coarticulated tract targets from phone probabilities."""

import numpy as np
import torch
from torch import Tensor, nn

from learner.nn.articulatory_model import TractColumn
from learner.nn.layers import register_constant, smooth_gaussian
from trm.postures import IS_CRITICAL, MANNERS, PHONES, compute_tract_targets

# Dominance is how strongly a phone pulls a region away from what its neighbors need.
CRITICAL_DOMINANCE, DEFAULT_DOMINANCE, PAUSE_DOMINANCE = 1.0, 0.5, 0.03
VELUM_DOMINANCE_BY_MANNER = {"vowel": 0.25, "glide": 0.25, "breath": 0.1, "pause": 0.1}
COARTICULATION_STD_FRAMES = 3
RADIUS_EXPANSION = 1.25  # callers expand the movements by this, to offset the smoothing
# The velum is pressed shut for obstruents, hangs lower in low vowels, and opens for breathing.
VELUM_RADIUS_CM_BY_MANNER = {"stop": -0.08, "fricative": -0.08, "nasal": 0.85, "pause": 0.3}
LOW_VOWELS = ("ae", "aa", "ah", "ao", "eh", "ay", "aw")
LOW_VOWEL_VELUM_RADIUS_CM = 0.12


class CoarticulationModel(nn.Module):
    """Blends the postures of neighboring phones by their dominance (Cohen and Massaro, 1993).

    Each phone has `state_count` consecutive states of equal duration.
    """

    state_radii: Tensor
    dominance: Tensor

    def __init__(self, state_count: int) -> None:
        super().__init__()
        phones, states = np.indices((len(PHONES), state_count)).reshape(2, -1)
        manners = MANNERS[phones]
        radii = compute_tract_targets(phones, (states + 0.5) / state_count)
        radii[:, TractColumn.VELUM] = [VELUM_RADIUS_CM_BY_MANNER.get(name, 0) for name in manners]
        is_low_vowel = np.isin(np.array(PHONES)[phones], LOW_VOWELS)
        radii[is_low_vowel, TractColumn.VELUM] = LOW_VOWEL_VELUM_RADIUS_CM

        dominance = np.where(IS_CRITICAL[phones], CRITICAL_DOMINANCE, DEFAULT_DOMINANCE)
        dominance[manners == "pause"] = PAUSE_DOMINANCE
        dominance[:, TractColumn.VELUM] = [
            VELUM_DOMINANCE_BY_MANNER.get(name, CRITICAL_DOMINANCE) for name in manners
        ]
        register_constant(self, "state_radii", radii)
        register_constant(self, "dominance", dominance)

    def forward(self, probabilities: Tensor) -> Tensor:
        """Map (batch, frames, phones * states) probabilities to (batch, frames, 8) radii in cm."""
        table = torch.cat([self.dominance * self.state_radii, self.dominance], dim=1)
        smoothed = smooth_gaussian(probabilities @ table, COARTICULATION_STD_FRAMES)
        weighted_radii, dominance = smoothed.chunk(2, dim=2)
        return weighted_radii / dominance

    def compute_closure_probabilities(self, probabilities: Tensor) -> Tensor:
        """Return the (batch, frames, 7) probability that each of r2 to r8 is closed."""
        return probabilities @ (self.state_radii[:, TractColumn.ORAL] < 0).float()
