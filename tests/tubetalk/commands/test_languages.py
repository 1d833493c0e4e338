import dataclasses
from types import SimpleNamespace

import numpy as np
import pandas
import pytest
import soundfile

import tubetalk
from learner.labels.formats import find_phones, find_words
from learner.labels.intervals import Interval
from learner.labels.textgrid import encode_textgrid
from tests.helpers.cli import run_cli
from tests.helpers.planted_features import plant_features
from tests.helpers.spoken_sentences import synthesize_phones, synthesize_words
from trm.phonological_features import FEATURE_NAMES
from tubetalk.phones.recognition import PhoneRecognizer

PHONES = "_ b ɔ̃ ʒ u ʁ _"


@pytest.fixture
def recording(tmp_path, monkeypatch):
    """A clip of 0.7 s, in which the model is made to hear PHONES."""
    monkeypatch.setattr(PhoneRecognizer, "predict_features", lambda *_: plant_features(PHONES))
    (tmp_path / "clips").mkdir()
    soundfile.write(tmp_path / "clips/a.wav", synthesize_phones("pau b ao zh uw")[:11200], 16000)
    return tmp_path / "clips/a.wav"


def align_in_place(path, *options):
    run_cli("align", path, "--out", path.parent, *options)
    phones = find_phones(path)
    assert {phone.alphabet for phone in phones if phone.label} == {"ipa"}
    return " ".join(phone.label.strip("ˈ") or "_" for phone in phones)


def measure_tokens(path, *options):
    output_path = path.with_suffix(".parquet")
    run_cli("measure", path, "--out", output_path, "--gestures", "--overwrite", *options)
    return pandas.read_parquet(output_path).fillna({"place": "", "articulator": ""})


def test_phones_without_a_transcript_are_ipa(recording):
    assert align_in_place(recording, "--language", "ipa") == PHONES


def test_other_language_makes_the_textgrid_stale(recording):
    recording.with_suffix(".txt").write_text("Bonjour !")
    dictionary_path = recording.with_name("words.dict")
    dictionary_path.write_text("bonjour b ɔ̃ ʒ u χ", "utf-8")
    assert align_in_place(recording, "--dictionary", dictionary_path) == "_ b ɔ̃ ʒ u χ _"
    assert measure_tokens(recording, "--language", "fr").phone.iloc[-1] == "ʁ"
    assert align_in_place(recording, "--language", "fr") == PHONES
    assert [word.label for word in find_words(recording)] == ["bonjour"]


def test_common_voice_needs_no_option(recording):
    table_text = "path\tsentence\tlocale\na.wav\tBonjour\tfr\n"
    (recording.parent.parent / "validated.tsv").write_text(table_text)
    table = measure_tokens(recording)
    assert list(table.phone) == PHONES.split()[1:-1]
    assert set(table.label_source) == {"aligned"}


def test_corpus_language_without_a_voice_is_recognized(recording, capsys):
    (recording.parent.parent / "validated.tsv").write_text("path\tsentence\tlocale\na\tAzul\tkab")
    assert align_in_place(recording) == PHONES
    assert "no usable voice" in "".join(capsys.readouterr())


@pytest.mark.parametrize("labels", ["ʁ y ʈʰ ɔ̃ ɲ r ts", "R y t`_h O~ J 4 ts"])
def test_own_textgrid_has_manners_and_gestures(recording, labels):
    tier = [Interval(n / 10, (n + 1) / 10, label) for n, label in enumerate(labels.split())]
    recording.with_suffix(".TextGrid").write_bytes(encode_textgrid({"phones": tier}, 0.7))
    table = measure_tokens(recording).drop(5)
    assert list(table.ipa) == "ʁ y ʈʰ ɔ̃ ɲ ts".split()
    assert list(table.manner) == "fricative vowel stop vowel nasal affricate".split()
    assert list(table.place) == ["uvular", "", "retroflex", "", "palatal", "alveolar"]
    articulators = ["tongue_dorsum", "", "tongue_tip", "", "tongue_body", "tongue_tip"]
    assert list(table.articulator) == articulators


def test_shipped_model_aligns_a_transcript_in_ipa(tmp_path):
    samples, expected_words = synthesize_words("she owns nine yellow roses")
    soundfile.write(tmp_path / "a.wav", samples, 16000)
    (tmp_path / "a.txt").write_text("ʃi oʊnz naɪn jɛloʊ ɹoʊzɪz", "utf-8")
    align_in_place(tmp_path / "a.wav", "--language", "ipa")
    starts = [word.start for word in find_words(tmp_path / "a.wav")]
    assert starts == pytest.approx([word.start for word in expected_words], abs=0.1)


def test_feature_outputs_outrank_the_phone_outputs():
    recognizer = tubetalk.load().phone_recognizer

    def invert(features):
        logits = np.full((len(features), len(FEATURE_NAMES)), np.log(3))
        return recognizer.inverter.invert(features)._replace(feature_logits=logits)

    with_features = dataclasses.replace(recognizer, inverter=SimpleNamespace(invert=invert))
    samples = np.pad(synthesize_phones("m aa s"), (0, 16000))
    probabilities = with_features.predict_features(samples)
    assert probabilities[20] == pytest.approx(0.75)
    assert np.flatnonzero(probabilities[-10] > 0.5).tolist() == [FEATURE_NAMES.index("pause")]
