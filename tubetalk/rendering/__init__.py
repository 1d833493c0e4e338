"""Making audio from a result: its imitation, and its recording with its edits applied."""
