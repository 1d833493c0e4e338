import pytest
import torch

from learner.optim.muon import Muon
from learner.training.device_check import check_cuda, check_training_step, select_device
from learner.training.trainer import Trainer
from trm.errors import InputError


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no usable GPU")
def test_unusable_gpu_error_names_the_install_command():
    with pytest.raises(InputError, match="pip install .*cu126"):
        check_cuda()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no usable GPU")
def test_selected_gpu_is_checked_and_an_uninitialized_one_is_reported(monkeypatch, caplog):
    assert select_device().type == "cpu"
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert select_device().type == "cpu"
    assert "cu126" in caplog.text
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pytest.raises(InputError, match="cuda:0 .*cu126.*CUDA_VISIBLE_DEVICES="):
        select_device()


def test_check_restores_the_state_of_the_given_method(monkeypatch):
    def fail_restoring(trainer, training_state):
        raise RuntimeError(f"{trainer.method.config.method.name} at step {training_state['step']}")

    monkeypatch.setattr(Trainer, "load_state_dict", fail_restoring)
    with pytest.raises(InputError, match="emjem at step 1"):
        check_training_step("cpu", "emjem")


def test_check_updates_weights_and_preserves_the_random_state(monkeypatch):
    weight_changes = []
    original_step = Muon.step

    def record_step(optimizer):
        weight = optimizer.param_groups[0]["params"][0]
        previous_weight = weight.detach().clone()
        original_step(optimizer)
        weight_changes.append((weight.detach() - previous_weight).abs().max().item())

    monkeypatch.setattr(Muon, "step", record_step)
    random_state = torch.get_rng_state()
    check_training_step("cpu")
    assert len(weight_changes) == 4
    assert weight_changes[-1] > 0
    assert torch.equal(torch.get_rng_state(), random_state)


def test_failure_in_the_backward_pass_after_babble_pretraining_is_reported(monkeypatch):
    errors = iter([None, RuntimeError("Failed to find C compiler.\nSet CC.")])
    original_backward = torch.Tensor.backward

    def fail_second_backward(loss):
        if error := next(errors):
            raise error
        original_backward(loss)

    monkeypatch.setattr(torch.Tensor, "backward", fail_second_backward)
    with pytest.raises(InputError, match=r"device cpu \(Failed to find C compiler\.\)"):
        check_training_step("cpu")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_gpu_trains_and_multiplies_outer_products_without_triton(monkeypatch):
    def fail_kernel(*arguments):
        raise AssertionError("bmm was dispatched to Triton")

    kernel_name = "torch._native.ops.bmm_outer_product.triton_kernels.bmm_outer_product"
    monkeypatch.setattr(kernel_name, fail_kernel)
    check_cuda()
    column = torch.ones(4, 96, 1, device="cuda")
    assert torch.bmm(column, column.mT).sum().item() == 4 * 96 * 96
