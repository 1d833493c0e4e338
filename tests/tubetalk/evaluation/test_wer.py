"""Word error arithmetic, with fake recognizers."""

import shutil

import numpy as np
import pytest

import tubetalk
from learner.audio.io.codec import read_recording
from tubetalk.evaluation import scoring
from tubetalk.evaluation.report import format_summary
from tubetalk.evaluation.wer import WerScorer, WordErrors


class FakeRecognizer:
    """Transcribes with `transcribe_waveform`, and records the size of each batch."""

    name = "fake"

    def __init__(self, transcribe_waveform):
        self.transcribe_waveform = transcribe_waveform
        self.batch_sizes = []

    def transcribe(self, waveforms):
        self.batch_sizes.append(len(waveforms))
        return [self.transcribe_waveform(waveform) for waveform in waveforms]

    def normalize_text(self, text):
        return text.lower().replace(".", "")


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TUBETALK_CACHE", str(tmp_path / ".cache"))


@pytest.mark.parametrize(
    ("hypothesis", "error_count"),
    [
        ("THE cat sat down", 0),
        ("the hat sat down", 1),
        ("the cat down", 1),
        ("the cat has sat down.", 1),
        ("cat sat town now", 3),
        ("", 4),
        ("a b c d e f", 6),
    ],
)
def test_errors_are_the_word_edit_distance(hypothesis, error_count):
    scorer = WerScorer(FakeRecognizer(lambda waveform: hypothesis))
    counts = scorer.count_errors([np.zeros(1)], ["The cat sat down."])
    assert counts == [WordErrors(error_count, word_count=4)]


def test_cached_counts_depend_on_waveform_and_transcript():
    recognizer = FakeRecognizer(lambda waveform: "one two" if waveform[0] else "one")
    scorer = WerScorer(recognizer)
    waveforms = [np.zeros(4, np.float32), np.ones(4, np.float32)]
    for _ in range(2):
        assert scorer.count_errors_cached(waveforms, ["one two"] * 2) == [(1, 2), (0, 2)]
    assert recognizer.batch_sizes == [2]
    assert scorer.count_errors_cached(waveforms, ["one"] * 2) == [(0, 1), (1, 1)]


def test_wer_is_total_errors_over_total_words(clips_directory, tmp_path, monkeypatch):
    monkeypatch.setattr("tubetalk.evaluation.wer.RECOGNITION_BATCH_SIZE", 2)
    paths = [shutil.copy(clips_directory / f"0{i}.wav", tmp_path / f"{i}.wav") for i in range(4)]
    (tmp_path / "metadata.csv").write_text("0|a b\n1|a b c\n3|a b c d e f g\n")
    recordings = [read_recording(path) for path in paths]

    def transcribe_waveform(waveform):
        is_recording = any(np.array_equal(waveform, recording) for recording in recordings)
        return "a b c" if is_recording else "a"

    recognizer = FakeRecognizer(transcribe_waveform)
    evaluation = scoring.evaluate_model(tubetalk.load(), paths, load_recognizer=lambda: recognizer)

    assert [row.get("word_errors") for row in evaluation.clip_rows] == [1, 2, None, 6]
    assert [row.get("recording_word_errors") for row in evaluation.clip_rows] == [1, 0, None, 4]
    assert recognizer.batch_sizes == [2, 2, 1, 1]
    summary = evaluation.summarize()
    assert summary["all"]["wer"] == 9 / 12
    assert summary["all"]["recording_wer"] == 5 / 12
    assert "75.0% (41.7%)" in format_summary(summary)


def test_only_english_transcripts_are_scored(clips_directory, tmp_path, caplog):
    paths = [shutil.copy(clips_directory / f"0{i}.wav", tmp_path / f"{i}.wav") for i in range(2)]
    (tmp_path / "metadata.csv").write_text("0|I’ll stay\n1|北风和太阳\n", "utf-8")
    recognizer = FakeRecognizer(lambda waveform: "I'll stay")
    evaluation = scoring.evaluate_model(tubetalk.load(), paths, load_recognizer=lambda: recognizer)
    assert [row.get("word_errors") for row in evaluation.clip_rows] == [0, None]
    assert "1.wav: its transcript is not English" in caplog.text
