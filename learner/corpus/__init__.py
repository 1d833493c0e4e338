"""Corpora on disk: their layouts, labels, EMA, cached features and splits."""
