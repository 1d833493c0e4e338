import torch

from learner.optim.updates import use_trained_weights


def test_steps_continue_from_the_trained_weights_and_leave_their_average():
    weight = torch.zeros((), requires_grad=True)
    optimizer = torch.optim.Adam([weight], lr=1)  # a constant gradient gives steps of 1
    weight.grad = -torch.ones(())
    averages = []
    for _ in range(3):
        with use_trained_weights([optimizer], update_fraction=0.5):
            optimizer.step()
        averages.append(weight.detach().clone())
        restored = torch.optim.Adam([weight], lr=1)
        restored.load_state_dict(optimizer.state_dict())
        optimizer = restored
    torch.testing.assert_close(torch.stack(averages), torch.tensor([0.5, 1.25, 2.125]))
