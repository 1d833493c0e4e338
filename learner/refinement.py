"""Searching further for one clip, by gradient steps that the real tube keeps honest."""

import numpy as np
import torch
from torch import Tensor

from learner.imitator import Imitate, as_pairs, weighted
from learner.networks import Guess
from learner.pairs import Pair, speak, to_pairs, to_table
from learner.priors import jerk, miss
from learner.speech.corpus import Take
from learner.speech.measures import sentence_snr

STEPS, LEARNING_RATE = 32, 0.07
STEPS_PER_HEARING = 4
FAITH = 20.0  # the weight that keeps the mouth near the network's, which is the human one
UNHEARD_CHANCE = 0.3  # once the tube's noise has been heard, only this much of it is still chance
FRAMES_AT_ONCE = 1600


def refine(model: Imitate, take: Take, first: Pair) -> Pair:
    """A trajectory in the same voice that the real tube scores higher than `first`, or `first`."""
    guess = model.guess(take)
    anchor = model.inverse.embody(guess).mouth
    guess = guess._replace(frames=guess.frames.clone().requires_grad_())
    optimiser = torch.optim.Adam([guess.frames], LEARNING_RATE, (0.8, 0.95), 1e-12)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.1, STEPS)
    targets = model.tensor(take.target[None])
    pieces = np.array_split(np.arange(len(take)), -(-len(take) // FRAMES_AT_ONCE))
    spans = [slice(piece[0], piece[-1] + 1) for piece in pieces]
    for step in range(STEPS):
        if step % STEPS_PER_HEARING == 0:
            corrections = _forward_errors(model, guess, spans)
        optimiser.zero_grad()
        for span, correction in zip(spans, corrections, strict=True):
            speech = model.inverse.embody(guess.during(span))
            sound = weighted(model.sound_losses(model.expect(speech), targets[:, span], correction))
            sound["chance"] = UNHEARD_CHANCE * sound["chance"]
            human = FAITH * miss(speech.mouth, anchor[:, span]) + jerk(speech.mouth)
            sum(sound.values(), human).backward()
        optimiser.step()
        schedule.step()
    (found,) = as_pairs(model.inverse.embody(guess))
    spoken = to_pairs(speak(to_table([first, found._replace(gain=0, rms=first.rms)])))
    return max(spoken, key=lambda pair: sentence_snr(take.at_own_level(), pair.mel))


@torch.no_grad()
def _forward_errors(model: Imitate, guess: Guess, spans: list[slice]) -> list[Tensor]:
    """What the tube says minus what the forward model expects: a search would exploit it."""
    (spoken,) = to_pairs(speak(to_table(as_pairs(model.inverse.embody(guess)))))
    return [
        model.tensor(spoken.mel[None, span])
        - model.forward_model(*model.inverse.embody(guess.during(span))[:3])[0]
        for span in spans
    ]
