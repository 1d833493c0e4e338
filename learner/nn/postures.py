"""Slow, coarticulated tract targets from phone probabilities."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from learner.nn.articulatory_model import TractColumn
from learner.nn.layers import register_constant, smooth_gaussian
from trm.ipa_postures import get_ipa_posture
from trm.phonological_features import get_feature_names
from trm.postures import ARTICULATED_REGIONS, IS_CRITICAL, MANNERS, PHONES, compute_tract_targets

# Dominance is how strongly a phone pulls a region away from what its neighbors need.
CRITICAL_DOMINANCE, DEFAULT_DOMINANCE, PAUSE_DOMINANCE = 1.0, 0.5, 0.03
VELUM_DOMINANCE_BY_MANNER = {"vowel": 0.25, "glide": 0.25, "breath": 0.1, "pause": 0.1}
COARTICULATION_STD_FRAMES = 3
RADIUS_EXPANSION = 1.25  # callers expand the movements by this, to offset the smoothing
# The velum is pressed shut for obstruents, hangs lower in low vowels, and opens for breathing.
VELUM_RADIUS_CM_BY_MANNER = {"stop": -0.08, "fricative": -0.08, "nasal": 0.85, "pause": 0.3}
LOW_VOWELS = ("ae", "aa", "ah", "ao", "eh", "ay", "aw")
LOW_VOWEL_VELUM_RADIUS_CM = 0.12
NASALIZED_VELUM_RADIUS_CM = 0.75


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
        is_low_vowel = np.isin(np.array(PHONES)[phones], LOW_VOWELS)
        radii[:, TractColumn.VELUM] = _get_velum_radii(manners, is_low_vowel)
        dominance = _get_dominance(IS_CRITICAL[phones], manners)
        register_constant(self, "state_radii", radii)
        register_constant(self, "dominance", dominance)

    def forward(self, probabilities: Tensor) -> Tensor:
        """Map (batch, frames, phones * states) probabilities to (batch, frames, 8) radii in cm."""
        table = torch.cat([self.dominance * self.state_radii, self.dominance], dim=1)
        return _blend_postures(probabilities @ table)

    def compute_closure_probabilities(self, probabilities: Tensor) -> Tensor:
        """Return the (batch, frames, 7) probability that each of r2 to r8 is closed."""
        return probabilities @ (self.state_radii[:, TractColumn.ORAL] < 0).float()


def coarticulate_ipa_phones(symbols: Sequence[str], frame_phones: np.ndarray) -> np.ndarray:
    """Return (frames, 8) radii in cm. `frame_phones` (frames,) indexes the IPA `symbols`."""
    postures = [get_ipa_posture(symbol) for symbol in symbols]
    manners = np.array([posture.manner for posture in postures])
    is_low, is_nasal = (
        np.array([name in get_feature_names(symbol) for symbol in symbols])
        for name in ("low", "nasal")
    )
    velum_radii = _get_velum_radii(manners, is_low & (manners == "vowel"))
    is_nasalized = is_nasal & np.isin(manners, ("vowel", "glide"))
    velum_radii[is_nasalized] = NASALIZED_VELUM_RADIUS_CM
    radii = np.column_stack([[posture.radii_cm for posture in postures], velum_radii])
    is_critical = [np.isin(ARTICULATED_REGIONS, posture.critical_regions) for posture in postures]
    dominance = _get_dominance(np.column_stack([is_critical, is_nasal]), manners)
    dominance[is_nasalized, TractColumn.VELUM] = CRITICAL_DOMINANCE
    table = np.concatenate([dominance * radii, dominance], axis=1)
    return _blend_postures(torch.tensor(table[None, frame_phones]).float())[0].numpy()


def _get_velum_radii(manners: np.ndarray, is_low_vowel: np.ndarray) -> np.ndarray:
    radii = [VELUM_RADIUS_CM_BY_MANNER.get(name, 0) for name in manners]
    return np.where(is_low_vowel, LOW_VOWEL_VELUM_RADIUS_CM, radii)


def _get_dominance(is_critical: np.ndarray, manners: np.ndarray) -> np.ndarray:
    """Return the (phones, 8) dominance. That of the velum depends on the manner alone."""
    dominance = np.where(is_critical, CRITICAL_DOMINANCE, DEFAULT_DOMINANCE)
    dominance[manners == "pause"] = PAUSE_DOMINANCE
    dominance[:, TractColumn.VELUM] = [
        VELUM_DOMINANCE_BY_MANNER.get(name, CRITICAL_DOMINANCE) for name in manners
    ]
    return dominance


def _blend_postures(tracks: Tensor) -> Tensor:
    """Map (batch, frames, 16), the radii times their dominance and the dominance, to radii."""
    weighted_radii, dominance = smooth_gaussian(tracks, COARTICULATION_STD_FRAMES).chunk(2, dim=2)
    return weighted_radii / dominance
