"""Landmarks of synthetic gestures, whose velocity is half a sine wave."""

from types import SimpleNamespace

import numpy as np
import pytest

from learner.audio.mel import FRAME_RATE
from learner.labels.intervals import Interval
from learner.model_config import SENSOR_CHANNELS
from tubetalk.token_tables.gestures import compute_constrictions, measure_gestures
from tubetalk.token_tables.landmarks import ConstrictionTrack
from tubetalk.token_tables.tokens import make_tokens

TIMES = np.arange(2 * FRAME_RATE) / FRAME_RATE
THRESHOLD_PHASE = np.arcsin(0.2)
THRESHOLD_FRACTION = THRESHOLD_PHASE / np.pi  # of a movement's duration, at each end
TIME_TOLERANCE_SECONDS = 0.002  # a sixth of a frame


def find_gesture(track, start, end):
    return ConstrictionTrack(track).find_gesture(start, end)


def make_movement(start, duration, amplitude):
    return amplitude * (1 - np.cos(np.pi * np.clip((TIMES - start) / duration, 0, 1))) / 2


def make_gesture(start, amplitude=10):
    """Close for 0.1 s, hold for 0.05 s and open for 0.1 s."""
    return make_movement(start, 0.1, amplitude) - make_movement(start + 0.15, 0.1, amplitude)


def assert_movement(movement, start, duration, amplitude):
    expected_times = start + duration * np.array([THRESHOLD_FRACTION, 1 - THRESHOLD_FRACTION])
    assert movement[:2] == pytest.approx(expected_times, abs=TIME_TOLERANCE_SECONDS)
    peak_velocity = np.pi * amplitude / (2 * duration)
    displacement = amplitude * np.cos(THRESHOLD_PHASE)
    assert movement.peak_velocity_mm_per_second == pytest.approx(peak_velocity, rel=0.01)
    assert movement.displacement_mm == pytest.approx(displacement, rel=0.02)
    assert movement.stiffness_per_second == pytest.approx(peak_velocity / displacement, rel=0.02)


@pytest.mark.parametrize("seed", range(20))
def test_synthetic_landmarks_are_recovered_between_frames(seed):
    rng = np.random.default_rng(seed)
    start, plateau = rng.uniform(0.5, 1), rng.uniform(0, 0.12)
    closing_duration, opening_duration = rng.uniform(0.08, 0.2, 2)
    closing_mm, opening_mm = rng.uniform(2, 15, 2)
    release = start + closing_duration + plateau
    track = make_movement(start, closing_duration, closing_mm)
    track -= make_movement(release, opening_duration, opening_mm)

    gesture = find_gesture(track - 20, start + closing_duration - 0.02, release + 0.02)
    assert_movement(gesture.closing, start, closing_duration, closing_mm)
    assert_movement(gesture.opening, release, opening_duration, opening_mm)


def test_larger_neighboring_gestures_are_ignored():
    track = make_gesture(0.5, 15) + make_gesture(0.75, 4) + make_gesture(1.0, 15)
    gesture = find_gesture(track, 0.83, 0.92)
    assert gesture.closing.end_seconds == pytest.approx(0.8436, abs=TIME_TOLERANCE_SECONDS)
    assert gesture.closing.displacement_mm == pytest.approx(4, abs=0.2)
    assert gesture.opening.displacement_mm == pytest.approx(4, abs=0.2)


def test_ripple_on_the_plateau_is_not_a_movement():
    track = make_movement(0.5, 0.1, 10) - make_movement(0.8, 0.1, 10)
    gesture = find_gesture(track + 0.05 * np.sin(2 * np.pi * 15 * TIMES), 0.58, 0.82)
    assert gesture.closing.end_seconds == pytest.approx(0.594, abs=0.005)
    assert gesture.opening.start_seconds == pytest.approx(0.806, abs=0.005)


def test_unreleased_closure_has_no_opening():
    gesture = find_gesture(make_movement(1.7, 0.1, 10), 1.78, 1.95)
    assert_movement(gesture.closing, 1.7, 0.1, 10)
    assert np.isnan(gesture.opening).all()


@pytest.mark.parametrize(
    "track, start, end",
    [
        (np.zeros_like(TIMES), 0.6, 0.65),
        (30 * TIMES, 0.6, 0.65),
        (make_gesture(0.5, amplitude=0.3), 0.6, 0.65),
        (make_gesture(0.5), 0.9, 1.0),
        (make_gesture(0.5), 5, 6),
        (make_gesture(0.5), -3, -2),
        (np.where(TIMES == 0.55, np.nan, make_gesture(0.5)), 0.6, 0.65),
    ],
)
def test_no_gesture_gives_nan(track, start, end):
    assert np.isnan(find_gesture(track, start, end)).all()


def test_each_consonant_uses_its_own_sensor():
    sensors = dict.fromkeys(SENSOR_CHANNELS, np.zeros_like(TIMES))
    sensors["ul_y"] = -make_gesture(0.2, 2)
    sensors["ll_y"] = make_gesture(0.2, 6) - 25
    sensors["tt_y"] = make_gesture(0.6, 12)
    sensors["td_y"] = make_gesture(1.0, 5)
    result = SimpleNamespace(sensors=np.column_stack(list(sensors.values())))
    rows = [(0.28, 0.37, "P"), (0.37, 0.68, "AA1"), (0.68, 0.73, "N"), (0.73, 0.77, "T")]
    rows += [(1.08, 1.17, "K"), (1.5, 1.6, "G")]
    tokens = make_tokens([Interval(*row) for row in rows])

    columns = measure_gestures(tokens, compute_constrictions(result))
    expected_articulators = ["lips", "", *["tongue_tip"] * 2, *["tongue_dorsum"] * 2]
    assert list(columns["articulator"]) == expected_articulators
    np.testing.assert_array_equal(columns["cluster_size"], [1, np.nan, 2, 2, 1, 1])
    expected_targets = np.array([0.3, np.nan, 0.7, 0.7, 1.1, np.nan]) - 0.1 * THRESHOLD_FRACTION
    np.testing.assert_allclose(columns["target_s"], expected_targets, atol=TIME_TOLERANCE_SECONDS)
    expected_velocities = np.array([8, np.nan, 12, 12, 5, np.nan]) * np.pi / 0.2
    np.testing.assert_allclose(columns["closing_peak_velocity_mm_per_s"], expected_velocities, 0.01)


def test_model_without_sensors_uses_the_tube_in_mm():
    class TubeResult(dict):
        sensors = None

    names = ("lip_opening", "tongue_tip_degree", "tongue_body_degree")
    result = TubeResult(dict.fromkeys(names, 1.5 - make_gesture(0.2, amplitude=1)))
    tokens = make_tokens([Interval(0.28, 0.37, "B")])
    columns = measure_gestures(tokens, compute_constrictions(result))
    assert columns["opening_displacement_mm"] == pytest.approx([9.8], abs=0.1)
