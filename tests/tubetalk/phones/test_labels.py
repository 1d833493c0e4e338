"""The precedence of label files, the transcript and recognition."""

import numpy as np
import pytest

from learner.alignment.generated_textgrids import compute_provenance
from learner.alignment.user_dictionary import load_dictionary
from learner.labels.formats import RECOGNIZED_TIER
from learner.labels.intervals import Interval
from learner.labels.provenance import add_provenance
from learner.labels.textgrid import encode_textgrid
from tests.helpers.spoken_sentences import synthesize_words
from trm.errors import InputError
from tubetalk.phones.labels import resolve_labels

FILE_PHONES = [Interval(0, 0.2, "AA")]
RECOGNIZED_PHONES = [Interval(0, 0.2, "UW")]


def recognize(blocks):
    return RECOGNIZED_PHONES


@pytest.fixture(scope="module")
def samples():
    return synthesize_words("she")[0]


@pytest.fixture
def path(tmp_path):
    """The path of a recording that has a tier of phones and a transcript."""
    (tmp_path / "clip.TextGrid").write_bytes(encode_textgrid({"phones": FILE_PHONES}, 0.2))
    (tmp_path / "clip.txt").write_text("she")
    return tmp_path / "clip.wav"


def test_label_file_precedes_the_transcript(path, samples):
    assert resolve_labels(path, samples, recognize)[:3] == (FILE_PHONES, [], "file")


@pytest.mark.parametrize("is_in_blocks", [False, True])
def test_transcript_precedes_recognition(path, samples, is_in_blocks):
    audio = iter(np.array_split(samples, 3)) if is_in_blocks else samples
    labels = resolve_labels(path, audio, recognize, use_files=False)
    assert (labels.source, [word.label for word in labels.words]) == ("aligned", ["she"])


def test_recognition_is_the_last_source(path, samples):
    labels = resolve_labels(path, samples, recognize, use_files=False, use_transcript=False)
    assert labels == resolve_labels(None, samples, recognize)
    assert labels[:3] == (RECOGNIZED_PHONES, [], "recognized")


def test_saved_recognition_keeps_its_source(path, samples):
    path.with_suffix(".TextGrid").write_bytes(encode_textgrid({RECOGNIZED_TIER: FILE_PHONES}, 0.2))
    labels = resolve_labels(path, samples, recognize)
    assert (labels.phones, labels.source, labels.is_stored) == (FILE_PHONES, "recognized", True)


def test_best_effort_adds_aligned_words_to_stored_phones(path, samples):
    labels = resolve_labels(path, samples, recognize, best_effort=True)
    assert (labels.phones, [word.label for word in labels.words]) == (FILE_PHONES, ["she"])


def test_damaged_label_file_is_an_error_unless_best_effort(path, samples):
    path.with_suffix(".TextGrid").write_text("damaged")
    with pytest.raises(InputError, match="clip.TextGrid"):
        resolve_labels(path, samples, recognize)
    assert resolve_labels(path, samples, recognize, best_effort=True).phones == RECOGNIZED_PHONES


def write_generated_textgrid(path):
    tiers = {"words": [Interval(0, 0.2, "ah")], "phones": FILE_PHONES}
    content = add_provenance(encode_textgrid(tiers, 0.2), compute_provenance(path))
    path.with_suffix(".TextGrid").write_bytes(content)


@pytest.mark.parametrize(
    ("tier", "expected"), [(None, ["SH", "IY1"]), ("phones", ["SH", "IY1"]), ("words", ["she"])]
)
def test_generated_textgrid_is_used_until_its_transcript_changes(path, samples, tier, expected):
    path.write_bytes(b"audio")
    path.with_suffix(".txt").write_text("ah")
    write_generated_textgrid(path)
    assert resolve_labels(path, samples, recognize, tier=tier).is_stored
    path.with_suffix(".txt").write_text("she")
    labels = resolve_labels(path, samples, recognize, tier=tier)
    assert [phone.label for phone in labels.phones if phone.label] == expected


def test_user_labels_precede_a_generated_textgrid(path, samples):
    path.write_bytes(b"audio")
    write_generated_textgrid(path)
    path.with_suffix(".lab").write_text("0 0.2 OW")
    assert resolve_labels(path, samples, recognize).phones == [Interval(0, 0.2, "OW")]


def test_alphabet_and_dictionary_are_passed_on(path, samples):
    assert resolve_labels(path, samples, recognize, alphabet="other").phones[0].phone is None
    path.with_name("words.dict").write_text("she SH IH1\n")
    dictionary = load_dictionary(path.with_name("words.dict"), "en")
    labels = resolve_labels(path, samples, recognize, dictionary=dictionary, use_files=False)
    assert [phone.label for phone in labels.phones if phone.label] == ["SH", "IH1"]
