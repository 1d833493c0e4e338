import torch

from tests.helpers.studies import make_linear_cepstra, parametrize_shuffling
from tubetalk.studies.denoise import DenoisingData, Regularization, compare_conditions


@parametrize_shuffling
def test_supervision_helps_only_if_movements_explain_the_cepstra(is_shuffled):
    """The movements' effect is too weak for a plain VAE to pay its KL cost."""
    clean, movements = make_linear_cepstra(9000, is_shuffled)
    noisy = clean + 0.4 * torch.randn(1, *clean.shape, generator=torch.Generator().manual_seed(1))
    train = DenoisingData(noisy[:, :8000], clean[:8000], {"articulation": movements[:8000]})
    test = DenoisingData(noisy[:, 8000:], clean[8000:], {"articulation": movements[8000:]})
    conditions = {
        "plain": Regularization("articulation", 0),
        "supervised": Regularization("articulation", 10),
    }
    metrics, _ = compare_conditions(train, test, 2, 200, conditions)
    supervised = metrics["models"]["supervised"]
    if is_shuffled:
        assert supervised["latent_fit"]["mean"] < 0.05
        assert supervised["gain"]["mean"] < 0.05
    else:
        assert supervised["latent_fit"]["mean"] > 0.7
        assert supervised["gain"]["mean"] > 0.2
