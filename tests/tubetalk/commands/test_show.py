import json
import re
import shutil

import pytest
import soundfile
from PIL import Image, ImageSequence

import tubetalk
from learner.labels.intervals import Interval
from learner.labels.textgrid import encode_textgrid
from tests.helpers.cli import run_cli
from tests.helpers.spoken_sentences import synthesize_phones
from tubetalk.view.scene import DIFFERENT_WORDS_WARNING


@pytest.fixture
def recording_path(clips_directory, tmp_path):
    return shutil.copy(clips_directory / "00.wav", tmp_path / "<img src=x onerror=alert(1)>.wav")


def show_page(output_directory, *arguments):
    """Run `show`, and return the data in its page."""
    run_cli("show", *arguments, "--out", output_directory / "page.html", "--overwrite")
    html = (output_directory / "page.html").read_text("utf-8")
    return json.loads(re.search(r'type="application/json">(.*?)</script>', html)[1])


def test_page_has_the_labels_and_the_time(recording_path, tmp_path):
    tiers = {"words": [Interval(0.25, 1, "sea")], "phones": [Interval(0.25, 0.5, "s")]}
    recording_path.with_suffix(".TextGrid").write_bytes(encode_textgrid(tiers, 1.6))
    scene = show_page(tmp_path, recording_path, "--time", 0.75)
    assert scene["initial_frame"] == 60
    assert {tier["title"]: tier["intervals"] for tier in scene["tiers"]} == {
        "word": [[20, 80, "sea"]],
        "phone": [[20, 40, "s"]],
    }


def test_unreadable_labels_give_a_warning_and_recognized_phones(recording_path, tmp_path, capsys):
    recording_path.with_suffix(".TextGrid").write_text("truncated")
    scene = show_page(tmp_path, recording_path)
    assert [tier["title"] for tier in scene["tiers"]] == ["phone (guess)"]
    assert re.search("labels are not shown: .*TextGrid", "".join(capsys.readouterr()))


def test_saved_recognition_keeps_its_title(recording_path, tmp_path):
    tiers = {"phones-recognized": [Interval(0.25, 0.5, "S")]}
    recording_path.with_suffix(".TextGrid").write_bytes(encode_textgrid(tiers, 1.6))
    (tier,) = show_page(tmp_path, recording_path)["tiers"]
    assert (tier["title"], tier["intervals"]) == ("phone (guess)", [[20, 40, "S"]])


def test_ambiguous_transcript_gives_a_warning(input_directory, tmp_path, capsys):
    (input_directory / "metadata.csv").write_text("00|one\n00|two\n")
    assert show_page(tmp_path, input_directory / "00.wav")["transcript"] == ""
    assert "different transcripts for 00" in capsys.readouterr().out


def test_transcript_is_aligned(reference_data_directory, tmp_path):
    path = min((reference_data_directory / "speech/librispeech/train").rglob("*.flac"))
    scene = show_page(tmp_path, path)
    words, phones = scene["tiers"]
    assert [label for _, _, label in words["intervals"]] == scene["transcript"].lower().split()
    assert len(phones["intervals"]) > 2 * len(words["intervals"])


def test_comparison_warns_only_of_different_words(reference_data_directory, tmp_path):
    directory = reference_data_directory / "speech/arctic/valid"
    first, second = sorted((directory / "slt").glob("*.flac"))[:2]
    assert show_page(tmp_path, first, directory / "bdl" / first.name)["warning"] == ""
    assert show_page(tmp_path, first, second)["warning"] == DIFFERENT_WORDS_WARNING


def test_comparison_displays_the_different_words_warning(tmp_path):
    paths = tmp_path / "first.wav", tmp_path / "second.wav"
    soundfile.write(paths[0], synthesize_phones("pau s iy m aa s iy m aa pau"), 16000)
    soundfile.write(paths[1], synthesize_phones("pau uw ao l er uw w ao ow pau"), 16000)
    assert show_page(tmp_path, *paths)["warning"] == DIFFERENT_WORDS_WARNING
    first, second = map(tubetalk.load().invert, paths)
    assert first.plot(other=second).get_suptitle() == DIFFERENT_WORDS_WARNING


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--time", "9"], "outside the recording"), (["--mouth-only"], "needs a figure or a video")],
)
def test_invalid_options_write_nothing(recording_path, tmp_path, arguments, message):
    with pytest.raises(SystemExit, match=message):
        show_page(tmp_path, recording_path, *arguments)
    assert not (tmp_path / "page.html").exists()


def test_notebook_output_escapes_names(recording_path):
    html = tubetalk.load().invert(recording_path)._repr_html_()
    assert "onerror=alert(1)" in html
    assert "<img" not in html


def test_gif_lasts_as_long_as_the_recording_and_moves(clips_directory, tmp_path):
    recording_path = clips_directory / "00.wav"
    run_cli("show", recording_path, "--mouth-only", "--out", tmp_path / "mouth.gif")
    with Image.open(tmp_path / "mouth.gif") as gif:
        frames = [
            (frame.info["duration"], frame.convert("RGB").tobytes())
            for frame in ImageSequence.Iterator(gif)
        ]
    durations_ms, pixels = zip(*frames)
    assert sum(durations_ms) / 1000 == pytest.approx(
        soundfile.info(recording_path).duration, abs=0.06
    )
    assert len(set(pixels)) > 20
