import io
import shutil

import av
import numpy as np
import pytest

from learner.audio.io.codec import read_recording
from tests.helpers.cli import run_cli
from tests.helpers.scenes import make_input_pair, make_scene_input
from tubetalk.view import anatomy
from tubetalk.view.figure import plot_scene
from tubetalk.view.scene import build_scene

HEAD_REGION = np.s_[:550, :480]


def test_video_is_animated_and_contains_the_recording(clips_directory, tmp_path):
    video_path = tmp_path / "a.mp4"
    run_cli("show", clips_directory / "00.wav", "--out", video_path)
    with av.open(video_path) as container:
        heads = [
            frame.to_ndarray(format="gray")[HEAD_REGION] for frame in container.decode(video=0)
        ]
    assert len(heads) == 66
    assert abs(heads[10].astype(int) - heads[40]).max() > 100
    recording = read_recording(clips_directory / "00.wav")
    video_audio = read_recording(video_path)[: len(recording)]
    assert np.corrcoef(video_audio, recording)[0, 1] > 0.9


def test_figure_does_not_parse_names_as_markup(clips_directory, tmp_path):
    path = shutil.copy(clips_directory / "00.wav", tmp_path / "<img src=x> $\\x$.wav")
    run_cli("show", path, "--out", tmp_path / "a.svg")
    svg = (tmp_path / "a.svg").read_text("utf-8")
    assert "not imaged" in svg
    assert "&lt;img src=x&gt;" in svg
    assert "<img" not in svg


@pytest.mark.parametrize("mouth_only", [False, True])
def test_pdf_embeds_truetype_fonts(mouth_only):
    scene = build_scene(*make_input_pair(("reference", "learner"), (1, 1)))
    buffer = io.BytesIO()
    plot_scene(scene, mouth_only=mouth_only).savefig(buffer, format="pdf")
    assert b"/FontFile2" in buffer.getvalue()
    assert b"/Type3" not in buffer.getvalue()


def test_area_axis_contains_the_largest_area():
    source = make_scene_input("clip", 1)
    source.tracks["r5"][30] = 3
    figure = plot_scene(build_scene(source))
    (area_axes,) = [axes for axes in figure.axes if axes.get_ylabel() == "area (cm²)"]
    assert 9 * np.pi < area_axes.get_ylim()[1] < 12 * np.pi


def test_mouth_only_figure_is_a_vector_drawing_without_axes(clips_directory, tmp_path):
    run_cli("show", clips_directory / "00.wav", "--mouth-only", "--out", tmp_path / "a.svg")
    svg = (tmp_path / "a.svg").read_text("utf-8")
    assert anatomy.TONGUE_COLOR in svg
    assert "<image" not in svg
    assert "xtick" not in svg
