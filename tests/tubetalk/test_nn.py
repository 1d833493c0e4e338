"""The encoder and the differentiable tube, as modules in a user's network."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

import trm
import tubetalk
from learner.audio.frontend import extract_features
from learner.audio.io.codec import read_recording
from learner.audio.mel import DECIBELS_PER_UNIT, compute_log_mel
from learner.inference.batching import predict_padded
from learner.nn.waveform_gradient import WaveformGradient
from tests.helpers.markdown import run_code_blocks
from tests.helpers.model_files import extract_model
from trm.parameters import CONTROL_INDEX
from tubetalk.nn import ArticulatoryEncoder, DifferentiableTube

requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(scope="module")
def model():
    return tubetalk.load()


@pytest.fixture(scope="module")
def clips(clips_directory):
    """Three clips that end in the middle of speech. Two differ in length by only one frame."""
    lengths = (16000, 15800, 7001)
    return [read_recording(clips_directory / f"0{i}.wav")[:n] for i, n in enumerate(lengths)]


def pad_clips(clips, padding_value=0.0):
    tensors = [torch.tensor(clip) for clip in clips]
    return pad_sequence(tensors, True, padding_value), torch.tensor([len(clip) for clip in clips])


def test_encoder_rows_equal_single_inversions_whatever_the_padding(model, clips):
    encoder = ArticulatoryEncoder(model)
    output = encoder(*pad_clips(clips, padding_value=0.7))
    assert output.lengths.tolist() == [81, 80, 36]
    for features, frame_count, clip in zip(output.features.detach(), output.lengths, clips):
        expected = model.invert(clip, 16000).to_numpy(encoder.names)
        np.testing.assert_allclose(features[:frame_count], expected, atol=2e-3)
        assert not features[frame_count:].any()


def test_fine_tuning_changes_the_encoder_but_not_the_model(model, clips):
    encoder = ArticulatoryEncoder(model, names=["r8"])
    original_track = model.invert(clips[2], 16000)["r8"]
    optimizer = torch.optim.Adam(encoder.parameters(), 1e-4)
    losses = []
    for _ in range(3):
        loss = (encoder(*pad_clips(clips[2:])).features - 1).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0]
    np.testing.assert_array_equal(model.invert(clips[2], 16000)["r8"], original_track)


def test_waveform_gradient_matches_finite_differences_of_the_front_end(model, clips):
    samples = clips[2] - clips[2].mean()
    encoder = ArticulatoryEncoder(model)
    waveforms, lengths = pad_clips([samples, clips[0]])
    waveforms.requires_grad_()
    encoder(waveforms, lengths).phone_logits[0].square().sum().backward()
    gradient = waveforms.grad[0, : len(samples)].numpy()
    assert not waveforms.grad[0, len(samples) :].any()
    assert not waveforms.grad[1].any()

    features = extract_features(samples)
    step = gradient * (1e-4 * np.linalg.norm(samples) / np.linalg.norm(gradient))

    def compute_loss(waveform):
        mel = compute_log_mel(waveform * features.gain)
        output = predict_padded(encoder.network, [dataclasses.replace(features, input_mel=mel)])
        return output.phone_logits[0, : len(mel)].double().square().sum().item()

    difference = (compute_loss(samples + step) - compute_loss(samples - step)) / 2
    assert difference == pytest.approx(gradient @ step, rel=0.2)


def test_gradient_path_computes_the_front_ends_spectrogram():
    noise = np.random.default_rng(0).normal(0, 0.1, 3001).astype(np.float32)
    mel = WaveformGradient().compute_log_mel(torch.tensor(noise)[None], [3001], [0.5])
    np.testing.assert_allclose(mel[0], compute_log_mel((noise - noise.mean()) * 0.5), atol=1e-3)


@pytest.mark.parametrize("lengths", [[100], [100, 0], [100, 101], [1.0, 0.5]])
def test_invalid_lengths_are_refused(model, lengths):
    with pytest.raises(trm.InputError, match="`lengths` must be 2 integers from 1 to 100"):
        ArticulatoryEncoder(model)(torch.zeros(2, 100), lengths)


def test_unknown_track_and_emjem_model_are_refused(model, tmp_path):
    with pytest.raises(trm.InputError, match="'F1' is not one of pitch"):
        ArticulatoryEncoder(model, names=["F1"])
    with pytest.raises(trm.InputError, match="expected an imitate model, but its method is emjem"):
        DifferentiableTube(extract_model("format2-emjem", tmp_path))


def test_differentiable_tube_predicts_the_real_tube(model, clips):
    with torch.no_grad():
        output = ArticulatoryEncoder(model)(*pad_clips(clips[:1]))
    mel = DifferentiableTube(model)(output.voice, output.controls, output.gain)[0].numpy()
    utterance = trm.Utterance(output.voice[0].numpy(), output.controls[0].numpy())
    (waveform,) = trm.synthesize([utterance], 16000, scale=False)
    expected = compute_log_mel(waveform * output.gain.item())[: len(mel)]
    assert np.median(abs(mel - expected)) * DECIBELS_PER_UNIT < 2


def test_gradient_descent_through_the_tube_recovers_the_target_radius(model):
    tube = DifferentiableTube(model)
    voice = torch.tensor(trm.make_voice(control_rate=80))[None]
    controls = torch.tensor(trm.make_controls(8, glottal_volume=55, r5=0.7))[None]
    target_mel = tube(voice, controls)
    radius = torch.tensor(1.0, requires_grad=True)
    optimizer = torch.optim.Adam([radius], 0.03, betas=(0.5, 0.9))
    for _ in range(25):
        candidate = controls.clone()
        candidate[..., CONTROL_INDEX["r5"]] = radius
        optimizer.zero_grad()
        (tube(voice, candidate) - target_mel).square().mean().backward()
        optimizer.step()
    assert radius.item() == pytest.approx(0.7, abs=0.04)
    with pytest.raises(trm.InputError, match="`control_rate` of each voice must be 80"):
        tube(torch.tensor(trm.make_voice(control_rate=250))[None], controls)


@requires_cuda
def test_modules_and_inversion_on_cuda_match_the_cpu(model, clips):
    cuda_model = tubetalk.load(device="cuda")
    waveforms, lengths = pad_clips(clips)
    cuda_waveforms = waveforms.cuda().requires_grad_()
    output = ArticulatoryEncoder(cuda_model)(cuda_waveforms, lengths.cuda())
    expected = ArticulatoryEncoder(model)(waveforms, lengths)
    torch.testing.assert_close(output.features.cpu(), expected.features, atol=0.02, rtol=0)
    DifferentiableTube(cuda_model)(output.voice, output.controls, output.gain).mean().backward()
    assert cuda_waveforms.grad.isfinite().all()
    assert cuda_waveforms.grad.any()
    for result, clip in zip(cuda_model.invert(clips, 16000), clips, strict=True):
        np.testing.assert_allclose(result["r8"], model.invert(clip, 16000)["r8"], atol=0.01)
    assert cuda_model.invert(cuda_waveforms[0], 16000, refine=True).frame_count == 81


def test_documented_recipes_run():
    text = (Path(__file__).parents[2] / "docs/python.md").read_text("utf-8")
    section = text.split("\n## PyTorch modules\n")[1].split("\n## ")[0]
    torch.manual_seed(0)
    namespace = run_code_blocks(section)
    assert namespace["accuracy"] >= 7 / 8
    assert namespace["controls"].grad.any()
