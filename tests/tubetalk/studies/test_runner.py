"""Whole studies, run through the `study` command."""

import shutil

import numpy as np
import pytest
import soundfile

from tests.helpers.studies import run_study_command
from tests.helpers.synthetic_ema import make_synthetic_ema, write_ema_table

EXPECTED_AUDIO_FILES = {
    "denoise": {"clean.wav", "noisy.wav", "plain.wav", "articulatory.wav"},
    "agent": {"heard.wav", "repeated.wav"},
    "units": set(),
}
FULL_STUDY_TIMEOUT_SECONDS = 1800


def write_intervocalic_labels(directory):
    rows = ["clip\tstart\tend\tphone"]
    for path in sorted(directory.glob("*.wav")):
        for index, phone in enumerate("aa p aa t aa m aa p aa t aa".split()):
            rows.append(f"{path.stem}\t{index / 8}\t{(index + 1) / 8}\t{phone}")
    (directory / "phones.tsv").write_text("\n".join(rows))


@pytest.mark.parametrize("name", EXPECTED_AUDIO_FILES)
@pytest.mark.parametrize("source", ["inferred", "EMA"])
def test_study_reports_its_articulation_source(clips_directory, tmp_path, name, source):
    data_directory = shutil.copytree(clips_directory, tmp_path / "data")
    write_intervocalic_labels(data_directory)
    if source == "EMA":
        _, positions = make_synthetic_ema(170)
        positions[:20, 2] = np.nan
        for path in data_directory.glob("*.wav"):
            write_ema_table(path.with_suffix(".csv"), positions)

    output_directory = tmp_path / "out"
    arguments = (name, data_directory, "--steps", 3)
    metrics = run_study_command(*arguments, output_directory=output_directory)
    assert source in metrics["articulation"]
    assert metrics["sentences"] == [10, 2]
    audio_paths = list(output_directory.glob("*.wav"))
    assert {path.name for path in audio_paths} == EXPECTED_AUDIO_FILES[name]
    clip_seconds = soundfile.info(data_directory / "00.wav").duration
    for path in audio_paths:
        assert soundfile.info(path).duration == pytest.approx(clip_seconds, abs=0.05)
    with pytest.raises(SystemExit, match="--overwrite"):
        run_study_command(*arguments, output_directory=output_directory)


@pytest.mark.slow
@pytest.mark.timeout(FULL_STUDY_TIMEOUT_SECONDS)
class TestFullStudies:
    """Each study at its default size, on real speech."""

    @pytest.fixture(autouse=True)
    def change_to_speech_directory(self, reference_data_directory, monkeypatch):
        monkeypatch.chdir(reference_data_directory / "speech")

    def test_pca(self, tmp_path):
        arguments = "pca ema-samples/hprc ema-samples/mocha".split()
        metrics = run_study_command(*arguments, output_directory=tmp_path)
        assert set(metrics["speakers"]) == {"F01", "M01", "fsew0"}
        for row in metrics["speakers"].values():
            assert row["held_out_total"]["mean"] > 0.85
            assert row["shuffled_total"]["mean"] < 0.75

    def test_denoise(self, tmp_path):
        arguments = "denoise arctic/train/slt --test arctic/test/slt".split()
        metrics = run_study_command(*arguments, output_directory=tmp_path)
        models = metrics["models"]
        assert models["plain"]["error"]["mean"] < 0.5 * np.mean(metrics["noisy_error"])
        articulation_gain = models["articulation, α = 10"]["gain"]["mean"]
        assert 0 < articulation_gain < models["control, α = 10"]["gain"]["mean"]

    def test_agent(self, tmp_path):
        arguments = (
            "agent arctic/train/slt librispeech/train --test arctic/test/slt librispeech/test"
        ).split()
        metrics = run_study_command(*arguments, output_directory=tmp_path)
        articulation = metrics["plants"]["articulation"]
        control = metrics["plants"]["control"]
        assert articulation["agent_error"]["mean"] < 0.4 * metrics["constant_error"]
        assert control["agent_error"]["mean"] < articulation["agent_error"]["mean"]
        assert articulation["command_correlation"]["mean"] > 0.5

    def test_predict(self, tmp_path):
        metrics = run_study_command("predict", "grid-mouths", output_directory=tmp_path)
        rows = {row["ahead_ms"]: row for row in metrics["scores"] if row["past_ms"] == 75}
        assert rows[25]["audio"]["mean"] > 0.5
        assert rows[250]["audio"]["mean"] < 0.25
        assert rows[250]["lips_add"]["mean"] > 0.02
        for row in rows.values():
            assert row["audio"]["mean"] > row["repeat_last"]["mean"]

    def test_units(self, tmp_path):
        arguments = "units usc-timit/train/F1 --test usc-timit/valid/F1".split()
        metrics = run_study_command(*arguments, output_directory=tmp_path)
        overall, place, manner = (
            {name: row[contrast]["mean"] for name, row in metrics["abx"].items()}
            for contrast in ("overall", "place", "manner")
        )
        assert metrics["test_consonants"] == 346
        assert place["articulation"] > max(place["acoustics"], place["control"]) + 0.1
        assert manner["acoustics"] > manner["articulation"]
        assert max(overall, key=overall.get) == "late fusion"
