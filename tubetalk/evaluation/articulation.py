"""Measures of whether inferred movements make the gestures that the labeled phones require."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import mannwhitneyu

from learner.labels.intervals import Interval, get_frame_indices
from trm.parameters import ControlColumn
from trm.phone_features import PAUSE
from trm.postures import PHONES, VOWELS
from trm.utterance import Utterance

MAX_CLOSED_RADIUS_CM = 0.2  # A narrower region counts as closed.
NASALS = ("m", "n", "ng")
BILABIALS = ("p", "b", "m")
ALVEOLARS = ("t", "d", "n")
VELARS = ("k", "g", "ng")
ORAL_PHONES = tuple(phone for phone in PHONES if phone not in (PAUSE, *NASALS))

# For each phone, the frames of each of its occurrences (tokens).
PhoneTokens = Mapping[str, Sequence[Utterance]]


class Contrast(NamedTuple):
    """Two groups of phones, and a token score that should be higher in the positive group."""

    positive_phones: Sequence[str]
    negative_phones: Sequence[str]
    score_token: Callable[[Utterance], float]


# Regions: r2 is the pharynx, r5 the palate, r6 and r7 the tongue tip, and r8 the lips.
CONTRASTS = {
    "lips": Contrast(BILABIALS, ALVEOLARS + VELARS, lambda token: -token["r8"].min()),
    "tongue_tip": Contrast(
        ALVEOLARS, BILABIALS + VELARS, lambda token: -min(token["r6"].min(), token["r7"].min())
    ),
    "velum": Contrast(NASALS, ORAL_PHONES, lambda token: token["velum"].mean()),
    "vowel_front": Contrast(
        ["iy"], ["aa", "ao"], lambda token: token["r2"].mean() - token["r5"].mean()
    ),
    "sheep_ship": Contrast(["iy"], ["ih"], lambda token: -token["r5"].mean() - token["r6"].mean()),
    "s_sh": Contrast(["s"], ["sh"], lambda token: token["r6"].mean() - token["r7"].mean()),
    "r_l": Contrast(["r"], ["l"], lambda token: token["r7"].mean() - token["r5"].mean()),
}


def compute_auc(positive_scores: Sequence[float], negative_scores: Sequence[float]) -> float | None:
    """Return the probability that a positive score exceeds a negative one; ties count half.

    Returns None if either group is empty.
    """
    if len(positive_scores) == 0 or len(negative_scores) == 0:
        return None
    u_statistic = mannwhitneyu(positive_scores, negative_scores, method="asymptotic").statistic
    return float(u_statistic) / (len(positive_scores) * len(negative_scores))


def collect_phone_tokens(labeled: Iterable[tuple[Utterance, Sequence[Interval]]]) -> PhoneTokens:
    """Cut utterances, whose control rate is the feature frame rate, at their phone intervals."""
    tokens: dict[str, list[Utterance]] = {phone: [] for phone in PHONES}
    for utterance, intervals in labeled:
        for interval in intervals:
            phone = interval.phone
            frame_indices = get_frame_indices(interval, len(utterance.controls))
            if phone and len(frame_indices) > 0:
                tokens[phone].append(Utterance(utterance.voice, utterance.controls[frame_indices]))
    return tokens


def score_articulation(tokens: PhoneTokens) -> dict[str, float | None]:
    """Return the AUC of each of CONTRASTS, then closure rates and radii.

    A metric is None if `tokens` lacks the phones that it needs.
    """

    def score_tokens(phones: Sequence[str], score: Callable[[Utterance], float]) -> list[float]:
        return [score(token) for phone in phones for token in tokens[phone]]

    def average_tokens(phones: Sequence[str], score: Callable[[Utterance], float]) -> float | None:
        scores = score_tokens(phones, score)
        return float(np.mean(scores)) if scores else None

    metrics = {}
    for name, contrast in CONTRASTS.items():
        metrics[f"auc_{name}"] = compute_auc(
            score_tokens(contrast.positive_phones, contrast.score_token),
            score_tokens(contrast.negative_phones, contrast.score_token),
        )
    metrics["lips_closed_in_pbm"] = average_tokens(BILABIALS, _has_lip_closure)
    metrics["lips_closed_in_vowels"] = average_tokens(VOWELS, _has_sustained_lip_closure)
    metrics["tract_closed_in_pauses"] = average_tokens([PAUSE], _has_sustained_tract_closure)

    nasal_velum_cm = average_tokens(NASALS, CONTRASTS["velum"].score_token)
    oral_velum_cm = average_tokens(ORAL_PHONES, CONTRASTS["velum"].score_token)
    if nasal_velum_cm is None or oral_velum_cm is None:
        metrics["velum_rise_in_nasals_cm"] = None
    else:
        metrics["velum_rise_in_nasals_cm"] = nasal_velum_cm - oral_velum_cm
    metrics["vowel_radius_cm"] = average_tokens(
        VOWELS, lambda token: token.controls[:, ControlColumn.ARTICULATED_RADII].mean()
    )
    return metrics


def _has_lip_closure(token: Utterance) -> bool:
    return bool(token["r8"].min() < MAX_CLOSED_RADIUS_CM)


def _has_sustained_lip_closure(token: Utterance) -> bool:
    return bool(np.median(token["r8"]) < MAX_CLOSED_RADIUS_CM)


def _has_sustained_tract_closure(token: Utterance) -> bool:
    narrowest_radii = token.controls[:, ControlColumn.ORAL_RADII].min(axis=1)
    return bool(np.median(narrowest_radii) < MAX_CLOSED_RADIUS_CM)
