"""The losses of the `emjem` method."""

from torch.nn import functional

from learner.config import (
    EmJEmConfig,
)
from learner.methods.base import Losses, Objective
from learner.methods.emjem.batch import EmJEmBatch
from learner.model_config import EmJEmModelConfig
from learner.nn.emjem import EmJEmNetwork


class EmJEmObjective(Objective):
    """The mean squared errors of the controls and of the utterance parameters."""

    inverse: EmJEmNetwork

    def __init__(self, model_config: EmJEmModelConfig, config: EmJEmConfig) -> None:
        super().__init__()
        self.inverse = EmJEmNetwork(model_config)
        self.loss_weights = {"control": 1.0, "utterance": 1.0}
        self.loss_weights[config.lesser_loss] = config.loss_weight

    def forward(self, batch: EmJEmBatch) -> Losses:
        controls, utterance = self.inverse(batch.observations.float(), batch.frame_counts)
        # The last output, a reference pitch that the tube ignores, has no target.
        voice_errors = (utterance[:, :-1] - batch.target_voices).square()
        losses = {
            "control": functional.mse_loss(controls, batch.target_controls),
            # A process may have no constants.
            "utterance": voice_errors.sum() / max(voice_errors.numel(), 1),
        }
        return {name: self.loss_weights[name] * loss for name, loss in losses.items()}
