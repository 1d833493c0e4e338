"""Decoding, resampling and encoding audio."""
