"""Edits by sensor, constriction and token, as they show in a result's tracks."""

import dataclasses

import numpy as np
import pytest

import trm
from learner.labels.intervals import Interval
from tubetalk.tracks.sensors import CHANNEL_INDEX, estimate_sensors, stack_radii

SPAN = (0.25, 0.45)
CENTER = 28


def test_a_sensor_moves_in_its_span_with_smooth_edges(back):
    edited = back.move_sensor("tb", y_mm=3, span=Interval(*SPAN, "aa"), edge_seconds=0.1)
    displacements_mm = edited["tb_y"] - back["tb_y"]
    np.testing.assert_allclose(displacements_mm[20:37], 3, atol=1e-3)
    assert not displacements_mm[:14].any() and not displacements_mm[43:].any()
    assert abs(np.diff(displacements_mm)).max() < 0.8
    assert edited.original is back


@pytest.mark.parametrize("sensor", ["tt", "tb", "td"])
def test_the_radii_follow_a_tongue_sensor(back, sensor):
    edited = back.move_sensor(sensor, x_mm=2, y_mm=-1)
    change_mm = estimate_sensors(stack_radii(edited)) - estimate_sensors(stack_radii(back))
    channels = [CHANNEL_INDEX[f"{sensor}_{axis}"] for axis in "xy"]
    np.testing.assert_allclose(change_mm[CENTER, channels], (2, -1), atol=0.1)
    np.testing.assert_array_equal(edited["r8"], back["r8"])


def test_the_lips_and_jaw_move_in_the_right_direction_without_sensors(back):
    result = dataclasses.replace(back, sensors=None)
    opening_cm = result["lip_opening"][CENTER]
    for edited in (
        result.move_sensor("ll", y_mm=1),
        result.move_sensor("ul", y_mm=-1),
        result.move_sensor("ul", x_mm=2),
        result.move_sensor("li", y_mm=2),
        result.round_lips(0.5),
    ):
        assert edited["lip_opening"][CENTER] < opening_cm - 0.1


def test_a_constriction_gets_its_degree_and_place(back):
    result = dataclasses.replace(back, sensors=None)
    for fraction in (0.42, 0.6, 0.8):
        place_cm = fraction * result["length"][0]
        edited = result.set_constriction("tongue_body", 0.7, place_cm, SPAN)
        assert edited["tongue_body_degree"][CENTER] == pytest.approx(0.7, abs=1e-3)
        assert edited["tongue_body_place"][CENTER] == pytest.approx(place_cm, abs=0.3)
    widened = result.set_constriction("tongue_tip", degree_cm=4)
    np.testing.assert_allclose(widened["tongue_tip_degree"], 4, atol=1e-3)
    assert result.open_velum(2, SPAN)["velum_opening"][CENTER] == pytest.approx(2, abs=1e-3)


def test_only_the_chosen_articulators_are_replaced(back, front):
    edited = back.replace_movements(front, SPAN, (0.3, 0.5), articulators=["lips"])
    assert edited["r8"][CENTER] == pytest.approx(front["r8"][CENTER + 4], abs=1e-3)
    np.testing.assert_array_equal(edited["r5"], back["r5"])


def test_a_smaller_speakers_formants_are_scaled_down(back, front):
    child = front.edit(length=front["length"] / 1.3).shift_pitch(14)
    edited = back.replace_movements(child)
    assert edited["F2"][CENTER] == pytest.approx(front["F2"][CENTER], rel=0.15)
    assert back.replace_movements(child, formant_scale=1)["F2"][CENTER] > 1.25 * front["F2"][CENTER]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda result: result.move_sensor("nose"), "`sensor` has 'nose'"),
        (lambda result: result.move_sensor("tt", y_mm=np.nan), "`y_mm` is nan"),
        (lambda result: result.round_lips(span=(250, 450)), "`span` is 250 to 450 s"),
        (lambda result: result.open_velum(span=(0.4, 0.2)), "`span` is 0.4 to 0.2 s"),
        (lambda result: result.open_velum(-1), "`area_cm2` is -1"),
        (lambda result: result.set_constriction("lips"), "`degree_cm` and `place_cm`"),
        (lambda result: result.set_constriction("tongue_tip", place_cm=9), "`place_cm` is 9"),
        (lambda result: result.replace_movements(result, weight=2), "`weight` is 2"),
        (lambda result: result.replace_movements(result, other_frames=[0]), "`other_frames`"),
    ],
)
def test_an_invalid_argument_is_named(back, edit, message):
    with pytest.raises(trm.InputError, match=message):
        edit(back)
