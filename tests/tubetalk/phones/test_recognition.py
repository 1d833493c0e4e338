import numpy as np
import pytest

import tubetalk
from tests.helpers.spoken_sentences import synthesize_words
from trm.errors import InputError
from tubetalk.phones import recognition as phone_recognition
from tubetalk.phones.recognition import decode_phones


def make_log_posteriors(frame_phones):
    return np.log(np.where(np.eye(4, dtype=bool)[frame_phones], 0.97, 0.01))


def test_decoding_recovers_the_target_phones_and_removes_single_frames():
    frame_phones = 6 * [0] + [3] + 4 * [0] + 5 * [2] + 8 * [1]
    assert decode_phones(make_log_posteriors(frame_phones)) == [(0, 0), (11, 2), (16, 1)]


@pytest.mark.parametrize("frame_count", [1, 2, 3, 200])
def test_decoded_phones_have_the_minimum_duration(frame_count):
    path = decode_phones(
        make_log_posteriors(np.random.default_rng(0).integers(4, size=frame_count))
    )
    starts = [start for start, _ in path]
    assert starts[0] == 0
    assert min(np.diff([*starts, frame_count])) >= min(
        phone_recognition.MIN_PHONE_FRAMES, frame_count
    )


def test_phones_keep_their_times_across_windows():
    samples, _ = synthesize_words("she")
    period = np.pad(samples, (0, 5 * 16000 - len(samples)))
    phones = tubetalk.load().phone_recognizer.recognize_blocks(26 * [period])
    assert phones[-1].end == 130
    assert [each.end for each in phones[:-1]] == [each.start for each in phones[1:]]
    speech_midpoints = [(each.start + each.end) / 2 for each in phones if each.label]
    assert {int(time // 5) for time in speech_midpoints} == set(range(26))
    assert max(time % 5 for time in speech_midpoints) < len(samples) / 16000


def test_model_trained_without_labels_is_refused():
    recognizer = tubetalk.load(tubetalk.UNGUIDED_MODEL).phone_recognizer
    with pytest.raises(InputError, match="not trained with phone labels"):
        recognizer.recognize_blocks([synthesize_words("she")[0]])
