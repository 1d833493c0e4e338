import csv
import dataclasses
import shutil

import numpy as np
import parselmouth
import pytest
import soundfile
from parselmouth.praat import call

import tubetalk
from learner.audio.mel import FRAME_RATE, HOP_LENGTH, SAMPLE_RATE
from learner.storage.model_file import read_model_file, write_model_file
from tests.helpers.cli import run_cli
from tests.helpers.synthetic_clips import TURN_COUNT, TURN_SECONDS, write_interview


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def read_summary_clips(output_directory):
    return [row["clip"] for row in read_csv_rows(output_directory / "summary.csv")]


def test_input_is_never_replaced(input_directory):
    with pytest.raises(SystemExit, match="00.wav: is an input.*--out"):
        run_cli("invert", input_directory, "--out", input_directory, "--overwrite")


def test_existing_file_is_replaced_only_with_overwrite(input_directory, tmp_path):
    existing_path = tmp_path / "out/00.csv"
    existing_path.parent.mkdir()
    existing_path.write_text("user data")
    with pytest.raises(SystemExit, match="00.csv: already exists.*--overwrite"):
        run_cli("invert", input_directory, "--out", existing_path.parent)
    assert existing_path.read_text() == "user data"
    assert list(existing_path.parent.iterdir()) == [existing_path]
    run_cli("invert", input_directory, "--out", existing_path.parent, "--overwrite")
    assert existing_path.read_text().startswith("time_s,")


def test_invalid_file_is_reported_and_the_others_complete(clips_directory, tmp_path, capsys):
    (tmp_path / "in/nested").mkdir(parents=True)
    shutil.copy(clips_directory / "00.wav", tmp_path / "in/nested/clip.1.wav")
    (tmp_path / "in/broken.wav").write_text("not audio")
    with pytest.raises(SystemExit, match="1"):
        run_cli("invert", tmp_path / "in", "--out", tmp_path / "out")
    assert "broken.wav" in capsys.readouterr().err
    assert (tmp_path / "out/nested/clip.1.trm").exists()


def test_ambiguous_channels_name_the_flag(input_directory, tmp_path, capsys):
    channels = [soundfile.read(input_directory / name)[0] for name in ("00.wav", "01.wav")]
    soundfile.write(tmp_path / "stereo.wav", np.stack(channels, axis=1), SAMPLE_RATE)
    arguments = ("invert", tmp_path / "stereo.wav", "--out", tmp_path / "out")
    with pytest.raises(SystemExit):
        run_cli(*arguments)
    assert "--channel" in capsys.readouterr().err
    run_cli(*arguments, "--channel", 2)
    assert (tmp_path / "out/stereo.csv").exists()


def test_resume_skips_current_results_and_reports_stale_ones(
    input_directory, clips_directory, tmp_path, capsys
):
    output_directory = tmp_path / "out"
    arguments = ("invert", input_directory, "--out", output_directory)
    run_cli(*arguments)
    modification_time = (output_directory / "00.csv").stat().st_mtime_ns
    (output_directory / "01.wav").unlink()
    shutil.copy(clips_directory / "02.wav", input_directory)
    run_cli(*arguments, "--resume")
    assert (output_directory / "00.csv").stat().st_mtime_ns == modification_time
    assert (output_directory / "01.wav").exists()
    assert read_summary_clips(output_directory) == ["00", "01", "02"]

    shutil.copy(clips_directory / "03.wav", input_directory / "00.wav")
    (output_directory / "01.trm").write_text("edited by the user")
    with pytest.raises(SystemExit):
        run_cli(*arguments, "--resume")
    errors = capsys.readouterr().err
    assert "00.csv" in errors
    assert "01.trm" in errors
    assert (output_directory / "01.trm").read_text() == "edited by the user"
    # The earlier results of 00 and 01 are still there, and so are their rows.
    assert read_summary_clips(output_directory) == ["00", "01", "02"]

    model_file = read_model_file(tubetalk.SHIPPED_MODEL)
    scaled_weights = {name: weight * 0.5 for name, weight in model_file.weights.items()}
    write_model_file(tmp_path / "other", dataclasses.replace(model_file, weights=scaled_weights))
    with pytest.raises(SystemExit):
        run_cli(*arguments, "--resume", "--model", tmp_path / "other")
    assert "02.csv" in capsys.readouterr().err


def test_two_inputs_never_share_an_output(input_directory, clips_directory, tmp_path):
    soundfile.write(input_directory / "00.flac", *soundfile.read(input_directory / "01.wav"))
    shutil.copy(input_directory / "00.wav", input_directory / "summary.wav")
    run_cli("invert", input_directory, "--out", tmp_path / "a", "--formats", "csv")
    stems = sorted(path.stem for path in (tmp_path / "a").glob("*.csv"))
    assert stems == ["00_flac", "00_wav", "01", "summary", "summary_wav"]

    equal_names = (input_directory / "01.wav", clips_directory / "01.wav")
    run_cli("invert", *equal_names, "--out", tmp_path / "b")
    assert len(list((tmp_path / "b").rglob("01.trm"))) == 2


@pytest.mark.parametrize(("options", "length_count"), [((), 2), (("--one-voice",), 1)])
def test_one_voice_gives_a_speaker_one_length(input_directory, tmp_path, options, length_count):
    run_cli("invert", input_directory, "--out", tmp_path / "out", *options)
    rows = read_csv_rows(tmp_path / "out/summary.csv")
    assert len({row["median_length_cm"] for row in rows}) == length_count


@pytest.mark.parametrize(
    "model_path",
    [
        tubetalk.UNGUIDED_MODEL,
        pytest.param(
            tubetalk.SHIPPED_MODEL,
            marks=pytest.mark.xfail(
                reason="the length estimator varies by over 1 cm between turns of 3 s",
                raises=AssertionError,
            ),
        ),
    ],
    ids=["unguided", "default"],
)
def test_each_turn_of_an_interview_gets_its_own_voice(clips_directory, tmp_path, model_path):
    recording_path, output_directory = tmp_path / "talk.flac", tmp_path / "out"
    write_interview(recording_path)
    run_cli("invert", recording_path, "--out", output_directory, "--model", model_path)
    result = tubetalk.read(output_directory / "talk.csv")
    turn_frames = TURN_SECONDS * FRAME_RATE
    assert len(result.times) == TURN_COUNT * turn_frames + 1
    assert len(list(output_directory.glob("talk.*.trm"))) == len(result.stretches) >= TURN_COUNT
    mid_turn_lengths = result["length"][120::turn_frames]
    assert mid_turn_lengths[::2].min() > 15.5
    assert mid_turn_lengths[1::2].max() < 13.5
    assert not result.is_speech[280::turn_frames].any()

    imitation_path = output_directory / "talk.wav"
    run_cli("synth", output_directory / "talk.csv", "--out", tmp_path / "synth")
    assert (tmp_path / "synth/talk.wav").read_bytes() == imitation_path.read_bytes()
    sample_count = TURN_COUNT * TURN_SECONDS * SAMPLE_RATE + HOP_LENGTH
    assert soundfile.info(imitation_path).frames == sample_count

    # A result with one segment replaces the .trm files of all earlier segments.
    soundfile.write(recording_path, *soundfile.read(clips_directory / "00.wav"))
    run_cli("invert", recording_path, "--out", output_directory, "--overwrite")
    assert [path.name for path in output_directory.glob("*.trm")] == ["talk.trm"]


def test_tier_gives_a_row_per_interval(input_directory, tmp_path, capsys):
    textgrid = parselmouth.TextGrid(0, 1.6, ["Phones"], [])
    for number, (start, label) in enumerate([(0.2, "ʃ"), (0.4, "=ǃ"), (0.401, "iː")], start=2):
        call(textgrid, "Insert boundary", 1, start)
        call(textgrid, "Set interval text", 1, number, label)
    textgrid.save(str(input_directory / "00.TextGrid"))
    run_cli("invert", input_directory / "00.wav", "--out", tmp_path / "out", "--tier", "phones")

    rows = read_csv_rows(tmp_path / "out/00.intervals.csv")
    labels = [(row["label"], row["phone"]) for row in rows[1:]]
    assert labels == [("ʃ", "sh"), ("'=ǃ", ""), ("iː", "iy")]
    lips = tubetalk.load().invert(input_directory / "00.wav")["lip_opening"][16:32]
    actual = [float(rows[1][f"lip_opening_cm_{name}"]) for name in ("mean", "min", "max", "mid")]
    assert actual == pytest.approx([lips.mean(), lips.min(), lips.max(), lips[8]], abs=1e-3)
    assert "=ǃ" in capsys.readouterr().out


def test_one_voice_follows_the_speakers_of_a_corpus_table(clips_directory, tmp_path):
    def invert_lengths(directory):
        run_cli("invert", directory, "--out", tmp_path / "out", "--one-voice", "--overwrite")
        rows = read_csv_rows(tmp_path / "out/summary.csv")
        return [row["median_length_cm"] for row in rows]

    speakers = {"00": "ann", "01": "ann", "02": "bob", "03": "bob"}
    for name, speaker in speakers.items():
        for directory in (tmp_path / "corpus/clips", tmp_path / "directories" / speaker):
            directory.mkdir(parents=True, exist_ok=True)
            shutil.copy(clips_directory / f"{name}.wav", directory)
    lines = [f"{speaker}\t{name}.wav\twords" for name, speaker in speakers.items()]
    (tmp_path / "corpus/validated.tsv").write_text("\n".join(["client_id\tpath\tsentence", *lines]))
    lengths = invert_lengths(tmp_path / "corpus")
    assert lengths == invert_lengths(tmp_path / "directories")
    assert lengths[0] == lengths[1] != lengths[2] == lengths[3]
