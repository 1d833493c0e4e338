"""The `tubetalk` command: argument parsing, logging set-up and exit codes."""

import io
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tyro

from learner.parallel.lifetime import configure_process
from learner.training.errors import TrainingError, WorkerError
from trm.errors import InputError, describe_exception
from tubetalk.commands import (
    adapt,
    align,
    calibrate,
    compare,
    continuum,
    distill,
    download,
    evaluate,
    experiments,
    invert,
    live,
    measure,
    plot,
    show,
    study,
    synth,
    train,
)
from tubetalk.commands.console import (
    format_error,
    get_parameter_flags,
    log_to_console,
    replace_parameter_names,
)

DESCRIPTION = (
    "tubetalk turns recordings into the movements of a vocal tract that says the same thing."
)
EXIT_INTERRUPTED = 130  # 128 + SIGINT
EXIT_BROKEN_PIPE = 141  # 128 + SIGPIPE


class Command(NamedTuple):
    """A dataclass whose fields and docstrings define the options, and the function to run."""

    options_type: type
    run: Callable[[Any], None]


COMMANDS = {
    "invert": Command(invert.InvertOptions, invert.run_invert),
    "show": Command(show.ShowOptions, show.run_show),
    "live": Command(live.LiveOptions, live.run_live),
    "compare": Command(compare.CompareOptions, compare.run_compare),
    "synth": Command(synth.SynthOptions, synth.run_synth),
    "continuum": Command(continuum.ContinuumOptions, continuum.run_continuum),
    "align": Command(align.AlignOptions, align.run_align),
    "measure": Command(measure.MeasureOptions, measure.run_measure),
    "plot": Command(plot.PlotOptions, plot.run_plot),
    "evaluate": Command(evaluate.EvaluateOptions, evaluate.run_evaluate),
    "adapt": Command(adapt.AdaptOptions, adapt.run_adapt),
    "calibrate": Command(calibrate.CalibrateOptions, calibrate.run_calibrate),
    "distill": Command(distill.DistillOptions, distill.run_distill),
    "train": Command(train.TrainOptions, train.run_train),
    "experiments": Command(experiments.ExperimentOptions, experiments.run_experiments),
    "study": Command(study.StudyOptions, study.run_study),
    "download": Command(download.DownloadOptions, download.run_download),
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command that `arguments` (by default `sys.argv[1:]`) selects."""
    configure_process()
    _configure_terminal()
    try:
        _run_command(parse_arguments(arguments))
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader closed the pipe, as `head` does. Keep the flush at exit from failing too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(EXIT_BROKEN_PIPE)
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)


def parse_arguments(arguments: Sequence[str] | None) -> Any:
    """Return the options dataclass of the selected command."""
    return tyro.extras.subcommand_cli_from_dict(
        {name: command.options_type for name, command in COMMANDS.items()},
        prog="tubetalk",
        description=DESCRIPTION,
        args=arguments,
        config=(tyro.conf.HelptextFromCommentsOff,),
    )


def _run_command(options: Any) -> None:
    """Run the command of `options`. An expected error exits with its message and status 1."""
    run = dict(COMMANDS.values())[type(options)]
    parameter_flags = get_parameter_flags(type(options))
    try:
        with log_to_console(parameter_flags):
            run(options)
    except (InputError, TrainingError, WorkerError) as error:
        sys.exit(format_error(replace_parameter_names(str(error), parameter_flags)))
    except BrokenPipeError:
        raise
    except (MemoryError, OSError) as error:
        location = f"{error.filename}: " if isinstance(error, OSError) and error.filename else ""
        sys.exit(format_error(location + describe_exception(error)))


def _configure_terminal() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Windows code pages lack IPA symbols.
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signal.default_int_handler)
