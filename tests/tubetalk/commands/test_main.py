"""Parsing, messages and exit codes."""

import dataclasses
import logging

import pytest

from learner.training.errors import WorkerError
from tests.helpers.cli import run_cli
from tubetalk.commands import main
from tubetalk.commands.console import get_parameter_flags, replace_parameter_names
from tubetalk.commands.invert import InvertOptions
from tubetalk.commands.synth import SynthOptions

RELEASED_OPTIONS = {
    "invert": "audio out model formats tier refine one_voice channel resume overwrite",
    "show": "audio out time model refine channel overwrite",
    "synth": "files out overwrite",
    "evaluate": "audio out model wer refine room channel overwrite",
    "adapt": "audio out model iters channel overwrite",
    "train": "iters data valid out method resume start_from channel seed batch at_once"
    " learning_rate gamma replay_megabytes corpus_megabytes steps width depth variants guide"
    " samples sigma loss_weight lesser_loss epochs ranks synth_actors cluster local without_ray"
    " wandb",
    "experiments": "out single many unseen adapt method preset iters adapt_iters adapt_clips"
    " steps seed",
    "study": "name data out test speaker model seeds steps channel overwrite",
    "download": "corpora out",
}


def run_as_synth_command(monkeypatch, run):
    monkeypatch.setitem(main.COMMANDS, "synth", main.Command(SynthOptions, run))
    run_cli("synth", "a.trm", "--out", "out")


@pytest.mark.parametrize("command_name", RELEASED_OPTIONS)
def test_released_options_remain(command_name):
    fields = dataclasses.fields(main.COMMANDS[command_name].options_type)
    assert {field.name for field in fields} >= set(RELEASED_OPTIONS[command_name].split())


def test_missing_paths_are_a_usage_error(capsys):
    with pytest.raises(SystemExit) as exit_info:
        run_cli("invert", "--out", "out")
    assert exit_info.value.code == 2
    assert "at least one file" in capsys.readouterr().err


def test_only_parameters_of_the_command_become_flags():
    message = "`one_voice`, `output_directory`, `gamma` and channel"
    expected = "--one-voice, --out, `gamma` and channel"
    assert replace_parameter_names(message, get_parameter_flags(InvertOptions)) == expected


def test_log_records_are_printed_once_with_flags(monkeypatch, capsys):
    def log_records(options):
        logger = logging.getLogger("learner.example")
        logger.debug("hidden")
        logger.info("writing to `out`")
        logger.error("a.trm: pass `overwrite`")

    for _ in range(2):
        run_as_synth_command(monkeypatch, log_records)
        assert capsys.readouterr() == ("writing to --out\n", "error: a.trm: pass --overwrite\n")


@pytest.mark.parametrize(
    ("exception", "exit_code"),
    [(WorkerError("first\nsecond"), "error: first\nerror: second"), (KeyboardInterrupt(), 130)],
)
def test_expected_exceptions_exit_without_a_traceback(monkeypatch, exception, exit_code):
    def raise_exception(options):
        raise exception

    with pytest.raises(SystemExit) as exit_info:
        run_as_synth_command(monkeypatch, raise_exception)
    assert exit_info.value.code == exit_code


def test_download_defaults_to_all_corpora(monkeypatch, tmp_path):
    calls = []
    monkeypatch.setattr(
        "learner.corpus.downloads.download_corpora", lambda *arguments: calls.append(arguments)
    )
    run_cli("download", "--out", tmp_path)
    run_cli("download", "arctic", "--out", tmp_path)
    assert calls == [(["ljspeech", "arctic", "libritts"], tmp_path), (("arctic",), tmp_path)]
