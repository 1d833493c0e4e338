import base64
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image, ImageSequence

import tubetalk
from learner.alignment.utterances import Turn, Utterance
from learner.audio.io.codec import read_recording
from learner.labels.intervals import Interval
from learner.labels.textgrid import encode_textgrid
from tests.helpers.cli import run_cli
from tests.helpers.spoken_sentences import synthesize_phones
from tubetalk.commands.show import make_names
from tubetalk.commands.show_labels import format_transcript
from tubetalk.result import format_fit_warning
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
    assert (scene["initial_frame"], scene["warning"]) == (60, "")
    assert {tier["title"]: tier["intervals"] for tier in scene["tiers"]} == {
        "word": [[20, 80, "sea"]],
        "phone": [[20, 40, "s"]],
    }


def test_overlapping_speakers_have_separate_tiers(recording_path, tmp_path):
    tiers = {
        "A - words": [Interval(0.25, 1, "sea")],
        "A - phones": [Interval(0.25, 1, "s")],
        "B - words": [Interval(0.75, 1.25, "me")],
        "B - phones": [Interval(0.75, 1.25, "m")],
    }
    recording_path.with_suffix(".TextGrid").write_bytes(encode_textgrid(tiers, 1.6))
    scene = show_page(tmp_path, recording_path)
    assert [(tier["talker"], tier["title"], tier["intervals"]) for tier in scene["tiers"]] == [
        ("A", "word", [[20, 80, "sea"]]),
        ("A", "phone", [[20, 80, "s"]]),
        ("B", "word", [[60, 100, "me"]]),
        ("B", "phone", [[60, 100, "m"]]),
    ]


def test_speaker_on_another_channel_is_left_out(clips_directory, tmp_path, capsys):
    first, second = (read_recording(clips_directory / f"0{index}.wav")[:24000] for index in (0, 1))
    samples = np.concatenate([np.outer(first, (1, 0.1)), np.outer(second, (0.1, 1))])
    soundfile.write(tmp_path / "talk.wav", samples, 16000)
    tiers = {"A - phones": [Interval(0, 1.5, "s")], "B - phones": [Interval(1.5, 3, "m")]}
    (tmp_path / "talk.TextGrid").write_bytes(encode_textgrid(tiers, 3))
    (tier,) = show_page(tmp_path, tmp_path / "talk.wav", "--channel", 2)["tiers"]
    assert tier["intervals"] == [[120, 240, "m"]]
    assert "A are not shown, because that speaker is on --channel 1" in capsys.readouterr().out


def test_timed_transcript_is_aligned_with_the_users_dictionary(tmp_path):
    samples = np.concatenate([np.zeros(8000), synthesize_phones("pau s iy m aa pau")])
    soundfile.write(tmp_path / "talk.wav", samples, 16000)
    tiers = {"Ann": [Interval(0.5, len(samples) / 16000, "Xq.")]}
    (tmp_path / "talk.TextGrid").write_bytes(encode_textgrid(tiers, len(samples) / 16000))
    (tmp_path / "words.dict").write_text("xq S IY1 M AA0")
    scene = show_page(tmp_path, tmp_path / "talk.wav", "--dictionary", tmp_path / "words.dict")
    labels = {tier["title"]: [each[2] for each in tier["intervals"]] for tier in scene["tiers"]}
    assert labels == {"utterance": ["Xq."], "word": ["xq"], "phone": ["S", "IY1", "M", "AA0"]}
    assert scene["tiers"][0]["intervals"][0][0] == 40


def test_transcript_names_several_speakers():
    utterances = [
        Utterance((Turn("B", "Yes."),), 2, 3),
        Utterance((Turn("A", "One."),), 0, 1),
        Utterance((Turn("A", "Two."),), 1, 2),
    ]
    assert format_transcript(utterances) == "A: One. Two. B: Yes."
    assert format_transcript(utterances[1:]) == "One. Two."


def test_equal_stems_are_named_by_the_part_that_differs():
    assert make_names([Path("ann/wav/a.wav"), Path("bob/wav/a.wav")]) == ["ann/a", "bob/a"]
    assert make_names([Path("ann/a.wav"), Path("ann/a.mp3")]) == ["a.wav", "a.mp3"]


@pytest.mark.parametrize("noise_rms", [0, 1e-4])
def test_silent_recording_has_a_warning_and_quiet_audio(tmp_path, capsys, noise_rms):
    path = tmp_path / "silence.wav"
    soundfile.write(path, np.random.default_rng(0).normal(0, noise_rms, 4000), 16000)
    scene = show_page(tmp_path, path)
    assert re.fullmatch("silence: clip_fit is .* do not rely on its movements", scene["warning"])
    assert f"{path}: clip_fit is" in capsys.readouterr().out
    for track in scene["audio_tracks"]:
        samples, _ = soundfile.read(io.BytesIO(base64.b64decode(track["content"])))
        assert abs(samples).max() < 0.02
    run_cli("show", path, "--mouth-only", "--out", tmp_path / ("a.mp4" if noise_rms else "a.svg"))
    assert f"{path}: clip_fit is" in capsys.readouterr().out
    if noise_rms:
        assert abs(read_recording(tmp_path / "a.mp4")).max() < 0.02
    else:
        assert "silence: clip_fit is" in (tmp_path / "a.svg").read_text("utf-8")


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


def test_comparison_marks_a_wrong_vowel_only_if_the_words_are_known(
    reference_data_directory, tmp_path
):
    directory = reference_data_directory / "speech/hillenbrand"
    paths = [
        shutil.copy(directory / name, tmp_path) for name in ("m01/m01eh.flac", "m03/m03ah.flac")
    ]
    guessed = show_page(tmp_path, *paths)
    assert guessed["advice"] == [] and not any(tier["is_flagged"] for tier in guessed["tiers"])
    scene = show_page(tmp_path, *paths, "--text", "head")
    (tier,) = (tier for tier in scene["tiers"] if tier["is_flagged"])
    ((start, end),) = (interval[:2] for interval in tier["intervals"] if interval[2] == "ɛ")
    assert start < scene["initial_frame"] < end  # the loudest frame is in the vowel
    assert any(advice["text"].startswith("/ɛ/ in “head”") for advice in scene["advice"])
    expected_times = tubetalk.compare(*paths, text="head").learner_times
    np.testing.assert_allclose(scene["speakers"][1]["times"], expected_times, atol=1e-4)


def test_comparison_displays_the_different_words_warning(tmp_path):
    paths = tmp_path / "first.wav", tmp_path / "second.wav"
    soundfile.write(paths[0], synthesize_phones("pau s iy m aa s iy m aa pau"), 16000)
    soundfile.write(paths[1], synthesize_phones("pau uw ao l er uw w ao ow pau"), 16000)
    first, second = map(tubetalk.load().invert, paths)
    fit_warnings = [format_fit_warning(result.name, result.clip_fit) for result in (first, second)]
    expected = "\n".join([*filter(None, fit_warnings), DIFFERENT_WORDS_WARNING])
    assert show_page(tmp_path, *paths)["warning"] == expected
    assert first.plot(other=second).get_suptitle() == expected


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
