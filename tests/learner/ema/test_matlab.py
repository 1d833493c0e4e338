import io
import struct

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from learner.ema import matlab
from learner.ema.matlab import load_mat_variables

# Offsets in an uncompressed file whose only variable is a matrix with a short name.
FLAGS_OFFSET, SHAPE_SIZE_OFFSET, FIRST_DIMENSION_OFFSET, VALUE_TYPE_OFFSET = 144, 156, 160, 176


def encode_mat(variables, do_compression=False):
    content = io.BytesIO()
    scipy.io.savemat(content, variables, do_compression=do_compression)
    return content.getvalue()


@pytest.mark.parametrize("do_compression", [False, True])
def test_every_class_loads_as_in_scipy(do_compression):
    variables = {
        "numbers": np.arange(6, dtype=np.int16).reshape(2, 3),
        "nested": {"text": "ʃ", "empty": [], "cells": np.array([1j, "ab", {}], object)},
    }
    content = encode_mat({"sparse": scipy.sparse.eye(3000, 2)} | variables, do_compression)
    expected = scipy.io.loadmat(io.BytesIO(content), squeeze_me=True)
    del expected["sparse"]
    assert repr(load_mat_variables(content)) == repr(expected)


@pytest.mark.parametrize(
    ("value", "offset", "word", "message"),
    [
        (1.0, VALUE_TYPE_OFFSET, 14, "type code 14"),
        (1.0, VALUE_TYPE_OFFSET, 60_000, "type code 60000"),
        (1.0, FLAGS_OFFSET, matlab.COMPLEX_FLAG | 6, "truncated"),
        ("text", SHAPE_SIZE_OFFSET, 0, "0 dimensions"),
        (np.array([1], object), FIRST_DIMENSION_OFFSET, 2**31 - 1, "2147483647 items in"),
    ],
)
def test_damage_that_scipy_does_not_check_is_refused(value, offset, word, message):
    content = bytearray(encode_mat({"a": value}))
    struct.pack_into("=I", content, offset, word)
    with pytest.raises(ValueError, match=message):
        load_mat_variables(bytes(content))


def test_decompressed_size_is_limited(monkeypatch):
    monkeypatch.setattr(matlab, "MAX_DECOMPRESSED_BYTES", 1000)
    with pytest.raises(ValueError, match="limited"):
        load_mat_variables(encode_mat({"a": np.zeros(80), "b": np.zeros(80)}, do_compression=True))
