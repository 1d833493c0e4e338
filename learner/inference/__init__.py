"""Inference from model files. Imports no training method, optimizer or Ray."""
