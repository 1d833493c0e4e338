import re
from pathlib import Path

import pytest

from learner.audio.mel import FRAME_RATE
from trm.babble import CONTROL_RATE_HZ
from trm.parameters import CONTROLS, VOICE, ControlColumn, VoiceColumn
from trm.postures import TRACT_RADIUS_NAMES


@pytest.mark.parametrize(
    ("parameters", "columns"), [(VOICE, VoiceColumn), (CONTROLS, ControlColumn)]
)
def test_every_parameter_has_a_named_column(parameters, columns):
    indices = [getattr(columns, parameter.name.upper()) for parameter in parameters]
    assert indices == list(range(len(parameters)))


def test_tract_radii_slice_matches_the_posture_order():
    names = tuple(parameter.name for parameter in CONTROLS[ControlColumn.TRACT_RADII])
    assert names == TRACT_RADIUS_NAMES


def test_babble_has_one_control_frame_per_mel_frame():
    assert CONTROL_RATE_HZ == FRAME_RATE


def test_manual_lists_the_parameter_table():
    manual = (Path(__file__).parents[2] / "docs/tube.md").read_text("utf-8")
    rows = re.findall(r"^\| \d+ \| `(\w+)` \| (\S*) \| (\S+) to (\S+) \| (\S+) \|", manual, re.M)
    documented = [(name, unit, *map(float, values)) for name, unit, *values in rows]
    assert documented == [
        (parameter.name, parameter.unit, parameter.low, parameter.high, parameter.default)
        for parameter in (*VOICE, *CONTROLS)
    ]
