"""Reading a token table in wide or long form as curves, and their means by condition."""

import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas
from scipy.special import stdtrit

from trm.errors import InputError
from tubetalk.formats.tables import read_header, read_numbers, read_texts
from tubetalk.token_tables.table import POSITION_COLUMN
from tubetalk.token_tables.variables import VARIABLES, Variable

CONFIDENCE_LEVEL = 0.95
MAX_QUOTED_VALUES = 12
MAX_TABLE_BYTES = 2**30
_WIDE_COLUMN_PATTERN = re.compile(r"(?P<variable>.+)_(?P<point>\d{1,3})")


@dataclasses.dataclass(frozen=True)
class TokenCurves:
    """A table in long form: `labels` and `values` have a row per token and point."""

    labels: pandas.DataFrame  # text, by lower-case column name
    positions_percent: np.ndarray
    values: dict[Variable, np.ndarray]

    def select_rows(self, is_selected: np.ndarray) -> "TokenCurves":
        return TokenCurves(
            self.labels[is_selected],
            self.positions_percent[is_selected],
            {variable: values[is_selected] for variable, values in self.values.items()},
        )


class TokenFile:
    """A table that `tubetalk measure` wrote. Rows may be removed, and columns added."""

    def __init__(self, path: Path) -> None:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(
                f"{path}: tables are limited to 1 GiB: write Parquet, which is smaller than CSV, "
                "or measure fewer variables, points or speakers"
            )
        self.path = path
        self.column_names = read_header(path, ("speaker", "clip", "token", "phone"))
        self.is_long = POSITION_COLUMN in self.column_names
        known_variables = {
            each.column_name.lower(): each
            for variable in VARIABLES
            for each in (variable, variable.to_z_score())
        }
        # Each variable's column by point. In long form it has one, under None.
        self._columns: dict[Variable, dict[int | None, str]] = {}
        for name in self.column_names:
            match = _WIDE_COLUMN_PATTERN.fullmatch(name)
            if self.is_long and name in known_variables:
                self._columns[known_variables[name]] = {None: name}
            elif not self.is_long and match and match["variable"] in known_variables:
                variable = known_variables[match["variable"]]
                self._columns.setdefault(variable, {})[int(match["point"])] = name
        if not self._columns or "speaker" not in self.column_names:
            raise InputError(
                f"{path}: is not a table from `tubetalk measure`: it needs the column speaker, and "
                f"a variable such as jaw_50, or jaw with {POSITION_COLUMN}"
            )
        self.variables = list(self._columns)

    def read_curves(
        self,
        variables: Sequence[Variable],
        label_names: Collection[str],
        filters: Mapping[str, Collection[str]],
    ) -> TokenCurves:
        """Read the rows that have one of the listed values in each column of `filters`."""
        text_names = list(dict.fromkeys(["speaker", *label_names, *filters]))
        for name in text_names:
            if name not in self.column_names:
                raise InputError(
                    f"{self.path}: has no column {name}; it has {', '.join(self.column_names)}"
                )
        numeric_names = [name for each in variables for name in self._columns[each].values()]
        if self.is_long:
            numeric_names.append(POSITION_COLUMN)
        texts = read_texts(self.path, text_names)
        labels = pandas.DataFrame(texts, columns=text_names, dtype=object)
        numbers = dict(zip(numeric_names, read_numbers(self.path, numeric_names)[0].T))
        if labels.empty:
            raise InputError(f"{self.path}: there are no rows under the header")
        if self.is_long:
            values = {each: numbers[self._columns[each][None]] for each in variables}
            curves = TokenCurves(labels, numbers[POSITION_COLUMN], values)
        else:
            curves = self._melt_columns(labels, numbers, variables)
        return self._filter_rows(curves, filters)

    def _melt_columns(
        self,
        labels: pandas.DataFrame,
        numbers: Mapping[str, np.ndarray],
        variables: Sequence[Variable],
    ) -> TokenCurves:
        points = list(dict.fromkeys(point for each in variables for point in self._columns[each]))
        absent = np.full(len(labels), np.nan)
        values = {
            each: np.concatenate(
                [numbers.get(self._columns[each].get(point, ""), absent) for point in points]
            )
            for each in variables
        }
        positions_percent = np.repeat(np.array(points, float), len(labels))
        all_labels = pandas.concat([labels] * len(points), ignore_index=True)
        return TokenCurves(all_labels, positions_percent, values)

    def _filter_rows(
        self, curves: TokenCurves, filters: Mapping[str, Collection[str]]
    ) -> TokenCurves:
        is_selected = np.ones(len(curves.labels), bool)
        for name, selected_values in filters.items():
            column = curves.labels[name]
            if unknown_values := set(selected_values) - set(column):
                frequent_values = ", ".join(column.value_counts().index[:MAX_QUOTED_VALUES])
                raise InputError(
                    f"{self.path}: no row has {name} {min(unknown_values)!r}; "
                    f"the most frequent values are {frequent_values}"
                )
            is_selected &= column.isin(selected_values).to_numpy()
        if not is_selected.any():
            raise InputError(f"{self.path}: no row meets all the conditions of `where`")
        return curves.select_rows(is_selected)


def compute_mean_curve(curves: TokenCurves, variable: Variable) -> pandas.DataFrame:
    """Return the `mean` and the confidence interval's `half_width`, indexed by position.

    One speaker's tokens are not independent of each other, so with several speakers the mean and
    its Student's t interval are over the speakers' means. With one they are over the tokens.
    """
    observations = pandas.DataFrame(
        {
            "speaker": curves.labels["speaker"].to_numpy(),
            "position": curves.positions_percent,
            "value": curves.values[variable],
        }
    ).dropna()
    if observations["speaker"].nunique() > 1:
        observations = observations.groupby(["speaker", "position"], as_index=False).mean()
    summary = observations.groupby("position")["value"].agg(["mean", "sem", "count"])
    critical_values = stdtrit(summary["count"] - 1, (1 + CONFIDENCE_LEVEL) / 2)
    return summary.assign(half_width=critical_values * summary["sem"])
