import dataclasses
import itertools
import json
from collections import Counter
from unittest import mock

import numpy as np
import pytest
import torch
from torch import nn

from learner.alignment.ipa_words import IpaWord
from learner.corpus.clips import read_clips
from learner.corpus.dataset import Dataset
from learner.corpus.examples import LabelerTargets
from learner.labelers import encoder
from learner.labelers.fitting import standardize_sensors
from learner.labelers.labeling import attach_labelers
from learner.labelers.phones import STATE_COUNT, get_state_labels
from learner.labelers.regression import Moments, fit_principal_components, fit_ridge
from learner.labelers.tract_length import TractLengthLabeler, mask_formants
from learner.labelers.transcripts import apply_transcript
from learner.labels.intervals import Interval
from learner.methods.registry import build_objective
from learner.nn.articulatory_model import TractColumn
from learner.nn.postures import CoarticulationModel
from learner.storage.model_file import ModelFile, write_model_file
from tests.helpers.cli import run_cli
from tests.helpers.ema_corpus import encode_spectrogram, write_ema_corpus
from tests.helpers.trainers import make_config
from trm.errors import InputError
from trm.phonological_features import get_english_feature_matrix, get_feature_vector
from trm.postures import PHONES


def make_probabilities(phones, frames_each=8):
    indices = torch.tensor([PHONES.index(phone) for phone in phones.split()])
    return torch.eye(len(PHONES))[indices.repeat_interleave(frames_each)]


def test_ridge_recovers_a_planted_map_from_blocks():
    torch.manual_seed(0)
    inputs, weight = torch.randn(900, 5) * torch.arange(1, 6) + 3, torch.randn(2, 5)
    layer = nn.Linear(5, 2)
    fit_ridge(layer, Moments(torch.cat([inputs, inputs @ weight.T + 7], 1).split(250)), 1e-6)
    torch.testing.assert_close(layer.weight.data, weight, atol=1e-3, rtol=0)
    torch.testing.assert_close(layer.bias.data, torch.full((2,), 7.0), atol=1e-2, rtol=0)


def test_first_principal_component_is_the_shared_factor():
    torch.manual_seed(0)
    factor = torch.randn(2000, 1)
    inputs = (factor + 0.3 * torch.randn(2000, 6)) * torch.arange(1, 7) + 5
    layer = nn.Linear(6, 3)
    fit_principal_components(layer, Moments([inputs]))
    components = layer(inputs).detach()
    assert abs(np.corrcoef(components[:, 0], factor[:, 0])[0, 1]) > 0.98
    assert components.var(0).mean() == pytest.approx(1, abs=0.01)


def test_encoder_frames_are_interpolated_at_their_center_times():
    center_samples = (320 * torch.arange(20.0) + 200)[:, None]
    resampled = encoder.resample_to_frames(center_samples, 30)[:, 0]
    torch.testing.assert_close(resampled, (200 * torch.arange(30.0)).clamp(min=200))


def test_sensors_of_speakers_with_other_frames_and_units_become_equal():
    tracks = list(np.random.default_rng(0).normal(size=(2, 50, 12)))
    tracks[0][3] = np.nan
    scores = standardize_sensors([*tracks, *(10 * track - 40 for track in tracks)], "aabb")
    np.testing.assert_allclose(scores[:2], scores[2:], atol=1e-9)


def test_tract_length_follows_the_formants_and_not_the_prior():
    phones = make_probabilities("iy aa s uw", 40)
    formants_hz = torch.tensor(
        [[300, 2300, 3000], [750, 1100, 2500], [1, 2, 3], [320, 900, 2200.0]]
    )
    formants_hz = mask_formants(formants_hz.repeat_interleave(40, 0), phones)
    labeler = TractLengthLabeler()
    labeler.fit(formants_hz, phones, torch.full((160,), 17.0))
    assert formants_hz[80:120].isnan().all()
    assert labeler(1.25 * formants_hz, phones, prior_cm=17) == pytest.approx(17 / 1.25, rel=0.02)
    assert labeler(formants_hz[:80], phones[:80], prior_cm=13) == pytest.approx(17, rel=0.02)


def test_velum_opens_during_a_vowel_only_before_a_nasal():
    model = CoarticulationModel(state_count=1)
    before_nasal, before_stop = (
        model(make_probabilities(phones)[None])[0, 13, TractColumn.VELUM]
        for phones in ("s iy n", "s iy d")
    )
    assert before_nasal > 0.3 and before_stop <= 0


@pytest.fixture
def ema_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(encoder, "encode_waveforms", encode_spectrogram)
    monkeypatch.setattr("learner.labelers.regression.STEP_COUNT_RANGE", (25, 25))
    write_ema_corpus(tmp_path / "speaker")
    return tmp_path / "speaker"


def test_labelers_recover_the_sensors_of_a_clip_without_ema(ema_directory, monkeypatch):
    expected_lip_height = np.genfromtxt(ema_directory / "00.csv", delimiter=",", names=True)["ll_y"]
    (ema_directory / "00.csv").unlink()
    clips = read_clips(sorted(ema_directory.glob("*.wav")), guide="ema")
    example = attach_labelers(Dataset(clips, [])).load_training_examples(100)[0]
    sensors = example.annotations.labeler_targets.sensors
    assert np.corrcoef(sensors[: len(expected_lip_height), 3], expected_lip_height)[0, 1] > 0.8

    monkeypatch.setattr(encoder, "encode_waveforms", None)  # a second run must use the cache
    cached_example = attach_labelers(Dataset(clips, [])).load_training_examples(100)[0]
    np.testing.assert_array_equal(cached_example.annotations.labeler_targets.sensors, sensors)


def test_a_corpus_over_budget_is_labeled_as_its_window_advances(ema_directory):
    clips = read_clips(sorted(ema_directory.glob("*.wav")), guide="ema")
    dataset = attach_labelers(Dataset(clips, []))
    labeled = []
    dataset = dataclasses.replace(dataset, label_clips=mock.Mock(wraps=dataset.label_clips))
    budget_megabytes = dataset.estimate_memory_bytes(1000) / 2e6
    for iteration in range(17):
        examples = dataset.load_training_examples(budget_megabytes, iteration)
        labeled.append({clip.digest for clip in dataset.label_clips.call_args.args[0]})
        assert len(examples) == len(labeled[-1]) < len(clips)
    assert all(len(later - earlier) <= 2 for earlier, later in itertools.pairwise(labeled))
    assert len(set.union(*labeled)) == len(clips)


def test_ema_guided_run_learns_sensors_and_resumes(ema_directory, tmp_path, monkeypatch):
    monkeypatch.setattr("tubetalk.commands.callbacks.PreviewCallback.on_iteration_end", mock.Mock())
    options = "--guide ema --without-ray --variants 2 --steps 16 --batch 8 --width 32 --depth 1"
    options += " --learning-rate 0.03"
    arguments = ["train", *options.split(), "--data", ema_directory, "--out", tmp_path / "run"]
    config = make_config(ema_directory, depth=1)
    objective = build_objective(config)  # it has no sensor head, which the run must add
    write_model_file(
        tmp_path / "start",
        ModelFile(model_config=objective.model_config, weights=objective.get_weights(), card={}),
    )
    arguments += ["--start-from", tmp_path / "start"]
    run_cli(*arguments, "--iters", 2)
    run_cli(*arguments, "--iters", 4, "--resume")
    lines = (tmp_path / "run" / "metrics.jsonl").read_text().splitlines()
    rows = [json.loads(line) for line in lines]
    assert [row["iteration"] for row in rows] == [0, 1, 2, 3, 4]
    for name in ("sensor", "component", "measured_posture", "frame_length", "phone_features"):
        assert rows[4][f"{name}_loss"] < rows[1][f"{name}_loss"]


def test_corpus_without_ema_is_refused(clips_directory):
    with pytest.raises(InputError, match="no training recording has an EMA file beside it"):
        attach_labelers(Dataset(read_clips([clips_directory / "00.wav"], guide="ema"), []))


@pytest.mark.slow
def test_encoder_features_do_not_depend_on_the_batch():
    pytest.importorskip("transformers")
    waveforms = list(np.random.default_rng(0).normal(size=(2, 7000)).astype(np.float32))
    batched = encoder.encode_waveforms(waveforms, torch.device("cpu"))
    alone = encoder.encode_waveforms(waveforms[1:], torch.device("cpu"))
    assert batched.shape == (2, 24, 1536)
    torch.testing.assert_close(batched[1:], alone, atol=0.05, rtol=0.05)


def test_clips_with_nasal_vowels_stay_in_the_window(clips_directory):
    (clip,) = read_clips([clips_directory / "00.wav"])
    clips = [dataclasses.replace(clip, digest=f"{index:03}") for index in range(80)]
    clips[40] = dataclasses.replace(clips[40], ipa_words=[IpaWord("bom", ("b", "õ"))])
    clips[41] = dataclasses.replace(clips[41], ipa_words=[IpaWord("bon", ("b", "o", "n"))])
    label_clips = mock.Mock(side_effect=InterruptedError)
    dataset = Dataset(clips, [], label_clips=label_clips)
    counts = Counter()
    for iteration in range(30):
        with pytest.raises(InterruptedError):
            dataset.load_training_examples(dataset.estimate_memory_bytes(1000) / 4e6, iteration)
        counts.update(clip.digest for clip in label_clips.call_args.args[0])
    assert len(counts) == len(clips) and counts["040"] == 30 and counts["041"] < 10


def hear_as_english(phones):
    """Return the targets and the radii of labelers that are sure of `phones`, 16 frames each."""
    probabilities = make_probabilities(phones, frames_each=16)
    radii = CoarticulationModel(state_count=1)(probabilities[None])[0].numpy()
    targets = LabelerTargets(
        **dict.fromkeys(["closures", "components", "length_cm"]),
        sensors=np.zeros((len(radii), 12)),
        tract_radii=radii,
        phone_probabilities=probabilities.numpy(),
        phone_features=probabilities.numpy() @ get_english_feature_matrix()[:, 0],
        formants_hz=np.ones((len(radii), 3)),
    )
    return targets, radii


def test_transcript_rounds_and_nasalizes_vowels_that_were_heard_as_english():
    heard, radii = hear_as_english("pau s iy s aa s pau")
    targets = apply_transcript(heard, radii, [IpaWord("susans", ("s", "y", "s", "ɑ̃", "s"))])
    rounded_frame, nasal_frame = 40, 72
    lip_radii, velum_radii = targets.tract_radii[:, -2:].T
    assert lip_radii[rounded_frame] < 0.55 and velum_radii[rounded_frame] < 0.05
    assert lip_radii[nasal_frame] > 1.3 and velum_radii[nasal_frame] > 0.6
    assert targets.sensors[rounded_frame, 0] > 1 and abs(targets.sensors[nasal_frame, 0]) < 0.1
    np.testing.assert_array_equal(targets.phone_features[nasal_frame], get_feature_vector("ɑ̃"))
    assert np.isnan(targets.formants_hz[[rounded_frame, nasal_frame], 0]).tolist() == [False, True]


def test_transcript_of_another_sentence_changes_no_target():
    heard, radii = hear_as_english("pau s iy s aa s pau")
    assert apply_transcript(heard, radii, [IpaWord("mumum", tuple("mumum"))]) is heard


def test_consonant_that_was_aligned_over_a_silence_does_not_label_it():
    intervals = [Interval(0, 1, "HH"), Interval(1, 1.5, "AA1"), Interval(1.5, 1.6, "HH")]
    is_speech = (np.arange(200) >= 76) & (np.arange(200) < 124)
    states = get_state_labels(intervals, is_speech)
    phones = [PHONES[state // STATE_COUNT] if state >= 0 else None for state in states]
    assert [phones[frame] for frame in (20, 70, 100, 126, 180)] == ["pau", None, "aa", "hh", "pau"]


def test_nasal_vowel_includes_the_murmur_that_was_heard_after_it():
    heard, radii = hear_as_english("pau s aa n z iy pau")
    targets = apply_transcript(heard, radii, [IpaWord("sanzi", ("s", "ɑ̃", "z", "i"))])
    assert targets.tract_radii[38:58, TractColumn.VELUM].min() > 0.6


def test_matrix_products_equal_the_convolutions():
    torch.manual_seed(0)
    convs = [nn.Conv1d(*sizes, bias=False) for sizes in ((1, 4, 10, 5), (4, 4, 3, 2), (4, 4, 2, 2))]
    norm = nn.GroupNorm(4, 4)
    nn.init.normal_(norm.weight)
    nn.init.normal_(norm.bias)
    layers = nn.ModuleList(nn.ModuleDict({"conv": conv, "layer_norm": norm}) for conv in convs)
    network = nn.Sequential(convs[0], norm, nn.GELU(), convs[1], nn.GELU(), convs[2], nn.GELU())
    waveforms = torch.randn(2, 403)
    with torch.no_grad():
        actual = encoder.MatrixFeatureExtractor(layers)(waveforms)
        torch.testing.assert_close(actual, network(waveforms[:, None]))
