"""Correcting the labelers, which hear every language as English, by a transcript in IPA."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import torch

from learner.alignment.feature_alignment import NOISE_SCORE
from learner.alignment.ipa_alignment import align_clip
from learner.alignment.ipa_words import IpaWord
from learner.corpus.examples import LabelerTargets
from learner.model_config import SENSOR_CHANNELS
from learner.nn.articulatory_model import TractColumn
from learner.nn.layers import smooth_gaussian
from learner.nn.postures import COARTICULATION_STD_FRAMES, coarticulate_ipa_phones
from trm.ipa_postures import get_ipa_posture
from trm.phonological_features import FEATURE_NAMES, get_feature_vector, is_nasal_vowel

# How far r2 to r8 move from the heard phone's posture toward the transcribed phone's. The sound
# already shows much of the tongue's position, but it confuses rounding with backness.
POSTURE_CORRECTION_FRACTIONS = (0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 1)
# A closure is heard well in any language, and the alignment does not time its release.
UNCORRECTED_MANNERS = ("stop", "nasal", "pause")
ROUNDING_Z_SCORES = {"ul_x": 1.6, "ll_x": 1.0}  # about the labeler's /u/ less its /i/
NASAL_MURMURS = ("n", "m", "ŋ")

_ROUND = FEATURE_NAMES.index("round")


def apply_transcript(
    targets: LabelerTargets, heard_radii: np.ndarray, words: Sequence[IpaWord]
) -> LabelerTargets:
    """Return `targets` with the features, velum, rounding and places of the aligned `words`.

    `heard_radii` (frames, 8) are the coarticulated postures of the English phones that were heard.
    If the words do not align, `targets` is returned as it is.
    """
    if (alignment := align_clip(targets.phone_features, list(map(_add_murmurs, words)))) is None:
        return targets
    phones = (phone for word in words for phone in _expand_nasal_vowels(word.phones))
    symbols = [interval.label and next(phones) for interval in alignment.phones]
    frames = alignment.frame_phones
    manners = np.array([get_ipa_posture(symbol).manner for symbol in symbols])[frames, None]
    is_untranscribed = (manners == "pause") & (alignment.frame_scores[:, None] <= NOISE_SCORE)
    features = np.array([get_feature_vector(symbol) for symbol in symbols])[frames]
    features = np.where(is_untranscribed, targets.phone_features, features)

    radius_changes = coarticulate_ipa_phones(symbols, frames) - heard_radii
    oral_mask = _smooth_track(~np.isin(manners, UNCORRECTED_MANNERS))
    radius_changes[:, TractColumn.ORAL] *= oral_mask * POSTURE_CORRECTION_FRACTIONS
    rounding_change = _smooth_track((features - targets.phone_features)[:, [_ROUND]])
    rounding_z_scores = [ROUNDING_Z_SCORES.get(name, 0) for name in SENSOR_CHANNELS]
    is_nasalized = np.array([is_nasal_vowel(symbol) for symbol in symbols])[frames, None]
    return dataclasses.replace(
        targets,
        phone_features=features,
        sensors=targets.sensors + rounding_change * rounding_z_scores,
        tract_radii=targets.tract_radii + radius_changes * _smooth_track(~is_untranscribed),
        formants_hz=np.where(is_nasalized, np.nan, targets.formants_hz),
    )


def _add_murmurs(word: IpaWord) -> IpaWord:
    """Follow each nasal vowel with a nasal consonant, which is how the labeler hears its end.

    Otherwise the alignment gives that part to the next phone, and closes the velum in it.
    """
    variants = dict.fromkeys(_expand_nasal_vowels(word.phones, each) for each in NASAL_MURMURS)
    first, *others = variants
    return IpaWord(word.text, first, tuple(others))


def _expand_nasal_vowels(phones: Sequence[str], murmur: str | None = None) -> tuple[str, ...]:
    """Insert `murmur` after each nasal vowel, or by default the vowel again."""
    expanded = []
    for phone in phones:
        expanded += [phone, murmur or phone] if is_nasal_vowel(phone) else [phone]
    return tuple(expanded)


def _smooth_track(track: np.ndarray) -> np.ndarray:
    """Smooth (frames, 1) values as coarticulation does."""
    values = torch.tensor(track[None], dtype=torch.float32)
    return smooth_gaussian(values, COARTICULATION_STD_FRAMES)[0].numpy()
