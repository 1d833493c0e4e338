import av
import numpy as np
import pytest
import soundfile
import soxr

import trm
import tubetalk
from learner.audio.augmentation.degradation import add_noise
from learner.audio.io.codec import encode_wav, read_recording
from trm.babble import generate_babble


@pytest.fixture(scope="module")
def waveform():
    return trm.synthesize([generate_babble(np.random.default_rng(3), 60)], 16000)[0] / 2


@pytest.mark.parametrize(
    ("file_name", "sample_rate", "channel_gains"),
    [("a.flac", 44100, [1]), ("a.aiff", 48000, [1, -1]), ("é $.wav", 22050, [0, 1])],
)
def test_containers_decode_to_the_same_samples(
    tmp_path, waveform, file_name, sample_rate, channel_gains
):
    stored = soxr.resample(waveform, 16000, sample_rate)[:, None] * channel_gains + 0.1
    soundfile.write(tmp_path / file_name, stored, sample_rate)
    decoded = read_recording(tmp_path / file_name)
    assert np.corrcoef(decoded, waveform)[0, 1] > 0.99
    assert abs(decoded.mean()) < 1e-3


def test_different_channels_require_a_selection(tmp_path, waveform):
    soundfile.write(tmp_path / "egg.wav", np.column_stack([waveform[::-1], waveform]), 16000)
    with pytest.raises(trm.InputError, match="egg.wav.*`channel`"):
        read_recording(tmp_path / "egg.wav")
    assert np.corrcoef(read_recording(tmp_path / "egg.wav", 2), waveform)[0, 1] > 0.999


def test_encoded_wav_preserves_a_quiet_signal(tmp_path, waveform):
    quiet = (waveform - waveform.mean()) / 1000
    (tmp_path / "a.wav").write_bytes(encode_wav(quiet))
    np.testing.assert_allclose(read_recording(tmp_path / "a.wav"), quiet, atol=3e-7)


def test_a_playlist_with_an_audio_suffix_opens_no_other_file(tmp_path, waveform, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("private.wav", waveform, 16000)
    (tmp_path / "a.wav").write_text("ffconcat version 1.0\nfile private.wav\n")
    with pytest.raises(trm.InputError, match="a.wav"):
        read_recording(tmp_path / "a.wav")


def write_m4a(path, samples):
    with av.open(path, "w") as container:
        stream = container.add_stream("aac", 16000, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
        frame.sample_rate, frame.pts = 16000, 0
        container.mux([*stream.encode(frame), *stream.encode()])


@pytest.mark.parametrize(
    "file_name", ["a.mp3", "a.ogg", "a.m4a", "a.sph", "a.u8.wav", "a.double.wav"]
)
def test_formats_invert_to_the_same_tract(tmp_path, file_name):
    rng, path = np.random.default_rng(1000), tmp_path / file_name
    (waveform,) = trm.synthesize([generate_babble(rng, 640)], 16000)
    samples = add_noise(waveform / 2, rng, 45).astype(np.float32)
    if file_name == "a.m4a":
        write_m4a(path, samples)
    else:
        subtype = {"a.u8.wav": "PCM_U8", "a.double.wav": "DOUBLE"}.get(file_name)
        container_format = "NIST" if file_name == "a.sph" else None
        soundfile.write(path, samples, 16000, subtype, format=container_format)
    model = tubetalk.load()
    expected, actual = model.invert(samples, 16000), model.invert(path)
    for variable in ("lip_opening", "r3", "r5"):
        expected_track = expected[variable][expected.is_speech]
        actual_track = actual[variable][: len(expected.times)][expected.is_speech]
        assert np.corrcoef(expected_track, actual_track)[0, 1] > 0.85, variable
