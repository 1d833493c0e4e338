"""The variables of a token table: their names, their values within tokens, and their z-scores."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from learner.audio.mel import FRAME_RATE
from learner.labels.intervals import Interval, get_frame_indices
from trm.errors import InputError
from tubetalk.formats.tables import format_column_name
from tubetalk.token_tables.tokens import Token
from tubetalk.tracks.names import UNITS

Z_SCORE_UNIT = "z"
MIN_STD = 1e-6  # Below it a variable is constant, and has no z-score.


class Variable(NamedTuple):
    """A track of a result, in its own unit or as a z-score."""

    name: str
    unit: str

    @property
    def column_name(self) -> str:
        return format_column_name(self.name, self.unit)

    def to_z_score(self) -> "Variable":
        return Variable(self.name, Z_SCORE_UNIT)


# `fit` is a column of its own, averaged over each token.
VARIABLES = tuple(Variable(name, unit) for name, unit in UNITS.items() if name != "fit")


def select_variables(
    names: Iterable[str], candidates: Sequence[Variable] = VARIABLES
) -> list[Variable]:
    """Return the candidate for each name, which may include the unit and be in any letter case."""
    variables_by_name = {variable.name.lower(): variable for variable in reversed(candidates)}
    variables_by_name |= {variable.column_name.lower(): variable for variable in candidates}
    variables = []
    for name in names:
        if name.lower() not in variables_by_name:
            valid_names = ", ".join(variable.column_name for variable in candidates)
            raise InputError(f"`variables` has {name!r}, which is not one of {valid_names}")
        variables.append(variables_by_name[name.lower()])
    return list(dict.fromkeys(variables))


def sample_track(track: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Interpolate a (frames,) track linearly at `times` in seconds, of any shape.

    Beside a NaN frame, such as an unvoiced one in f0, the nearest frame's value is used.
    Times outside the recording give NaN.
    """
    track = np.asarray(track, float)
    positions = times * FRAME_RATE
    lower_indices = np.floor(positions).clip(0, len(track) - 1).astype(int)
    upper_indices = np.minimum(lower_indices + 1, len(track) - 1)
    lower, upper, weights = track[lower_indices], track[upper_indices], positions - lower_indices
    values = lower + weights * (upper - lower)
    values = np.where(np.isnan(values), np.where(weights <= 0.5, lower, upper), values)
    return np.where((positions >= 0) & (positions <= len(track)), values, np.nan)


def average_track(track: np.ndarray, tokens: Sequence[Token]) -> np.ndarray:
    """Return the mean over each token's frames, or its midpoint's value if it has no frame."""
    means = sample_track(track, np.array([(token.start + token.end) / 2 for token in tokens]))
    for index, token in enumerate(tokens):
        frame_indices = get_frame_indices(Interval(token.start, token.end, ""), len(track))
        if len(frame_indices):
            means[index] = track[frame_indices].mean()
    return means


class SpeakerStatistics:
    """The running mean and standard deviation of each variable of one speaker."""

    def __init__(self) -> None:
        self._moments: dict[Variable, np.ndarray] = {}  # the count, sum and sum of squares

    def update(self, samples: Mapping[Variable, np.ndarray]) -> None:
        for variable, values in samples.items():
            values = values[np.isfinite(values)]
            moments = np.array([len(values), values.sum(), np.square(values).sum()])
            self._moments[variable] = self._moments.get(variable, 0) + moments

    def standardize(self, variable: Variable, values: np.ndarray) -> np.ndarray:
        """Return z-scores, which are NaN if the variable is constant or has under two values."""
        count, total, square_total = self._moments[variable]
        mean = total / max(count, 1)
        variance = (square_total - total * mean) / max(count - 1, 1)
        # Rounding leaves a constant with a variance that grows with its magnitude.
        if variance <= (MIN_STD * max(abs(mean), 1)) ** 2:
            return np.full(values.shape, np.nan)
        return (values - mean) / np.sqrt(variance)
