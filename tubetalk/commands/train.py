"""`tubetalk train`: on this machine, or on a cluster that `ray up` started."""

import dataclasses
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from learner.config import TrainingConfig
from learner.storage.atomic import make_unique_path
from trm.errors import InputError
from tubetalk.commands.train_options import TrainOptions

if TYPE_CHECKING:
    from learner.training.checkpoints import TrainingRun
    from learner.training.workers import WorkerGroupFactory

# A run's `seconds` metric counts from here, so that it includes the time to import torch.
PROCESS_START_TIME = time.monotonic()
CHECKOUT_DIRECTORY = Path(__file__).resolve().parents[2]
DEFAULT_RUNS_DIRECTORY = Path("runs")


def run_train(options: TrainOptions) -> None:
    options.to_config()  # Report an invalid value before contacting a cluster.
    run_directory = options.out or make_unique_path(DEFAULT_RUNS_DIRECTORY)
    options = dataclasses.replace(options, out=run_directory)
    cluster_config = _select_cluster(options)
    try:
        if cluster_config:
            from actors.jobs import submit_job

            driver_arguments = dataclasses.replace(options, cluster=None).to_arguments()
            sys.exit(submit_job(cluster_config, driver_arguments))
        run = train_on_this_machine(_apply_default_data(options).to_config(), PROCESS_START_TIME)
    except KeyboardInterrupt:
        can_resume = cluster_config is not None or run_directory.is_dir()
        command = _format_command(dataclasses.replace(options, resume=can_resume))
        print(f"\nStopped. To go on:\n  {command}")
        raise
    print_next_command(run, run.directory)


def print_next_command(run: "TrainingRun", model_path: Path) -> None:
    """Print the command that shows one validation clip with the model at `model_path`."""
    if not run.dataset.has_audio:
        print(f"Next, in Python:\n  tubetalk.load_process_model({str(model_path)!r}).invert(...)")
        return
    clip = run.dataset.validation_clips[0]
    arguments = ["tubetalk", "show", str(clip.path), "--model", str(model_path)]
    if clip.channel is not None:
        arguments += ["--channel", str(clip.channel)]
    print(f"Next, see and hear the model imitate a recording:\n  {_join_arguments(arguments)}")


def train_on_this_machine(config: TrainingConfig, start_time: float | None = None) -> "TrainingRun":
    """Train on Ray or, if `config.runtime.without_ray`, on one rank with a process pool."""
    if config.runtime.without_ray:
        from learner.training.workers import open_local_workers

        return _train_with_callbacks(config, open_local_workers, start_time)
    from actors.factory import open_ray_workers

    return _train_with_callbacks(config, open_ray_workers, start_time)


def train_in_process(config: TrainingConfig) -> "TrainingRun":
    """Train on one CPU rank, and synthesize in the same process."""
    from learner.training.workers import open_inline_workers

    return _train_with_callbacks(config, open_inline_workers, start_time=None)


def _train_with_callbacks(
    config: TrainingConfig, open_workers: "WorkerGroupFactory", start_time: float | None
) -> "TrainingRun":
    from learner.training.run import run_training
    from tubetalk.commands.callbacks import build_callbacks

    return run_training(config, open_workers, build_callbacks(config), start_time)


def _apply_default_data(options: TrainOptions) -> TrainOptions:
    if options.data:
        return options
    if default_data := os.environ.get("TUBETALK_DATA"):
        print(f"No --data: training on {default_data}.")
        return dataclasses.replace(options, data=(Path(default_data),))
    print("No --data: training on a practice corpus of babble synthesized by the tube.")
    return options


def _select_cluster(options: TrainOptions) -> Path | None:
    """Return the config of the cluster to submit to, or None to train on this machine."""
    if options.local or options.without_ray:
        if options.cluster:
            raise InputError("--local and --cluster contradict each other")
        return None

    from actors import jobs
    from actors.session import find_cluster_address

    if options.cluster:
        jobs.read_cluster_config(options.cluster)
        if not jobs.is_cluster_up(options.cluster):
            raise InputError(f"{options.cluster}: this cluster is down: start it with ray up")
        return options.cluster
    if find_cluster_address():  # This machine is a node of a running cluster.
        return None
    return jobs.find_active_cluster_config([Path(), CHECKOUT_DIRECTORY])


def _format_command(options: TrainOptions) -> str:
    """Return a shell command for `options`, with the entry point that the user invoked."""
    is_driver_script = Path(sys.argv[0]).name == "driver.py"
    program = ["python", sys.argv[0]] if is_driver_script else ["tubetalk", "train"]
    return _join_arguments(program + options.to_arguments())


def _join_arguments(arguments: list[str]) -> str:
    return subprocess.list2cmdline(arguments) if os.name == "nt" else shlex.join(arguments)
