"""Scoring a model on recordings: SNR, STOI, word error rate and articulation."""
