"""Failures of a training run that invalid input does not explain."""


class TrainingError(RuntimeError):
    """Training cannot continue, for example because it diverged."""


class WorkerError(TrainingError):
    """A worker could not be started, or failed more often than the retry limit."""
