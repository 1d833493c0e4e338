import numpy as np
import pytest
import soundfile

from learner.alignment import utterance_alignment
from learner.alignment.forced_alignment import (
    AlignmentError,
    align_blocks,
    align_recording,
    align_transcript,
)
from learner.alignment.layouts import find_transcript
from learner.alignment.user_dictionary import UserDictionary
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


@pytest.mark.parametrize(
    "transcript",
    [
        "she owns (smiles) nine (yellow) roses (nods)",
        "Tom: (she owns 9) yellow (laughs) (roses)",
    ],
)
def test_parenthesized_words_are_aligned_only_if_spoken(sentence, transcript):
    assert_words_match(align_transcript(sentence[0], transcript).words, sentence[1])


def test_reading_of_a_number_continues_in_the_next_window(monkeypatch):
    samples, expected = synthesize_words("seven hundred and fifty roses")
    monkeypatch.setattr(utterance_alignment, "WINDOW_FRAMES", 250)
    monkeypatch.setattr(utterance_alignment, "LOOKAHEAD_FRAMES", 80)
    assert_words_match(align_transcript(samples, "750 roses").words, expected)


def test_last_phone_ends_where_its_sound_does():
    samples, (word,) = synthesize_words("yellow")
    samples = samples[: round(word.end * SAMPLE_RATE)]
    # A faint echo of the vowel, which the acoustic model takes for the vowel itself.
    echo = 0.04 * np.tile(samples[-800:], 5)
    phones = align_transcript(np.concatenate([samples, echo]), "yellow").phones
    assert [phone.label for phone in phones[-2:]] == ["OW0", ""]
    assert phones[-2].end == pytest.approx(word.end, abs=0.05)


def test_user_dictionary_replaces_pronunciations_for_its_call_only(sentence, tmp_path):
    (tmp_path / "a.txt").write_text(SENTENCE)
    dictionary = UserDictionary({"roses": [("R", "OW1", "Z", "IH0", "S")]}, "0123")
    alignments = [
        align_recording(tmp_path / "a.wav", sentence[0], dictionary=each)
        for each in (dictionary, None)
    ]
    last_phones = [[phone.label for phone in each.phones if phone.label][-1] for each in alignments]
    assert last_phones == ["S", "Z"]


def test_overlapping_utterances_are_aligned_and_a_failure_loses_no_other(
    sentence, tmp_path, caplog
):
    samples, words = sentence
    duration = len(samples) / SAMPLE_RATE
    samples = np.concatenate([np.zeros(SAMPLE_RATE, np.float32), samples, samples])
    first, second = shift_intervals(words, 1), shift_intervals(words, 1 + duration)
    rows = [
        ("B", 1 + duration, 99, SENTENCE),
        ("A", 0, 0.1, 3 * f"{SENTENCE} "),
        ("A", 1, 1 + 2 * duration, 2 * f"{SENTENCE} "),
    ]
    (tmp_path / "a.txt").write_text("\n".join("\t".join(map(str, row)) for row in rows))
    alignment = align_recording(tmp_path / "a.wav", iter(np.array_split(samples, 7)))
    assert_words_match([each for each in alignment.words if each.speaker == "A"], first + second)
    assert_words_match([each for each in alignment.words if each.speaker == "B"], second)
    assert alignment.phones[0][:3] == (0, 0.1, "spn")
    assert [phone.label for phone in alignment.phones].count("AY1") == 1
    assert "1 of the 3 utterances in a.txt were not aligned" in caplog.text


def test_subtitles_in_another_language_are_named_and_not_used(sentence, tmp_path, caplog):
    (tmp_path / "a.srt").write_text("0:00,0 --> 0:02,0\nEinst stritten sich Nordwind und Sonne")
    assert align_recording(tmp_path / "a.wav", sentence[0]) is None
    assert "a.srt is not used" in caplog.text


def test_alignment_needs_no_writable_cache(sentence, tmp_path, monkeypatch):
    (tmp_path / "a.txt").write_text(SENTENCE)
    monkeypatch.setenv("TUBETALK_CACHE", str(tmp_path / "a.txt" / "cache"))
    assert_words_match(align_recording(tmp_path / "a.wav", sentence[0]).words, sentence[1])
