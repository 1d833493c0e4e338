"""The drawn outlines, measured in mm, for postures and sensor positions that are known."""

import numpy as np
import pytest
from matplotlib.path import Path
from scipy.spatial.distance import cdist

from learner.model_config import SENSOR_CHANNELS
from tests.helpers.scenes import make_posture_tracks
from tubetalk.tracks.sensors import AVERAGE_SPEAKER
from tubetalk.view import anatomy
from tubetalk.view.mouth import build_path
from tubetalk.view.outlines import get_field_index
from tubetalk.view.poses import EXCURSION_GAIN, compute_poses

# Two layers, and the range of x in which they can meet.
PLACES = {
    "lips": ("jaw", "palate", (-10, 8)),
    "alveolar": ("tongue surface", "palate", (15, 30)),
    "velar": ("tongue surface", "palate", (52, 72)),
    "nasal port": ("palate", "head", (70, 100)),
}
LAYERS = {layer.name: layer for layer in anatomy.LAYERS}


def make_pose(phone, sensor_offsets=None, **overrides):
    """By default the sensors are at rest, so that only the tube can make a closure."""
    offsets = [(sensor_offsets or {}).get(name, 0) for name in SENSOR_CHANNELS]
    sensors = AVERAGE_SPEAKER.mean_mm + np.array([offsets])
    return compute_poses(make_posture_tracks(phone, **overrides), sensors)[0]


def sample_outline(layer_name, pose):
    segments = build_path(LAYERS[layer_name], pose).iter_bezier()
    return np.concatenate([segment(np.linspace(0, 1, 25)) for segment, _ in segments])


def measure_gap(pose, place):
    """Return the least distance between the layers of `place`, or 0 if they overlap."""
    moving_name, fixed_name, (left, right) = PLACES[place]
    moving, fixed = sample_outline(moving_name, pose), sample_outline(fixed_name, pose)
    moving = moving[(left < moving[:, 0]) & (moving[:, 0] < right)]
    return 0 if Path(fixed).contains_points(moving).any() else cdist(moving, fixed).min()


@pytest.mark.parametrize(
    ("phone", "expected_contacts"),
    [
        ("p", {"lips", "nasal port"}),
        ("t", {"alveolar", "nasal port"}),
        ("k", {"velar", "nasal port"}),
        ("l", {"alveolar", "nasal port"}),
        ("m", {"lips"}),
        ("n", {"alveolar"}),
        ("ng", {"velar"}),
        *((phone, {"nasal port"}) for phone in ("iy", "uw", "aa", "s", "sh", "r", "w", "y")),
    ],
)
@pytest.mark.parametrize("has_sensors", [True, False])
def test_outlines_touch_only_where_the_phone_has_a_closure(phone, expected_contacts, has_sensors):
    pose = make_pose(phone) if has_sensors else compute_poses(make_posture_tracks(phone))[0]
    gaps = {place: measure_gap(pose, place) for place in PLACES}
    assert {place for place, gap in gaps.items() if gap == 0} == expected_contacts
    assert all(gap > anatomy.LINE_WIDTH_MM for gap in gaps.values() if gap), gaps


def test_sensors_alone_can_show_a_lateral():
    assert measure_gap(make_pose("ax", {"tt_y": -2, "tb_y": -5}, r7=0.7), "alveolar") == 0
    assert measure_gap(make_pose("ax", {"tt_y": -2}, r7=0.7), "alveolar") > 2


def test_slightly_open_velum_is_drawn_shut():
    assert measure_gap(make_pose("iy", velum=0.2), "nasal port") == 0
    assert measure_gap(make_pose("m"), "nasal port") > 4


def test_tongue_passes_through_its_sensors():
    offsets = {"tt_y": -3, "tb_x": -2, "tb_y": -4, "td_x": -3, "td_y": -2}
    outline = sample_outline("tongue surface", make_pose("ax", offsets))
    displacements = EXCURSION_GAIN * np.array([offsets.get(name, 0) for name in SENSOR_CHANNELS])
    expected = (AVERAGE_SPEAKER.mean_mm + displacements).reshape(-1, 2)[-3:] * (-1, 1)
    assert cdist(expected, outline).min(axis=1).max() < 0.1


def test_jaw_rotates_rigidly_with_its_teeth():
    closed, opened = (
        np.concatenate([sample_outline(name, pose) for name in ("lower incisor", "mandible")])
        for pose in (make_pose("ax"), make_pose("ax", {"li_y": -6}))
    )
    np.testing.assert_allclose(cdist(opened, opened), cdist(closed, closed), atol=1e-6)
    drops = closed[:, 1] - opened[:, 1]
    assert drops[closed[:, 0].argmin()] > drops[closed[:, 0].argmax()] + 0.5 > 5


def test_lips_protrude_with_their_sensors():
    rest, rounded = (
        sample_outline("palate", make_pose("uw", {"ul_x": x, "ll_x": x})) for x in (0, 1.5)
    )
    assert rounded[:, 0].min() < rest[:, 0].min() - 3


@pytest.mark.parametrize(
    ("phone", "voicing", "frication"),
    [("s", 0, 1), ("z", 1, 1), ("sh", 0, 1), ("f", 0, 1), ("t", 0, 0), ("n", 1, 0), ("iy", 1, 0)],
)
def test_voicing_and_frication_follow_the_manner(phone, voicing, frication):
    pose = make_pose(phone, frication_volume=20)
    assert pose[get_field_index("voicing")] == voicing
    assert pose[get_field_index("frication")] == frication


def test_extreme_inputs_give_finite_poses_that_do_not_depend_on_other_frames():
    rng = np.random.default_rng(0)
    tracks = {name: rng.uniform(0, 5, 200) ** 3 / 25 for name in make_posture_tracks("ax")}
    tracks["voiced"] = rng.integers(0, 2, 200)
    sensors = rng.normal(AVERAGE_SPEAKER.mean_mm, 4 * AVERAGE_SPEAKER.std_mm, (200, 12))
    poses = compute_poses(tracks, sensors)
    assert abs(poses).max() < 200
    last_frame = {name: track[-1:] for name, track in tracks.items()}
    np.testing.assert_allclose(compute_poses(last_frame, sensors[-1:]), poses[-1:], atol=1e-9)
