"""Reading a token table in wide or long form as curves, and their means by condition."""

import dataclasses
import logging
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

logger = logging.getLogger(__name__)

CONFIDENCE_LEVEL = 0.95
# The t interval of two observations is 18 standard deviations wide.
MIN_BAND_OBSERVATIONS = 3
MIN_BAND_TOKENS = 5
KEY_COLUMNS = ("speaker", "clip", "phone", "label")  # `measure` fills them in every row
CATEGORY_COLUMNS = ("ipa", "manner")
MAX_QUOTED_VALUES = 12
MAX_TABLE_BYTES = 2**30
_WIDE_COLUMN_PATTERN = re.compile(r"(?P<variable>.+)_(?P<point>\d{1,3})")
_SUMMARY_LABEL_PATTERN = re.compile(
    r"(?i)(.* )?((sub)?totals?|sum|count|means?|average|avg|median|sd|std|stdev|overall):?"
)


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
        labels, is_token = self._read_labels(text_names)
        numbers = dict(zip(numeric_names, read_numbers(self.path, numeric_names, is_token)[0].T))
        if labels.empty:
            raise InputError(f"{self.path}: there are no rows under the header")
        if self.is_long:
            values = {each: numbers[self._columns[each][None]] for each in variables}
            curves = TokenCurves(labels, numbers[POSITION_COLUMN], values)
        else:
            curves = self._melt_columns(labels, numbers, variables)
        return self._filter_rows(curves, filters)

    def _read_labels(self, names: list[str]) -> tuple[pandas.DataFrame, np.ndarray]:
        """Return the text of the tokens' rows, and the (rows,) mask that selects those rows."""
        identifying_names = [
            name for name in (*KEY_COLUMNS, *CATEGORY_COLUMNS) if name in self.column_names
        ]
        all_names = list(dict.fromkeys([*names, *identifying_names]))
        texts = pandas.DataFrame(read_texts(self.path, all_names), columns=all_names, dtype=object)
        is_token = ~find_summary_rows(texts[identifying_names])
        if summary_count := len(texts) - is_token.sum():
            message = "%s: rows left out because they are totals or name no token: %d"
            logger.info(message, self.path, summary_count)
        return texts.loc[is_token, names], is_token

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


def find_summary_rows(texts: pandas.DataFrame) -> np.ndarray:
    """Return the (rows,) mask of the totals and subtotals that were added to a token table.

    Such a row leaves at least half of the KEY_COLUMNS empty, or has no text in `texts` but a label
    such as "Total" or "s1 Mean". A token of the word "mean" also has a speaker and a clip.
    """
    is_empty = texts == ""
    key_names = [name for name in KEY_COLUMNS if name in texts and not is_empty[name].all()]
    lacks_keys = is_empty[key_names].mean(axis=1) >= 0.5
    summary_labels = list(filter(_SUMMARY_LABEL_PATTERN.fullmatch, set(texts.to_numpy().flat)))
    is_summary_label = texts.isin(summary_labels)
    is_labeled = is_summary_label.any(axis=1) & (is_summary_label | is_empty).all(axis=1)
    return (lacks_keys | is_labeled).to_numpy()


def compute_mean_curve(curves: TokenCurves, variable: Variable) -> pandas.DataFrame:
    """Return the `mean` and the confidence interval's `half_width`, indexed by position.

    One speaker's tokens are not independent of each other, so with several speakers the mean and
    its Student's t interval are over the speakers' means. With one they are over the tokens.
    `half_width` is NaN below MIN_BAND_OBSERVATIONS of those, or below MIN_BAND_TOKENS.
    """
    observations = pandas.DataFrame(
        {
            "speaker": curves.labels["speaker"].to_numpy(),
            "position": curves.positions_percent,
            "value": curves.values[variable],
        }
    ).dropna()
    token_counts = observations.groupby("position").size()
    if observations["speaker"].nunique() > 1:
        observations = observations.groupby(["speaker", "position"], as_index=False).mean()
    summary = observations.groupby("position")["value"].agg(["mean", "sem", "count"])
    critical_values = stdtrit(summary["count"] - 1, (1 + CONFIDENCE_LEVEL) / 2)
    has_band = (summary["count"] >= MIN_BAND_OBSERVATIONS) & (token_counts >= MIN_BAND_TOKENS)
    return summary.assign(half_width=(critical_values * summary["sem"]).where(has_band))
