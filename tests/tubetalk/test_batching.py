"""Lists, tensors, devices and model names in the Python API."""

import numpy as np
import pytest
import threadpoolctl
import torch

import trm
import tubetalk
from learner.audio.frontend import extract_features
from learner.audio.io.codec import read_recording
from learner.inference.networks import NetworkInverter, load_inverse_network
from learner.parallel.scheduling import group_by_length, use_one_blas_thread
from tests.helpers.model_files import extract_model
from trm.postures import TRACT_RADIUS_NAMES


@pytest.fixture(scope="module")
def model():
    return tubetalk.load()


@pytest.fixture(scope="module")
def samples(clips_directory):
    return read_recording(clips_directory / "00.wav")


def test_list_gives_the_results_of_single_calls_in_order(model, samples, clips_directory):
    recordings = [samples[:9000], clips_directory / "01.wav", samples[:1], samples[:9200]]
    results = model.invert(recordings, 16000)
    for recording, result in zip(recordings, results, strict=True):
        expected = model.invert(recording, 16000)
        assert result.name == expected.name
        assert result.clip_fit == pytest.approx(expected.clip_fit, abs=1e-3)
        np.testing.assert_allclose(result.to_numpy(), expected.to_numpy(), atol=1e-3)
        np.testing.assert_allclose(result.synthesize(), expected.synthesize(), atol=1e-2)
    assert model.invert([]) == []


def test_padded_batch_matches_the_unbatched_network(model, samples):
    clips = [extract_features(samples[:count]) for count in (400, 9000, 9200)]
    inverter = NetworkInverter(load_inverse_network(model.model_file, model.path))
    for clip, inversion in zip(clips, inverter.invert_batch(clips), strict=True):
        expected = model.inverter.invert(clip).utterance
        np.testing.assert_allclose(inversion.utterance.controls, expected.controls, 1e-4, 1e-3)


def test_iterator_reads_only_one_batch_ahead(model, samples, monkeypatch):
    monkeypatch.setattr("tubetalk.model.BATCH_FRAMES", 80)
    recordings = iter([samples[:8000]] * 5)
    next(model.invert_iter(recordings, 16000))
    assert len(list(recordings)) == 3


def test_error_names_the_index_of_an_invalid_array(model, samples):
    with pytest.raises(trm.InputError, match="recording 1: .* not finite"):
        model.invert([samples, np.full(100, np.nan)], 16000)


def test_emjem_model_inverts_a_list(samples, tmp_path):
    model = tubetalk.load(extract_model("format2-emjem", tmp_path))
    results = model.invert([samples[:2000], samples[:4000]], 16000)
    assert [result.frame_count for result in results] == [11, 21]


def test_batches_respect_the_padded_frame_limit():
    assert group_by_length([10, 500, 30, 40, 25], max_frames=100) == [[1], [3, 2], [4, 0]]
    assert group_by_length([1, 2, 3], max_frames=100, max_size=2) == [[2, 1], [0]]


def test_overlapping_blas_limits_restore_the_thread_count():
    def get_thread_counts():
        libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
        return {library["num_threads"] for library in libraries}

    with threadpoolctl.threadpool_limits(2, "blas"):
        first, second = use_one_blas_thread(), use_one_blas_thread()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert 1 in get_thread_counts()
        second.__exit__(None, None, None)
        assert get_thread_counts() == {2}


def test_tensors_and_both_channel_layouts_give_the_same_result(model, samples):
    expected = model.invert(samples, 16000)["r8"]
    tensor = torch.tensor(samples, requires_grad=True)
    stereo = torch.stack([tensor.flip(0), tensor])
    for audio, channel in ((tensor, None), (tensor[None], None), (stereo, 2), (stereo.T, 2)):
        np.testing.assert_allclose(model.invert(audio, 16000, channel=channel)["r8"], expected)
    np.testing.assert_allclose(model.invert(samples.tolist(), 16000)["r8"], expected)
    assert model.invert(tensor.bfloat16(), 16000).frame_count == len(expected)


def test_to_numpy_stacks_the_named_tracks(model, samples):
    result = model.invert(samples, 16000)
    matrix = result.to_numpy(["lip_opening", "length"])
    assert (matrix.shape, matrix.dtype) == ((result.frame_count, 2), np.float32)
    np.testing.assert_allclose(matrix.T, [result["lip_opening"], result["length"]], 1e-6)
    assert result.to_numpy("r8").shape == (result.frame_count, 1)
    np.testing.assert_array_equal(result.to_numpy()[:, :8], result.to_numpy(TRACT_RADIUS_NAMES))
    assert np.isfinite(result.to_numpy()).all()


def test_shipped_model_is_found_by_name_unless_that_is_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert tubetalk.load("english-unguided").path == tubetalk.UNGUIDED_MODEL
    (tmp_path / "english").mkdir()  # a corpus, not a run directory
    assert tubetalk.load("english").path == tubetalk.SHIPPED_MODEL
    extract_model("format2-emjem", tmp_path).rename("english/best.safetensors")
    assert tubetalk.load("english").model_file.method == "emjem"
    with pytest.raises(trm.InputError, match="englsh: no such model file.* english-unguided"):
        tubetalk.load("englsh")


@pytest.mark.parametrize("device", ["gpu", "cuda:99"])
def test_unusable_device_is_an_input_error(device):
    with pytest.raises(trm.InputError, match=f"`device` {device}"):
        tubetalk.load(device=device)
