import shutil

import pytest

from learner.alignment.generated_textgrids import compute_provenance
from learner.config import DataConfig
from learner.corpus.clips import read_clips
from learner.corpus.dataset import load_dataset
from learner.corpus.splits import count_held_out, split_clips, split_items
from learner.labels.intervals import Interval
from learner.labels.provenance import add_provenance
from learner.labels.textgrid import encode_textgrid
from trm.errors import InputError


def test_empty_directory_is_named(clips_directory, tmp_path):
    with pytest.raises(InputError, match=f"{tmp_path.name}: .* no recordings"):
        load_dataset(DataConfig(training_paths=(clips_directory, tmp_path)), seed=0)


def test_generated_textgrid_labels_a_clip_until_its_transcript_changes(clips_directory, tmp_path):
    path = shutil.copy(clips_directory / "00.wav", tmp_path / "a.wav")
    content = encode_textgrid({"phones": [Interval(0, 0.5, "AA1")]}, 0.5)
    path.with_suffix(".TextGrid").write_bytes(add_provenance(content, compute_provenance(path)))
    assert read_clips([path], guide="phones")[0].has_phone_labels
    path.with_suffix(".txt").write_text("oh")
    assert not read_clips([path], guide="phones")[0].has_phone_labels


def test_validation_clip_in_the_training_data_is_named(clips_directory, tmp_path):
    shutil.copy(clips_directory / "03.wav", tmp_path / "copy.wav")
    config = DataConfig(training_paths=(clips_directory,), validation_paths=(tmp_path,))
    with pytest.raises(InputError, match="copy.wav: is also in the training data, as .*03.wav"):
        load_dataset(config, seed=0)


def test_every_unreadable_recording_is_named(tmp_path):
    for name in ("first.wav", "second.wav"):
        (tmp_path / name).write_text("not audio")
    with pytest.raises(InputError, match="first.wav.*\n.*second.wav"):
        load_dataset(DataConfig(training_paths=(tmp_path,)), seed=0)


def test_corpus_over_the_memory_budget_loads_random_subsets(clips_directory):
    dataset = load_dataset(DataConfig(training_paths=(clips_directory,), variant_count=5), seed=0)
    assert not dataset.fits_in_memory(1)
    subsets = [dataset.load_training_examples(1, subset_seed) for subset_seed in range(2)]
    for subset in subsets:
        assert 0 < sum(example.features.input_mel.nbytes for example in subset) <= 1e6
    assert [len(example) for example in subsets[0]] != [len(example) for example in subsets[1]]


def test_augmented_copies_share_the_labels_of_their_clip(clips_directory):
    (clip,) = read_clips([clips_directory / "00.wav"], variant_count=5, guide="phones")
    original, *copies = clip.load_examples()
    assert len(copies) == 5 and (original.annotations.phones >= 0).mean() > 0.9
    for copy in copies:  # test_variants.py checks that `source_frames` follow the audio
        assert copy.annotations is original.annotations
        assert len(copy.source_frames) == len(copy) and copy.source_frames.max() < len(original)


def test_copies_of_a_recording_stay_in_one_set(clips_directory):
    clips = read_clips(2 * sorted(clips_directory.glob("*.wav")))
    training_clips, validation_clips = split_clips(clips, seed=0)
    assert len(training_clips) == 22
    assert validation_clips[0].digest == validation_clips[1].digest


def test_held_out_sets_are_taken_from_the_front():
    count = count_held_out(7, fraction=0.5, max_count=2)
    assert split_items(range(7), count, 1) == [[3, 4, 5, 6], [0, 1], [2]]
    assert count_held_out(3, fraction=0.01) == 1
