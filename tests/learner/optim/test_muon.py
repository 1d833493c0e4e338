import torch

from learner.optim.muon import Muon


def compute_updates(gradients):
    matrices = [torch.zeros_like(gradient) for gradient in gradients]
    for matrix, gradient in zip(matrices, gradients):
        matrix.grad = gradient
    Muon(matrices, lr=1, weight_decay=0).step()
    return matrices


def test_stacked_updates_equal_separate_ones_and_have_singular_values_near_one():
    torch.manual_seed(0)
    shapes = [(4, 25), (25, 4), (4, 25)]
    gradients = [torch.randn(shape) * 10**exponent for exponent, shape in enumerate(shapes)]
    for gradient, update in zip(gradients, compute_updates(gradients)):
        torch.testing.assert_close(update, compute_updates([gradient])[0], atol=0.03, rtol=0)
        assert (update * gradient).sum() < 0
        assert (torch.linalg.svdvals(update) - 1).abs().max() < 0.35


def test_a_skipped_step_changes_neither_weights_nor_momentum():
    torch.manual_seed(0)
    matrix = torch.randn(6, 4)
    optimizer = Muon([matrix], lr=0.1, weight_decay=0.1)
    matrix.grad = torch.randn(6, 4)
    optimizer.step()
    momentum = optimizer.state[matrix]["momentum"]
    expected = [matrix.clone(), momentum.clone()]

    matrix.grad[0, :2] = torch.tensor([torch.inf, torch.nan])
    optimizer.found_inf = torch.ones(())
    optimizer.step()
    torch.testing.assert_close([matrix, momentum], expected, rtol=0, atol=0)
