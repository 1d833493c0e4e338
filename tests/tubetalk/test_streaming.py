"""`Model.stream`: chunking, latency, memory and errors."""

import gc
import shutil
import sys
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
import torch

import tubetalk
from learner.audio.mel import FRAME_RATE, SAMPLE_RATE, count_frames
from tests.helpers.causal_models import write_causal_model
from tests.helpers.model_files import extract_model
from trm.errors import InputError


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tubetalk.load(write_causal_model(tmp_path_factory.mktemp("model") / "m.safetensors"))


@pytest.fixture(scope="module")
def samples(clips_directory):
    return soundfile.read(clips_directory / "00.wav", dtype="float32")[0]


def stream_table(model, chunks, sample_rate=SAMPLE_RATE, channel=None):
    stream = model.stream(sample_rate, channel)
    tables = [frames.get_table() for frames in [*map(stream.push, chunks), stream.flush()]]
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def assert_tables_close(actual, expected, tolerance=1e-3):
    for name, track in expected.items():
        np.testing.assert_allclose(
            actual[name].astype(float), track, rtol=tolerance, atol=tolerance, err_msg=name
        )


@pytest.mark.parametrize("sample_rate", [8000, 16000, 44100, 48000])
def test_chunking_does_not_change_the_frames(model, samples, sample_rate):
    signal = soxr.resample(samples, SAMPLE_RATE, sample_rate)
    random_cuts = np.random.default_rng(sample_rate).integers(0, len(signal), 40)
    chunks = np.split(signal, sorted([0, 1, 2, 2, *random_cuts]))
    expected = stream_table(model, [signal], sample_rate)
    assert_tables_close(stream_table(model, chunks, sample_rate), expected)
    frame_count = count_frames(len(samples))
    np.testing.assert_allclose(expected["time_s"], np.arange(frame_count) / FRAME_RATE)


@pytest.mark.parametrize("sample_rate", [8000, 16000, 44100, 48000])
def test_a_frame_arrives_within_65_ms_of_its_time(sample_rate):
    stream = tubetalk.load().stream(sample_rate)
    signal = np.random.default_rng(0).normal(0, 0.1, sample_rate // 8)
    delays = [
        (index + 1) / sample_rate - time
        for index in range(len(signal))
        for time in stream.push(signal[index : index + 1]).times
    ]
    assert len(delays) >= 5 and max(delays) <= 0.065


@pytest.mark.parametrize("sample_rate", [16000, 44100])
def test_frames_are_aligned_with_the_audio(model, sample_rate):
    times = np.arange(sample_rate) / sample_rate
    tone = np.sin(2 * np.pi * 200 * times) * (abs(times - 0.5) < 0.1)
    table = stream_table(model, [tone], sample_rate)
    voiced_times = table["time_s"][table["voiced"]]
    assert voiced_times.mean() == pytest.approx(0.5, abs=1 / FRAME_RATE)
    assert np.nanmedian(table["f0_Hz"]) == pytest.approx(200, rel=0.01)


def test_frames_have_the_tracks_of_a_result(model, samples):
    frames, result = model.stream(SAMPLE_RATE).push(samples), model.invert(samples, SAMPLE_RATE)
    assert frames.get_table().keys() <= result.get_table().keys()
    np.testing.assert_allclose(frames["lip_opening"], 2 * frames["r8"])
    assert frames.sensors.shape == (len(frames), 12)
    np.testing.assert_array_equal(frames["ul_x"], frames.sensors[:, 0])
    # The same weights on the whole recording differ only through the front end's estimates.
    assert np.corrcoef(frames["r8"][20:], result["r8"][20 : len(frames)])[0, 1] > 0.9
    with pytest.raises(KeyError, match="'fit' is not one of"):
        frames["fit"]


def test_a_model_without_sensors_streams(samples, tmp_path):
    model = tubetalk.load(write_causal_model(tmp_path / "m.safetensors", sensors=False))
    frames = model.stream(SAMPLE_RATE).push(samples)
    assert frames.sensors is None and np.isnan(frames["lip_protrusion"]).all()
    assert np.isfinite(frames["jaw"]).all()


def test_integers_and_channels_give_the_same_frames(model, samples):
    pcm = (samples * 2**15).astype(np.int16)
    expected = stream_table(model, [pcm / 2**15])
    assert_tables_close(stream_table(model, [pcm]), expected)
    assert_tables_close(stream_table(model, [np.column_stack([pcm, pcm])]), expected)
    assert_tables_close(stream_table(model, [np.c_[pcm[::-1], pcm]], channel=2), expected)


def test_memory_does_not_grow(model, samples):
    stream = model.stream(SAMPLE_RATE)

    def measure_bytes_after(push_count):
        for _ in range(push_count):
            stream.push(samples)
        gc.collect()
        sys._clear_type_cache()  # it holds up to 4,096 attribute names that C extensions allocated
        tensors = [item for item in gc.get_objects() if type(item) is torch.Tensor]
        tensor_bytes = sum(tensor.untyped_storage().nbytes() for tensor in tensors)
        return tracemalloc.get_traced_memory()[0] + tensor_bytes

    stream.push(samples)
    tracemalloc.start()
    try:
        early_bytes, late_bytes = measure_bytes_after(5), measure_bytes_after(40)
    finally:
        tracemalloc.stop()
    assert late_bytes - early_bytes < 50_000  # the controls alone would take 330 kB


@pytest.mark.parametrize(
    ("chunk", "message"),
    [
        (np.array([0, np.nan]), "not finite"),
        (np.zeros((2, 2, 2)), "expected .samples,."),
        (np.array(["a"]), "expected floats"),
        (np.eye(2), "select one with `channel`"),
    ],
)
def test_an_invalid_chunk_leaves_the_stream_unchanged(model, samples, chunk, message):
    stream = model.stream(SAMPLE_RATE)
    with pytest.raises(InputError, match=message):
        stream.push(chunk)
    expected = model.stream(SAMPLE_RATE).push(samples)["r8"]
    np.testing.assert_array_equal(stream.push(samples)["r8"], expected)


@pytest.mark.parametrize("sample_rate", [0, 44100.5, float("nan"), 10**7])
def test_an_invalid_sample_rate_is_refused(model, sample_rate):
    with pytest.raises(InputError, match="must be an integer from"):
        model.stream(sample_rate)


def test_a_flushed_stream_accepts_no_more_audio(model, samples):
    stream = model.stream(48000)
    assert len(stream.flush()["tube_F1"]) == 0
    with pytest.raises(InputError, match="has been flushed"):
        stream.push(samples)


def test_a_copy_of_the_shipped_model_streams_through_its_student(samples, tmp_path):
    copy = tubetalk.load(shutil.copy(tubetalk.SHIPPED_MODEL, tmp_path))
    expected = stream_table(tubetalk.load("english-streaming"), [samples])
    assert_tables_close(stream_table(copy, [samples]), expected, tolerance=0)


@pytest.mark.parametrize(
    ("name", "message"),
    [("english-unguided", "tubetalk distill"), ("format2-emjem", "emjem model cannot stream")],
)
def test_other_models_explain_why_they_cannot_stream(name, message, tmp_path):
    with pytest.raises(InputError, match=message):
        tubetalk.load(extract_model(name, tmp_path)).stream(SAMPLE_RATE)
