"""Pronunciation feedback: how each phone of a learner differs from a reference recording."""
