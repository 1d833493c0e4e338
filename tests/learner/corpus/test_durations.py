import numpy as np
import pytest
import soundfile

from learner.corpus.durations import check_total_duration
from trm.errors import InputError


def test_declared_durations_are_added_until_the_limit(tmp_path):
    paths = [tmp_path / name for name in ("missing.wav", "text.wav", "a.wav", "b.flac", "c.wav")]
    paths[1].write_text("not audio")
    for path in paths[2:]:
        soundfile.write(path, np.zeros(16000), 8000)
    check_total_duration(paths, 6.1 / 3600, "use fewer")
    with pytest.raises(InputError, match="first 4 recordings, up to .*b.flac.*: use fewer"):
        check_total_duration(paths, 3.9 / 3600, "use fewer")
