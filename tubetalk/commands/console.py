"""Printing log records and errors without corrupting progress bars."""

import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from tqdm import tqdm

from tubetalk.commands.flags import replace_parameter_names

PACKAGE_LOGGER_NAMES = ("trm", "learner", "actors", "tubetalk")


def format_error(message: str) -> str:
    """Prefix each line of `message` with `error: `."""
    return "\n".join(f"error: {line}" for line in message.splitlines())


def print_line(text: str) -> None:
    """Print above any progress bar, and flush so that a pipe sees the line at once."""
    with tqdm.external_write_mode():
        print(text, flush=True)


class ConsoleHandler(logging.Handler):
    """Prints errors to stderr and other records to stdout, with parameter names as flags."""

    def __init__(self, parameter_flags: Mapping[str, str]) -> None:
        super().__init__()
        self.parameter_flags = parameter_flags

    def emit(self, record: logging.LogRecord) -> None:
        message = replace_parameter_names(self.format(record), self.parameter_flags)
        if record.levelno >= logging.ERROR:
            tqdm.write(format_error(message), sys.stderr)
        else:
            print_line(message)


@contextmanager
def log_to_console(parameter_flags: Mapping[str, str]) -> Iterator[None]:
    """Print the records of this project's loggers, from level INFO, inside the context."""
    handler = ConsoleHandler(parameter_flags)
    loggers = [logging.getLogger(name) for name in PACKAGE_LOGGER_NAMES]
    previous_levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        for logger, level in zip(loggers, previous_levels):
            logger.removeHandler(handler)
            logger.setLevel(level)
