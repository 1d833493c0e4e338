"""The output of `compare`. The scores are tested in tests/tubetalk/feedback."""

import json

from tests.helpers.cli import run_cli


def test_warning_stays_out_of_the_json(input_directory, capsys):
    truncated_path = input_directory / "truncated.wav"
    truncated_path.write_bytes((input_directory / "00.wav").read_bytes()[:-4000])
    run_cli("compare", input_directory / "00.wav", truncated_path, "--json")
    output = capsys.readouterr()
    assert "status" in json.loads(output.out)
    assert "truncated.wav" in output.err
