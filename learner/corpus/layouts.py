"""Moved to `learner.alignment.layouts`. To be deleted when nothing imports it."""

from learner.alignment.layouts import *  # noqa: F403
