"""Forced alignment of transcripts."""
