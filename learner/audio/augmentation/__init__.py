"""Augmented copies of recordings."""
