import numpy as np
import pytest

import tubetalk
from learner.audio.mel import FRAME_RATE, SAMPLE_RATE
from tests.helpers.scenes import make_scene_input
from trm.errors import InputError
from tubetalk.view.scene import FREQUENCY_TICKS, build_scene


def test_comparison_recovers_a_known_delay_and_tempo(clips_directory):
    model = tubetalk.load()
    teacher = model.invert(clips_directory / "01.wav")
    slowed_waveform = teacher.change_tempo(0.7).shift_pitch(2).synthesize()
    pupil = model.invert(np.pad(slowed_waveform, (SAMPLE_RATE // 2, 0)), SAMPLE_RATE)
    scene = build_scene(teacher.to_scene_input(), pupil.to_scene_input())
    errors = abs(scene.speakers[1].times - (0.5 + teacher.times / 0.7))
    assert np.median(errors[teacher.is_speech]) < 0.03


def test_second_speakers_labels_are_warped_to_the_first_clock():
    scene = build_scene(make_scene_input("fast", 2), make_scene_input("slow", 3))
    words = [tier.intervals[0][:2] for tier in scene.tiers if tier.title == "word"]
    np.testing.assert_allclose(words, [(40, 80), (40, 80)], atol=2)


def test_equal_names_are_disambiguated():
    scene = build_scene(make_scene_input("clip", 1), make_scene_input("clip", 1))
    assert [speaker.name for speaker in scene.speakers] == ["clip", "clip (2)"]
    assert [track.name for track in scene.audio_tracks] == [
        *("clip", "clip (2)", "imitation of clip", "imitation of clip (2)")
    ]
    assert list(scene.spectrograms) == ["clip", "clip (2), aligned"]


def test_comparison_over_the_duration_limit_is_rejected():
    with pytest.raises(InputError, match="long: .* limited to 60 s"):
        build_scene(make_scene_input("short", 1), make_scene_input("long", 61))


def test_default_frame_is_the_loudest_voiced_one():
    source = make_scene_input("clip", 2)
    frames = np.arange(len(source.recording)) * FRAME_RATE / SAMPLE_RATE
    source.recording[:] *= np.interp(frames, (0, 40, 80, 120, 160), (0, 1, 0, 0.5, 0)) ** 4
    source.tracks["voiced"][:80] = 0
    assert build_scene(source).select_frame(None) == 120
    source.tracks["voiced"][:] = 0
    assert build_scene(source).select_frame(None) == 40


def test_frequency_ticks_lie_at_their_tones():
    source = make_scene_input("clip", 1)
    for label, fraction in FREQUENCY_TICKS.items():
        source.recording[:] = np.sin(2000 * np.pi * float(label) * np.arange(16000) / SAMPLE_RATE)
        spectrum = build_scene(source).spectrograms["recording"][40]
        peak_index = np.flatnonzero(spectrum == spectrum.max()).mean()
        assert abs(peak_index + 0.5 - fraction * len(spectrum)) <= 1
