"""Errors for invalid input."""


class InputError(ValueError):
    """A file or argument from the user is invalid. The message names it and gives the cause."""


class MissingExtraError(InputError):
    """An optional dependency is not installed. It stops a batch, since no file is at fault."""


class ParameterError(InputError):
    """One invalid tube parameter. `frame` counts from 0, and is None for a voice parameter."""

    def __init__(self, name: str, frame: int | None, problem: str) -> None:
        super().__init__(name, frame, problem)  # pickling rebuilds the error from these arguments
        self.name = name
        self.frame = frame
        self.problem = problem

    def __str__(self) -> str:
        location = "" if self.frame is None else f"frame {self.frame}: "
        return f"{location}{self.name} {self.problem}"


def describe_exception(error: Exception) -> str:
    """Return the cause of an exception other than InputError, to follow a file's name."""
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return f"{type(error).__name__}: {error}"


def summarize_exception(error: BaseException) -> str:
    """Return the first line of the message, or the type's name if the message is empty."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def describe_file_error(path: object, error: Exception) -> str:
    """Return the message for a file that could not be processed."""
    return str(error) if isinstance(error, InputError) else f"{path}: {describe_exception(error)}"
