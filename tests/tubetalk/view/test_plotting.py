import pytest

from tubetalk.evaluation.figures import plot_speaker_snr
from tubetalk.view import plotting as plots


@pytest.mark.parametrize("name", [r"$\notacommand$", "not UTF-8: caf\udce9"])
def test_any_speaker_name_is_drawn(name):
    assert plots.encode_figure(plot_speaker_snr({name: [1.0, 2.0]})).startswith(b"\x89PNG")
