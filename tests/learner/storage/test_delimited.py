import numpy as np
import pytest

from learner.storage.delimited import read_numeric_columns, read_rows
from trm import InputError


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("x,y\n-1.5,1\n2,\n", "utf-8"),
        ("Title\r\n\r\nY;note;X\r\nTRUE;a;\N{MINUS SIGN}1,5\r\n;;\r\nNA;b;2\r\n", "utf-8-sig"),
        ('"x"\t"y"\n-1.5\t1\n2\n', "utf-16"),
    ],
)
def test_table_dialects_give_the_same_values(tmp_path, text, encoding):
    (tmp_path / "a.csv").write_text(text, encoding)
    values, _ = read_numeric_columns(tmp_path / "a.csv", ["x", "y"])
    np.testing.assert_array_equal(values, [[-1.5, 1], [2, np.nan]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "missing: x, y"),
        ("x,z\n1,2\n", "missing: y"),
        ("x,y,y\n1,2,3\n", "y appears twice"),
        ("x,y\n1,2,3\n", "row 2: it has more cells"),
        ("x,y\n1,2\n\n1,two\n", "row 4: y is 'two'"),
    ],
)
def test_errors_name_the_cause(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_numeric_columns(tmp_path / "a.csv", ["x", "y"])


@pytest.mark.parametrize("last_label", ["t", '"a'])
def test_a_stray_quote_does_not_merge_rows(tmp_path, last_label):
    (tmp_path / "a.tsv").write_text(f'clip\tphone\na\tp\na\t"i:\na\t{last_label}\n')
    with pytest.raises(InputError, match="a.tsv, row 3: .*unclosed double quote"):
        list(read_rows(tmp_path / "a.tsv", ["clip", "phone"]))
