"""Applying the edits of a result to its recording."""
