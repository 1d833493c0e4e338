"""`tubetalk experiments`: the paper's four experiments, on corpora that the user names."""

from dataclasses import dataclass

from trm.errors import InputError
from tubetalk.commands.train import train_in_process, train_on_this_machine
from tubetalk.studies.options import ExperimentConfig


@dataclass(frozen=True, kw_only=True)
class ExperimentOptions(ExperimentConfig):
    """Repeat the paper's experiments on your corpora, and draw its figures 2 and 4.

    Example: tubetalk experiments --single lj/ --many arctic/ --adapt 1089/ --out paper
    """


def run_experiments(options: ExperimentOptions) -> None:
    from tubetalk.studies.experiments import ExperimentRunner

    if options.out.exists() and (options.out.is_file() or any(options.out.iterdir())):
        raise InputError(f"{options.out}: is not an empty directory: choose another --out")
    if not options.single and not options.many:
        raise InputError("name a corpus to train on, with --single or --many")
    if min(options.adapt_clips, default=0) < 0:
        raise InputError(f"--adapt-clips must not be negative, but has {min(options.adapt_clips)}")
    if options.adapt and options.adapt_iters < 1:
        raise InputError(f"--adapt-iters must be at least 1, not {options.adapt_iters}")
    print(ExperimentRunner(options, train_on_this_machine, train_in_process).run_all())
