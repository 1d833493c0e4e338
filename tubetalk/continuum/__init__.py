"""Continua: stimuli whose movements step from one token to another."""
