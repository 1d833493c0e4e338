"""Running `driver.py` as a subprocess, and waiting on its state. Every wait has a timeout."""

import contextlib
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

PROJECT_ROOT = Path(__file__).resolve().parents[2]
SMALL_MODEL_OPTIONS = "--width 64 --depth 3 --steps 24 --batch 8".split()
TINY_MODEL_OPTIONS = "--width 32 --depth 2 --steps 16 --batch 4".split()
DEFAULT_TIMEOUT_SECONDS = 240
SHUTDOWN_TIMEOUT_SECONDS = 90
POLL_INTERVAL_SECONDS = 0.2
ACTOR_TITLE = re.compile(r"ray::(?P<name>(learner|synth|replay)-\d+): ")


def wait_until(condition, timeout_seconds=DEFAULT_TIMEOUT_SECONDS):
    """Poll `condition` until it returns a truthy value, and return that value."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition.__qualname__} is still false after {timeout_seconds} s")
        time.sleep(POLL_INTERVAL_SECONDS)
    return value


def read_metrics(run_directory):
    """Return the rows of metrics.jsonl, or no rows if the run has not written it yet."""
    path = run_directory / "metrics.jsonl"
    if not path.exists():
        return []
    return [json.loads(line) for line in path.read_text().splitlines()]


def find_surviving_processes(processes):
    """Wait for `processes` to exit, and return the command lines of those that do not."""

    def find_running_commands():
        commands = []
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    commands.append(process.cmdline())
        return commands

    with contextlib.suppress(TimeoutError):
        wait_until(lambda: not find_running_commands(), SHUTDOWN_TIMEOUT_SECONDS)
    return find_running_commands()


class MonitoredProcess:
    """A subprocess whose output goes to a file, so that no pipe can block it or the test."""

    def __init__(self, process, log_path):
        self.process = process
        self.pid = process.pid
        self._log_path = log_path

    def read_output(self):
        """Return stdout and stderr so far."""
        return self._log_path.read_text(errors="replace")

    def is_running(self):
        return self.process.poll() is None

    def wait_for_exit(self, timeout_seconds=DEFAULT_TIMEOUT_SECONDS):
        """Return the exit status."""
        return self.process.wait(timeout_seconds)

    def wait_until(self, condition, timeout_seconds=DEFAULT_TIMEOUT_SECONDS):
        """Like `wait_until`, but fail at once if the process exits with `condition` false."""

        def check_condition():
            was_running = self.is_running()
            value = condition()
            assert value or was_running, f"exited with status {self.process.returncode}"
            return value

        return wait_until(check_condition, timeout_seconds)

    def wait_for_iteration(self, run_directory, iteration):
        """Wait until `iteration` is in metrics.jsonl."""
        self.wait_until(lambda: len(read_metrics(run_directory)) > iteration)

    def list_descendants(self):
        return psutil.Process(self.pid).children(recursive=True)

    def find_actors(self):
        """Return actor processes by name. May omit some: Ray resets the title on every call."""
        actors = {}
        for process in self.list_descendants():
            with contextlib.suppress(psutil.Error):
                if match := ACTOR_TITLE.match(" ".join(process.cmdline())):
                    actors[match["name"]] = process
        return actors

    def find_actor(self, name_prefix):
        """Return the process of an actor whose name starts with `name_prefix`, or None."""
        for name, process in self.find_actors().items():
            if name.startswith(name_prefix):
                return process
        return None

    def wait_for_actor(self, name_prefix):
        return self.wait_until(lambda: self.find_actor(name_prefix))


@contextlib.contextmanager
def start_process(*command, **popen_options):
    """Yield a MonitoredProcess. On exit, stop it and print its output for pytest's report."""
    with tempfile.TemporaryDirectory() as log_directory:
        log_path = Path(log_directory, "output.log")
        with log_path.open("wb") as log_file:
            process = subprocess.Popen(
                [str(argument) for argument in command],
                stdout=log_file,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                **popen_options,
            )
        try:
            yield MonitoredProcess(process, log_path)
        finally:
            process.terminate()
            try:
                process.wait(SHUTDOWN_TIMEOUT_SECONDS)
            finally:
                process.kill()
                print(log_path.read_text(errors="replace"), flush=True)


def start_driver(*arguments, program=(PROJECT_ROOT / "driver.py",), command_prefix=()):
    """Start `driver.py`, or the Python arguments in `program`, as `start_process` does."""
    return start_process(*command_prefix, sys.executable, *program, *arguments)


def run_driver(*arguments, timeout_seconds=DEFAULT_TIMEOUT_SECONDS, **options):
    """Run the driver to completion, and return its exit status and output."""
    with start_driver(*arguments, **options) as driver:
        return driver.wait_for_exit(timeout_seconds), driver.read_output()
