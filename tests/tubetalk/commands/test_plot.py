"""`tubetalk plot` on tables with known means."""

import numpy as np
import pandas
import pytest
from matplotlib.collections import LineCollection
from scipy import stats

from tests.helpers.cli import run_cli
from tubetalk.commands.plot import PlotOptions, build_figure
from tubetalk.token_tables.figures import compute_ellipse

FORMANTS_HZ = {"i": (300, 2300), "ɑ": (750, 1100), "u": (330, 900)}
POINTS = (20, 50, 80)


@pytest.fixture
def tokens():
    """Vowels whose velum opens by 0.01 cm² per percent before a nasal."""
    rng = np.random.default_rng(0)
    rows = []
    for index in range(240):
        ipa, speaker_index = list(FORMANTS_HZ)[index % 3], index % 4
        is_nasal = index >= 180
        row = {"speaker": f"s{speaker_index}", "ipa": ipa, "manner": "vowel"}
        row["next_manner"] = "nasal" if is_nasal else "$stop$"
        for point in POINTS:
            velum = 0.01 * point * is_nasal + 0.02 * speaker_index + rng.normal(0, 0.02)
            f1_hz, f2_hz = rng.normal(FORMANTS_HZ[ipa], (20, 60))
            row[f"velum_opening_cm2_{point}"] = velum
            row[f"F1_Hz_{point}"], row[f"F2_Hz_{point}"] = f1_hz, f2_hz
        rows.append(row)
    return pandas.DataFrame(rows)


@pytest.fixture
def table_path(tokens, tmp_path):
    tokens.to_csv(tmp_path / "tokens.csv", index=False)
    return tmp_path / "tokens.csv"


def plot_velum(path, **options):
    options = PlotOptions(table=path, variables=("velum_opening",), by=("next_manner",), **options)
    (axes,) = build_figure(options).axes
    return axes


def get_band(axes, condition_index, position):
    vertices = axes.collections[condition_index].get_paths()[0].vertices
    values = vertices[vertices[:, 0] == position, 1]
    return values.min(), values.max()


def test_band_is_the_t_interval_over_speaker_means(tokens, table_path):
    axes = plot_velum(table_path)
    assert axes.lines[0].get_ydata() == pytest.approx([0.03] * 3, abs=0.01)
    assert axes.lines[1].get_ydata() == pytest.approx([0.23, 0.53, 0.83], abs=0.01)
    means = tokens[tokens.next_manner == "nasal"].groupby("speaker").velum_opening_cm2_50.mean()
    assert get_band(axes, 1, 50) == pytest.approx(stats.ttest_1samp(means, 0).confidence_interval())
    legend_texts = [text.get_text() for text in axes.figure.legends[0].texts]
    assert legend_texts == [r"\$stop\$ (n = 180, 4 speakers)", "nasal (n = 60, 4 speakers)"]


def test_band_of_one_speaker_is_over_tokens(tokens, table_path):
    axes = plot_velum(table_path, where=("speaker=s1", "next_manner=nasal"))
    values = tokens.query("speaker == 's1' and next_manner == 'nasal'").velum_opening_cm2_80
    assert get_band(axes, 0, 80) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )


def test_long_parquet_and_spreadsheet_forms_give_the_same_curves(tokens, table_path, tmp_path):
    stubs = ["velum_opening_cm2", "F1_Hz", "F2_Hz"]
    long = pandas.wide_to_long(tokens.reset_index(), stubs, "index", "position_percent", sep="_")
    long.reset_index().to_parquet(tmp_path / "long.parquet")
    tokens[::-1].rename(columns=str.upper).to_csv(tmp_path / "sheet.csv", sep=";", decimal=",")
    expected = plot_velum(table_path).lines[1].get_xydata()
    for name in ("long.parquet", "sheet.csv"):
        np.testing.assert_allclose(plot_velum(tmp_path / name).lines[1].get_xydata(), expected)


@pytest.mark.parametrize(
    "summary_row",
    [
        {"speaker": "Total"},
        {},
        {"speaker": "Max"},
        {"speaker": "s1 Average", "next_manner": "nasal"},
        {"speaker": "s1", "clip": "Mittelwert"},
        {"phone": "iy", "ipa": "i", "manner": "vowel"},
        dict.fromkeys(("speaker", "clip", "phone", "label"), "Mean"),
        {"velum_opening_cm2_20": "Mean:", "velum_opening_cm2_80": "#DIV/0!"},
    ],
)
def test_summary_row_is_not_data(tokens, table_path, summary_row, caplog):
    tokens = tokens.assign(clip="total", phone="mean", label="mean").replace("s0", "Mean")
    tokens.to_csv(table_path, index=False)
    expected = plot_velum(table_path)
    summary = pandas.DataFrame([dict(tokens.sum(numeric_only=True)) | summary_row])
    pandas.concat([tokens[:100], summary, tokens[100:], summary]).to_csv(table_path, index=False)
    with caplog.at_level("INFO"):
        axes = plot_velum(table_path)
    assert "totals or name no token: 2" in caplog.text
    assert axes.figure.legends[0].texts[1].get_text() == "nasal (n = 60, 4 speakers)"
    for line, expected_line in zip(axes.lines, expected.lines, strict=True):
        np.testing.assert_allclose(line.get_xydata(), expected_line.get_xydata())


@pytest.mark.parametrize(
    ("speakers", "has_interval"),
    [("ab", False), ("ababab", False), ("aaa", False), ("abcabc", True)],
)
def test_band_of_a_tiny_group_does_not_flatten_the_panel(
    tokens, table_path, speakers, has_interval
):
    rare = tokens[: len(speakers)].assign(speaker=list(speakers), next_manner="rare")
    for point in POINTS:
        rare[f"velum_opening_cm2_{point}"] = np.resize([-1, 2, 0.5], len(speakers))
    pandas.concat([tokens, rare]).to_csv(table_path, index=False)
    axes = plot_velum(table_path)
    low, high = axes.get_ylim()
    assert -0.4 < low < 0 and 0.86 < high < 1.4
    interval = axes.collections[2]
    assert bool(interval.get_paths()) == isinstance(interval, LineCollection) == has_interval
    caption = axes.get_figure(root=False).get_supxlabel()
    assert ("no band for fewer than 5 tokens, or for 2 speakers" in caption) != has_interval


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_text_columns_and_the_outlier_flag_select_rows(tokens, tmp_path, suffix):
    is_outlier = tokens.index >= 236
    tokens = tokens.assign(outlier=is_outlier * 1.0, flags=np.where(is_outlier, "F2 f0", ""))
    tokens = tokens.assign(next_word="total", tier_jaw_50="casual")
    path = tmp_path / f"tokens{suffix}"
    tokens.to_csv(path) if suffix == ".csv" else tokens.to_parquet(path)
    for filters, count in (((), 60), (("outlier=0", "tier_jaw_50=casual"), 56), (("flags=",), 56)):
        legend = plot_velum(path, where=filters).figure.legends[0]
        assert legend.texts[1].get_text() == f"nasal (n = {count}, 4 speakers)"


def test_vowel_space_has_ipa_labels_at_the_means(tokens, table_path):
    (axes,) = build_figure(PlotOptions(table=table_path, kind="vowels")).axes
    assert axes.xaxis_inverted() and axes.yaxis_inverted()
    assert {text.get_text() for text in axes.texts} == set(FORMANTS_HZ)
    for text, ellipse in zip(axes.texts, axes.patches, strict=True):
        means = tokens.loc[tokens.ipa == text.get_text(), ["F2_Hz_50", "F1_Hz_50"]].mean()
        assert text.get_position() == pytest.approx(tuple(means))
        assert (ellipse.width, ellipse.height) == pytest.approx((120, 40), rel=0.25)


def test_ellipse_follows_the_principal_axis():
    points = np.random.default_rng(0).normal(0, (3, 1), (5000, 2))
    rotated = (points @ [1, 1j]) * np.exp(1j * np.radians(30))
    width, height, angle = compute_ellipse(np.column_stack([rotated.real, rotated.imag]))
    assert (width, height, angle % 180) == pytest.approx((6, 2, 30), rel=0.05)


def test_default_figure_has_both_parts_and_is_not_replaced(table_path):
    assert len(build_figure(PlotOptions(table=table_path)).axes) == 4
    run_cli("plot", table_path)
    assert table_path.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(SystemExit, match="already exists"):
        run_cli("plot", table_path)


def test_pdf_has_no_type_3_font(table_path, tmp_path):
    run_cli("plot", table_path, "--kind", "vowels", "--out", tmp_path / "vowels.pdf")
    content = (tmp_path / "vowels.pdf").read_bytes()
    assert b"/FontFile2" in content and b"/Type3" not in content


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("--by dialect", "has no column dialect"),
        ("--by F1_Hz_20", "240 conditions"),
        ("--where manner", "COLUMN=VALUE"),
        ("--where manner=vowels", "no row has manner 'vowels'; the most frequent values are vowel"),
        ("--variables jaw", "not one of velum_opening_cm2, F1_Hz, F2_Hz"),
        ("--kind vowels --variables F1", "needs the variables F1 and F2"),
        ("--out figure.doc", "must end in"),
    ],
)
def test_invalid_arguments_are_explained(table_path, arguments, message):
    with pytest.raises(SystemExit, match=message):
        run_cli("plot", table_path, *arguments.split())


@pytest.mark.parametrize("name", ["other.csv", "other.parquet"])
def test_other_files_are_refused_by_name(tmp_path, name):
    (tmp_path / name).write_text("time_s,jaw\n0,1\n")
    with pytest.raises(SystemExit, match=f"{name}: is not"):
        run_cli("plot", tmp_path / name)
