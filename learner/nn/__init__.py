"""Torch modules. Losses belong to `learner.methods`."""
