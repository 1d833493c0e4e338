"""Encoding tables."""

import numpy as np

from tubetalk.formats.tables import encode_csv, encode_records


def test_file_names_stay_text_in_a_spreadsheet():
    assert encode_records([{"clip": "=1+1", "snr": -1.0}]).endswith(b"'=1+1,-1.0\r\n")


def test_csv_rounds_numbers_and_leaves_nan_empty():
    columns = {
        "time_s": np.array([0, 0.0125]),
        "constant": np.array([1.23456, 1.23456]),
        "f0_Hz": np.array([np.nan, -1e-9]),
    }
    assert encode_csv(columns) == b"time_s,constant,f0_Hz\n0,1.2346,\n0.0125,1.2346,0\n"


def test_csv_numbers_have_no_exponent_or_trailing_zero():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=5000) * 10.0 ** rng.integers(-5, 7, 5000)).round(4) + 0.0
    lines = encode_csv({"time_s": values, "rounded": values.round()}).decode().splitlines()
    assert lines[1:] == [f"{value:.12g},{value.round() + 0:.12g}" for value in values]
