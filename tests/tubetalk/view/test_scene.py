import numpy as np
import pytest

import tubetalk
from learner.audio.mel import FRAME_RATE, SAMPLE_RATE
from tests.helpers.scenes import make_input_pair, make_scene_input
from trm.errors import InputError
from tubetalk.result import align_scene_inputs
from tubetalk.view.scene import FREQUENCY_TICKS, AudioTrack, build_scene, shorten_names


@pytest.fixture(scope="module")
def slowed_pair(clips_directory):
    """A reference, and a learner who starts 0.5 s later and speaks at 0.7 times the tempo."""
    model = tubetalk.load()
    reference = model.invert(clips_directory / "01.wav")
    slowed_waveform = reference.change_tempo(0.7).shift_pitch(2).synthesize()
    return reference, model.invert(np.pad(slowed_waveform, (SAMPLE_RATE // 2, 0)), SAMPLE_RATE)


def get_aligned_times(reference, learner, recognizer=None):
    primary = reference.to_scene_input()
    comparison = align_scene_inputs(primary, learner.to_scene_input(), recognizer)
    return build_scene(primary, comparison).speakers[1].times


def test_comparison_recovers_a_known_delay_and_tempo(slowed_pair):
    reference, _ = slowed_pair
    errors = abs(get_aligned_times(*slowed_pair) - (0.5 + reference.times / 0.7))
    assert np.median(errors[reference.is_speech]) < 0.03


def test_results_without_recordings_are_aligned_by_their_imitations(slowed_pair):
    reference = slowed_pair[0].change_tempo(1)
    errors = abs(get_aligned_times(reference, reference.change_tempo(0.7)) - reference.times / 0.7)
    assert np.median(errors[reference.is_speech]) < 0.03


def test_model_without_phone_outputs_aligns_with_those_of_the_default_model(slowed_pair):
    times = get_aligned_times(*slowed_pair, tubetalk.load("english-unguided").phone_recognizer)
    np.testing.assert_array_equal(times, get_aligned_times(*slowed_pair))


def test_second_speakers_labels_are_warped_to_the_first_clock():
    scene = build_scene(*make_input_pair(("fast", "slow"), (2, 3)))
    words = [tier.intervals[0][:2] for tier in scene.tiers if tier.title == "word"]
    np.testing.assert_allclose(words, [(40, 80), (40, 80)], atol=2)
    spans_seconds = [tier.spans_seconds for tier in scene.tiers if tier.title == "word"]
    assert spans_seconds == [[(0.5, 1)], [(0.75, 1.5)]]


@pytest.mark.parametrize("difference_index", [0, 9, 10, 30, 60])
def test_short_names_keep_their_difference(difference_index):
    names = ["x" * difference_index + letter + "x" * (60 - difference_index) for letter in "AB"]
    first, second = shorten_names(names)
    assert "A" in first and "B" in second and len(first) == len(second) <= 24


@pytest.mark.parametrize(("peak", "expected_peak"), [(0, 0), (1e-4, 1e-3), (0.2, 0.9), (2, 0.9)])
def test_playback_gain_is_bounded(peak, expected_peak):
    track = AudioTrack("recording", np.array([0.0, -peak]), 0)
    assert abs(track.normalize_peak()).max() == pytest.approx(expected_peak)


def test_equal_names_are_disambiguated():
    scene = build_scene(*make_input_pair(("clip", "clip"), (1, 1)))
    assert [speaker.name for speaker in scene.speakers] == ["clip", "clip (2)"]
    assert [track.name for track in scene.audio_tracks] == [
        *("clip", "clip (2)", "imitation of clip", "imitation of clip (2)")
    ]
    assert list(scene.spectrograms) == ["clip", "clip (2), aligned"]


def test_comparison_over_the_duration_limit_is_rejected():
    with pytest.raises(InputError, match="long: .* limited to 60 s"):
        align_scene_inputs(make_scene_input("short", 1), make_scene_input("long", 61))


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
