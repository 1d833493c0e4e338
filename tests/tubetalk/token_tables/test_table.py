"""Token tables from synthetic tracks, and how other programs read them."""

import io
import shutil
import subprocess
import tracemalloc

import numpy as np
import pandas
import pytest

from learner.audio.mel import FRAME_RATE
from learner.labels.intervals import Interval, assign_alphabet
from tubetalk.formats.tables import escape_text, read_texts, unescape_text
from tubetalk.token_tables.table import TableConfig, TokenTable, measure_clip
from tubetalk.token_tables.tokens import is_phone_tier, make_tokens
from tubetalk.token_tables.variables import sample_track, select_variables

TIMES = np.arange(4 * FRAME_RATE) / FRAME_RATE
SCORES = {"fit": TIMES, "clip_fit": np.full(len(TIMES), 0.8)}
PHONES = [(0, 0.1, ""), (0.1, 0.2, "M"), (0.2, 0.5, "AE1"), (0.5, 0.6, "N"), (0.6, 0.7, "sil")]
PHONES += [(0.7, 0.8, "AH0")]
WORDS = [Interval(0.1, 0.6, "man"), Interval(0.7, 0.8, "a")]
CONVERTIBLE_LABELS = ["NA", "=", "=1+1", "@", "-", "+x", "null", "nan", "true", "007", "1e5"]
CONVERTIBLE_LABELS += ["1-2", "MARCH1", "#N/A", "3:", "'NA", "'t", "2024-01-02", "123456789012"]
PLAIN_LABELS = ["ʃ", "a,b", 'say "a"', "'tis", "1284", "may", "t", "slt_01", "1284-1180-0002"]
R_SCRIPT = """
if (!all(sapply(c("readr", "mgcv"), requireNamespace, quietly = TRUE))) quit(status = 77)
options(warn = 2)
tokens <- readr::read_csv("tokens.csv", show_col_types = FALSE)
stopifnot(nrow(readr::problems(tokens)) == 0, names(tokens) == make.names(names(tokens)))
stopifnot(is.character(tokens$phone), !anyNA(tokens$phone), is.character(tokens$word))
stopifnot(is.numeric(tokens$jaw), is.numeric(tokens$jaw_z), is.numeric(tokens$start_s))
writeLines(unique(tokens$phone), "phones.txt", useBytes = TRUE)
tokens$speaker <- factor(tokens$speaker)
fit <- mgcv::bam(jaw ~ s(position_percent, k = 5) + s(speaker, bs = "re"), data = tokens)
cat(diff(predict(fit, data.frame(position_percent = c(0, 100), speaker = "a"))))
"""


def write_table(path, jaw_by_speaker, intervals=None, words=WORDS, points=(20, 50, 80), **options):
    config = TableConfig(variables=select_variables(["jaw"]), points_percent=points, **options)
    table = TokenTable(config, io.BytesIO())
    tokens = make_tokens(intervals or assign_alphabet(PHONES))
    # Threads finish in any order.
    for index, (speaker, jaw) in reversed(list(enumerate(jaw_by_speaker))):
        measurements = measure_clip(SCORES | {"jaw": jaw}, tokens, words, "file", config)
        table.add_clip(index, f"clip{index}", [(speaker, measurements)])
    table.write(path)
    return pandas.read_csv(path) if path.suffix == ".csv" else pandas.read_parquet(path)


def make_intervals(labels):
    return [Interval(index / 10, (index + 1) / 10, label) for index, label in enumerate(labels)]


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_wide_table_has_a_row_per_phone(tmp_path, suffix):
    table = write_table(tmp_path / f"tokens{suffix}", [("a", 10 * TIMES), ("b", -TIMES)])
    assert list(table.speaker) == list("aaaabbbb")
    assert list(table.token) == list(range(1, 9))
    rows = table[table["clip"] == "clip0"]
    assert list(rows.word) == ["man", "man", "man", "a"]
    assert list(rows.phone) == ["m", "ae", "n", "ax"]
    assert list(rows.ipa) == ["m", "æ", "n", "ə"]
    assert list(rows.previous_phone) == ["pau", "m", "ae", "pau"]
    assert list(rows.next_phone) == ["ae", "n", "pau", "pau"]
    assert list(rows.next_manner) == ["vowel", "nasal", "pause", "pause"]
    np.testing.assert_array_equal(rows.stress, [np.nan, 1, np.nan, 0])
    vowel = rows.iloc[1]
    assert (vowel.label, vowel.start_s, vowel.end_s) == ("AE1", 0.2, 0.5)
    assert [vowel.jaw_20, vowel.jaw_50, vowel.jaw_80] == pytest.approx([2.6, 3.5, 4.4])
    assert vowel.fit == pytest.approx(0.35, abs=1 / FRAME_RATE)


def test_context_columns_follow_the_variables(tmp_path):
    write_table(tmp_path / "tokens.csv", [("a", TIMES)])
    table = pandas.read_csv(tmp_path / "tokens.csv", keep_default_na=False)
    assert list(table.columns[-8:-5]) == ["jaw_80", "outlier", "flags"]
    assert list(table.previous_word) == ["", "", "", "man"]
    assert list(table.next_word) == ["a", "a", "a", ""]
    assert list(table.position_in_word) == ["initial", "medial", "final", "only"]
    assert list(table.place) == ["bilabial", "", "alveolar", ""]


def test_label_markup_is_not_part_of_the_phone():
    tokens = make_tokens([Interval(0, 1, "pʰ_B", "ipa"), Interval(1, 2, "eng1_E", "other")])
    assert [token.phone for token in tokens] == ["pʰ", "eng1"]
    assert [token.label for token in tokens] == ["pʰ_B", "eng1_E"]


def flag_vowels(path, clips):
    """Each clip is a speaker, a vowel, its F2, the tube's F2 and the clip's fit."""
    config = TableConfig(variables=select_variables(["F2"]), points_percent=[50])
    table = TokenTable(config, io.BytesIO())
    for index, (speaker, label, *values) in enumerate(clips):
        tracks = dict(zip(("F2", "tube_F2", "clip_fit"), np.outer(values, np.ones(len(TIMES)))))
        tokens = make_tokens([Interval(0, 1, label)])
        measurements = measure_clip(SCORES | tracks, tokens, [], "file", config)
        table.add_clip(index, "clip", [(speaker, measurements)])
    table.write(path)
    return pandas.read_csv(path, keep_default_na=False)


def test_outliers_are_found_within_each_speaker_and_vowel(tmp_path):
    groups = {("a", "UW1"): [880, 900, 910, 950, 930, 870, 1500, 1520]}
    groups |= {("a", "IY1"): [2200] * 5, ("b", "UW1"): [1500] * 5, ("a", "L"): [900] * 5 + [2000]}
    clips = [(*key, f2_hz, f2_hz, 0.8) for key, values in groups.items() for f2_hz in values]
    table = flag_vowels(tmp_path / "tokens.csv", clips)
    assert list(table.index[table.outlier == 1]) == [6, 7]


def test_lone_token_is_flagged_if_implausible_or_poorly_fitted(tmp_path):
    clips = [("a", "AO1", 2500, 900, 0.8), ("b", "AO1", 300, 300, 0.2), ("c", "AO1", 900, 900, 0.2)]
    table = flag_vowels(tmp_path / "tokens.csv", [*clips, ("d", "AO1", 900, 1000, 0.8)])
    assert list(table["flags"]) == ["F2", "F2 poor_fit", "poor_fit", ""]
    assert list(table.outlier) == [1, 1, 0, 0]


def test_long_table_holds_the_values_of_the_wide_one(tmp_path):
    clips = [("a", np.sin(9 * TIMES)), ("b", np.cos(7 * TIMES))]
    wide = write_table(tmp_path / "wide.csv", clips, has_z_scores=True)
    long = write_table(tmp_path / "long.csv", clips, has_z_scores=True, is_long=True)
    for name in ("jaw", "jaw_z"):
        pivoted = long.pivot(index="token", columns="position_percent", values=name)
        np.testing.assert_array_equal(pivoted, wide[[f"{name}_{point}" for point in (20, 50, 80)]])
    assert list(long.time_s[:3]) == [0.12, 0.15, 0.18]


def test_z_scores_are_per_speaker_and_pool_its_clips(tmp_path):
    clips = [
        ("a", TIMES),
        ("b", 500 + 30 * TIMES),
        ("a", TIMES + 1),
        ("constant", 0 * TIMES + 17.3),
    ]
    table = write_table(tmp_path / "tokens.parquet", clips, has_z_scores=True, is_long=True)
    jaw = table[table.speaker != "constant"].groupby("speaker").jaw
    expected = jaw.transform(lambda values: (values - values.mean()) / values.std())
    np.testing.assert_allclose(table.jaw_z[expected.index], expected)
    assert table.jaw_z[table.speaker == "constant"].isna().all()


def test_sampling_neither_bridges_nan_nor_extrapolates():
    track = np.array([100, 110, np.nan, 130])
    positions = np.array([-1, 0.5, 1, 1.4, 1.6, 2.6, 3.5, 5])
    expected = [np.nan, 105, 110, 110, np.nan, 130, 130, np.nan]
    np.testing.assert_allclose(sample_track(track, positions / FRAME_RATE), expected)


def test_ipa_tier_keeps_its_contrasts():
    labels = ["pʰ", "ˈaː", "p", "ø"]
    tokens = make_tokens(assign_alphabet([interval[:3] for interval in make_intervals(labels)]))
    assert [token.phone for token in tokens] == ["pʰ", "aː", "p", "ø"]
    assert [token.stress for token in tokens] == [None, 1, None, None]
    assert [token.manner for token in tokens] == ["stop", "vowel", "stop", "vowel"]


def test_word_tier_is_not_read_as_phones():
    intervals = make_intervals(["take", "a", "", "breath", "now"])
    assert not is_phone_tier(intervals)
    tokens = make_tokens(intervals, are_phones=False)
    assert [token.phone for token in tokens] == ["take", "a", "breath", "now"]
    assert {token.manner for token in tokens} == {""}


def test_only_convertible_labels_are_escaped():
    assert [escape_text(label) for label in PLAIN_LABELS] == PLAIN_LABELS
    for label in CONVERTIBLE_LABELS:
        assert escape_text(label) == f"'{label}"
    for label in CONVERTIBLE_LABELS + PLAIN_LABELS:
        assert unescape_text(escape_text(label)) == label


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_labels_survive_a_round_trip(tmp_path, suffix):
    labels = CONVERTIBLE_LABELS + PLAIN_LABELS
    path = tmp_path / f"tokens{suffix}"
    table = write_table(path, [("a", TIMES)], make_intervals(labels))
    assert table.label.notna().all()
    assert list(read_texts(path, ["label"])[:, 0]) == labels


def test_table_saved_by_pandas_or_r_keeps_its_stress_labels(tmp_path):
    path = tmp_path / "tokens.csv"
    write_table(path, [("a", TIMES)]).to_csv(path, na_rep="NA")
    assert list(read_texts(path, ["stress"])[:, 0]) == ["", "1", "", "0"]


def test_memory_does_not_grow_with_the_clip_count(tmp_path):
    config = TableConfig(variables=select_variables(["jaw"]), points_percent=range(101))
    tokens = make_tokens(make_intervals(["AA1"] * 20))

    def measure_peak_bytes(clip_count):
        with (tmp_path / "spool").open("w+b") as spool_file:
            table = TokenTable(config, spool_file)
            tracemalloc.start()
            for index in range(clip_count):
                clip = measure_clip(SCORES | {"jaw": TIMES}, tokens, [], "file", config)
                table.add_clip(index, "clip", [("speaker", clip)])
            table.write(tmp_path / "tokens.csv")
            _, peak_bytes = tracemalloc.get_traced_memory()
            tracemalloc.stop()
        return peak_bytes

    assert measure_peak_bytes(40) < 1.5 * measure_peak_bytes(4)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_table_loads_in_readr_and_fits_in_mgcv(tmp_path):
    labels = CONVERTIBLE_LABELS + PLAIN_LABELS
    clips = [(speaker, TIMES + offset) for offset, speaker in enumerate("abc")]
    options = {"points": range(0, 101, 10), "is_long": True, "has_z_scores": True}
    words = [Interval(0, 3, "t")]  # on its own, readr would read it as TRUE
    write_table(tmp_path / "tokens.csv", clips, make_intervals(labels), words, **options)

    (tmp_path / "script.R").write_text(R_SCRIPT)
    process = subprocess.run(["Rscript", "script.R"], cwd=tmp_path, capture_output=True, text=True)
    if process.returncode == 77:
        pytest.skip("needs the R packages readr and mgcv")
    assert process.returncode == 0, process.stderr
    assert float(process.stdout) == pytest.approx(0.1, abs=0.01)  # each token lasts 0.1 s
    cells = (tmp_path / "phones.txt").read_text("utf-8").splitlines()
    assert set(CONVERTIBLE_LABELS + ["a,b", 'say "a"']) <= set(map(unescape_text, cells))
