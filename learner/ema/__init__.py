"""Electromagnetic articulography (EMA): file formats and sensor channels."""
