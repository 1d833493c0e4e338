import numpy as np
import pytest
import soundfile

from learner.alignment.forced_alignment import AlignmentError, align_blocks, align_transcript
from learner.alignment.layouts import find_transcript
from learner.audio.io.codec import read_recording
from learner.audio.mel import SAMPLE_RATE, count_frames
from learner.corpus.clips import read_clips
from learner.labels.formats import find_phones
from learner.labels.intervals import label_frames, shift_intervals
from tests.helpers.spoken_sentences import synthesize_words

SENTENCE = "she owns nine yellow roses"


@pytest.fixture(scope="module")
def sentence():
    return synthesize_words(SENTENCE)


@pytest.fixture(scope="module")
def real_path(reference_data_directory):
    return reference_data_directory / "speech/arctic/train/slt/arctic_a0005.flac"


def assert_words_match(words, expected):
    assert [word.label for word in words] == [word.label for word in expected]
    midpoints = [[(word.start + word.end) / 2 for word in each] for each in (words, expected)]
    np.testing.assert_allclose(*midpoints, atol=0.12)


def test_synthetic_word_times_are_found_with_numbers_spelled_out(sentence):
    samples, expected = sentence
    alignment = align_transcript(samples, "She owns 9 yellow roses.")
    assert_words_match(alignment.words, expected)
    assert [phone.label for phone in alignment.phones if phone.label][:2] == ["SH", "IY1"]
    assert alignment.phones[0].start == 0
    assert alignment.phones[-1].end == len(samples) / SAMPLE_RATE
    assert [each.end for each in alignment.phones[:-1]] == [
        each.start for each in alignment.phones[1:]
    ]


def test_unlisted_word_is_guessed(sentence):
    alignment = align_transcript(sentence[0], "she owns nine yellow rozes")
    assert list(alignment.guessed_words) == ["rozes"]
    assert alignment.words[-1].start == pytest.approx(sentence[1][-1].start, abs=0.12)


def test_result_is_independent_of_earlier_calls(sentence):
    first = align_transcript(sentence[0], SENTENCE)
    align_transcript(synthesize_words("hello")[0] / 10, "hello")
    assert align_transcript(sentence[0], SENTENCE) == first


def test_long_recording_is_aligned_across_windows_and_long_silences(sentence):
    samples, words = sentence
    blocks, expected = [], []
    for silence_seconds in (0, 0, 0, 0, 0, 0, 0, 0, 45, 0):
        blocks.append(np.zeros(silence_seconds * SAMPLE_RATE, np.float32))
        expected += shift_intervals(words, sum(map(len, blocks)) / SAMPLE_RATE)
        blocks.append(samples)
    assert_words_match(align_blocks(iter(blocks), 10 * f"{SENTENCE} ").words, expected)


@pytest.mark.parametrize(
    ("transcript", "message"),
    [
        (20 * f"{SENTENCE} ", "does not match the audio"),
        ("Einst stritten sich Nordwind und Sonne", "not English"),
        ("[cough]", "no words"),
    ],
)
def test_unusable_transcripts_are_refused(sentence, transcript, message):
    with pytest.raises(AlignmentError, match=message):
        align_transcript(sentence[0], transcript)


@pytest.mark.parametrize("sample_count", [1, 300, SAMPLE_RATE])
def test_silence_is_refused(sample_count):
    with pytest.raises(AlignmentError, match="does not match the audio"):
        align_transcript(np.zeros(sample_count, np.float32), SENTENCE)


def test_training_clip_that_does_not_align_is_named(sentence, tmp_path, caplog):
    for name, transcript in (
        ("matched", "She own’s 9 yellow roses"),
        ("mismatched", 20 * f"{SENTENCE} "),
    ):
        soundfile.write(tmp_path / f"{name}.wav", sentence[0], SAMPLE_RATE)
        (tmp_path / f"{name}.txt").write_text(transcript, "utf-8")
    matched, mismatched = read_clips(
        [tmp_path / "matched.wav", tmp_path / "mismatched.wav"], guide="transcripts"
    )
    assert "sh" in [interval.phone for interval in matched.intervals]
    assert not mismatched.intervals
    assert "mismatched.wav: the transcript does not match" in caplog.text


def test_alignment_agrees_with_the_corpus_labels(real_path):
    samples = read_recording(real_path)
    frame_count = count_frames(len(samples))
    alignment = align_transcript(samples, find_transcript(real_path))
    aligned, _ = label_frames(alignment.phones, frame_count)
    expected, _ = label_frames(find_phones(real_path), frame_count)
    assert (aligned == expected).mean() > 0.5


def test_transcript_of_another_sentence_is_refused(real_path):
    with pytest.raises(AlignmentError, match="does not match the audio"):
        align_transcript(read_recording(real_path), "She sees yellow roses")


def test_speech_that_the_transcript_omits_is_not_a_pause(real_path):
    samples = read_recording(real_path)
    other = read_recording(real_path.with_stem("arctic_a0006"))
    alignment = align_transcript(np.concatenate([samples, other]), find_transcript(real_path))
    assert alignment.words[-1].end < len(samples) / SAMPLE_RATE
    assert "spn" in [phone.label for phone in alignment.phones]
