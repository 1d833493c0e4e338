"""Tract length from how far a clip's formants lie above those usual for its phones."""

import torch
from torch import Tensor, nn

from trm.postures import MANNERS, PHONES

FORMANT_WEIGHTS = (0.2, 0.35, 0.45)  # higher formants depend less on articulation
MAX_LOG_DEVIATION = 0.45  # beyond this a frame is a tracking error or another phone
PRIOR_FRAME_COUNT = 2  # the weight of the length that is typical of the clip's pitch
MIN_VOCALIC_PROBABILITY = 0.7


def mask_formants(formants_hz: Tensor, phone_probabilities: Tensor) -> Tensor:
    """Keep (frames, 3) formants only in vowels and glides, where they are the oral tract's."""
    is_vocalic = torch.from_numpy((MANNERS == "vowel") | (MANNERS == "glide")).float()
    is_reliable = phone_probabilities @ is_vocalic > MIN_VOCALIC_PROBABILITY
    return formants_hz.where((is_reliable & formants_hz.isfinite().all(1))[:, None], torch.nan)


class TractLengthLabeler(nn.Module):
    """Holds each phone's mean of log(formant * length), which is independent of tract length."""

    log_products: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("log_products", torch.zeros(len(PHONES), len(FORMANT_WEIGHTS)))

    def fit(self, formants_hz: Tensor, phone_probabilities: Tensor, lengths_cm: Tensor) -> None:
        """Average over frames. `lengths_cm` (frames,) only needs to be right on average."""
        is_measured = formants_hz[:, 0].isfinite()
        log_products = (formants_hz * lengths_cm[:, None])[is_measured].log()
        weights = phone_probabilities[is_measured]
        # One frame of the overall mean defines phones that do not occur.
        totals = weights.T @ log_products + log_products.mean(0)
        self.log_products.copy_(totals / (weights.sum(0)[:, None] + 1))

    def forward(self, formants_hz: Tensor, phone_probabilities: Tensor, prior_cm: float) -> float:
        """Return the length in cm for one clip's masked (frames, 3) formants."""
        is_measured = formants_hz[:, 0].isfinite()
        expected = phone_probabilities[is_measured] @ self.log_products.cpu()
        deviations = expected - (formants_hz[is_measured] * prior_cm).log()
        deviations = deviations.clamp(-MAX_LOG_DEVIATION, MAX_LOG_DEVIATION)
        total = (deviations @ torch.tensor(FORMANT_WEIGHTS)).sum()
        return prior_cm * float((total / (len(deviations) + PRIOR_FRAME_COUNT)).exp())
