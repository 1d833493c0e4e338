"""Turning an edited table or measured EMA, with its recording, into a result."""
