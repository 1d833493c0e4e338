"""Printing log records and errors, with flags for parameter names, above any progress bar.

Library code names a parameter in backticks, as in "pass `overwrite` to replace it". A user of
the command line reads "pass --overwrite to replace it".
"""

import dataclasses
import logging
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from tqdm import tqdm

PACKAGE_LOGGER_NAMES = ("trm", "learner", "actors", "tubetalk")
# Library parameters whose option has another name.
PARAMETER_OPTIONS = {
    "output_directory": "out",
    "model_path": "model",
    "test_paths": "test",
    "world_size": "ranks",
    "synthesis_worker_count": "synth_actors",
}
PARAMETER_PATTERN = re.compile(r"`(\w+)`")


def format_flag(option_name: str) -> str:
    """Return the flag of an options field: `--at-once` for `at_once`."""
    return "--" + option_name.replace("_", "-")


def get_parameter_flags(options_type: type) -> dict[str, str]:
    """Return the flag of each parameter that the command of `options_type` can set."""
    flags = {field.name: format_flag(field.name) for field in dataclasses.fields(options_type)}
    for parameter_name, option_name in PARAMETER_OPTIONS.items():
        if option_name in flags:
            flags[parameter_name] = flags[option_name]
    return flags


def replace_parameter_names(message: str, parameter_flags: Mapping[str, str]) -> str:
    """Replace each backticked name in `message` that has a flag. Other text is unchanged."""
    return PARAMETER_PATTERN.sub(lambda match: parameter_flags.get(match[1], match[0]), message)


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
