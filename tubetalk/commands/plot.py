"""`tubetalk plot`: a figure of the table that `tubetalk measure` wrote."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import tyro

from trm.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tubetalk.token_tables.variables import Variable

FIGURE_SUFFIXES = (".png", ".pdf", ".svg")
PRINT_DPI = 200
DEFAULT_CONDITION_COLUMN = "manner"
VOWEL_LABEL_COLUMNS = ("manner", "ipa")
# The pairs that a vowel space can show, in order of preference.
FORMANT_PAIRS = (("F1", "F2"), ("tube_F1", "tube_F2"))


@dataclass(frozen=True, kw_only=True)
class PlotOptions:
    """Draw mean curves by condition with confidence bands, and a vowel space.

    Example: tubetalk plot tokens.csv --variables velum_opening --by next_manner
    --where manner=vowel next_manner=nasal,stop
    """

    table: tyro.conf.Positional[Path]
    """A .csv or .parquet table from `tubetalk measure`, in wide or long form."""
    out: Path | None = None
    """The figure, as .png, .pdf or .svg. Default: a .png beside the table."""
    kind: Literal["auto", "curves", "vowels"] = "auto"
    """auto draws curves, and also a vowel space if the variables include F1 and F2."""
    variables: tuple[str, ...] = ()
    """The variables to draw. NAME_z selects z-scores. Default: all, as z-scores if present."""
    by: tuple[str, ...] = ()
    """The columns whose values define the conditions. Default: manner for curves."""
    where: tuple[str, ...] = ()
    """Keep the rows that meet every COLUMN=VALUE or COLUMN=VALUE,VALUE."""
    overwrite: bool = False
    """Replace an earlier figure."""


def run_plot(options: PlotOptions) -> None:
    from learner.storage.atomic import write_atomically
    from tubetalk.formats.output_paths import check_output_paths
    from tubetalk.view.plotting import encode_figure

    if not options.table.is_file():
        raise InputError(f"{options.table}: no such file")
    output_path = options.out or options.table.with_suffix(FIGURE_SUFFIXES[0])
    suffix = output_path.suffix.lower()
    if suffix not in FIGURE_SUFFIXES:
        raise InputError(f"{output_path}: `out` must end in {' or '.join(FIGURE_SUFFIXES)}")
    check_output_paths([output_path], [options.table], options.overwrite)
    content = encode_figure(build_figure(options), suffix.removeprefix("."), PRINT_DPI)
    write_atomically(output_path, content)
    print(f"Wrote {output_path}")


def build_figure(options: PlotOptions) -> "Figure":
    from tubetalk.token_tables.curves import TokenFile
    from tubetalk.token_tables.figures import (
        plot_token_table,
        select_vowel_midpoints,
        split_conditions,
    )
    from tubetalk.token_tables.variables import select_variables

    file = TokenFile(options.table)
    variables = select_variables(options.variables, file.variables) or [
        each
        for each in file.variables
        if each.to_z_score() == each or each.to_z_score() not in file.variables
    ]
    by = list(dict.fromkeys(name.lower() for name in options.by))
    curve_by = by or [name for name in [DEFAULT_CONDITION_COLUMN] if name in file.column_names]
    has_vowel_labels = set(VOWEL_LABEL_COLUMNS) <= set(file.column_names)
    formants = _find_formants(variables) if has_vowel_labels and options.kind != "curves" else []
    curves = file.read_curves(
        variables,
        [*curve_by, *(VOWEL_LABEL_COLUMNS if formants else ())],
        _parse_filters(options.where),
    )

    curve_conditions = split_conditions(curves, curve_by) if options.kind != "vowels" else {}
    vowel_conditions = {}
    if formants and len((vowels := select_vowel_midpoints(curves, formants)).labels):
        # The vowels are labeled anyway, so colors are left to any other condition.
        vowel_by = [name for name in by if name not in ("phone", "label", *VOWEL_LABEL_COLUMNS)]
        vowel_conditions = split_conditions(vowels, vowel_by)
    elif options.kind == "vowels":
        raise InputError(
            f"{options.table}: a vowel space needs the variables F1 and F2, the columns "
            f"{' and '.join(VOWEL_LABEL_COLUMNS)}, and a voiced vowel among the selected rows"
        )
    title = ", ".join(curve_by)
    return plot_token_table(curve_conditions, variables, vowel_conditions, formants, title)


def _find_formants(variables: Sequence["Variable"]) -> list["Variable"]:
    """Return F1 and F2, or nothing if `variables` lacks either."""
    variables_by_name = {variable.name: variable for variable in variables}
    for names in FORMANT_PAIRS:
        if all(name in variables_by_name for name in names):
            return [variables_by_name[name] for name in names]
    return []


def _parse_filters(conditions: Sequence[str]) -> dict[str, list[str]]:
    filters: dict[str, list[str]] = {}
    for condition in conditions:
        name, separator, values = condition.partition("=")
        if not (name and separator):
            raise InputError(f"`where` has {condition!r}, but takes the form COLUMN=VALUE,VALUE")
        filters.setdefault(name.strip().lower(), []).extend(map(str.strip, values.split(",")))
    return filters
