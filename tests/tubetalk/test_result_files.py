"""Arrays and edits give the right audio or a clear error, and saving loses no recording."""

import shutil

import numpy as np
import pytest
import soundfile

import tubetalk
from learner.audio.mel import FRAME_RATE, SAMPLE_RATE
from trm import InputError


@pytest.fixture(scope="module")
def result(clips_directory):
    return tubetalk.load().invert(clips_directory / "00.wav")


def test_array_requires_its_sample_rate():
    model, samples = tubetalk.load(), np.zeros(44100)
    for call in (model.invert, model.speaker):
        with pytest.raises(InputError, match="`sample_rate`"):
            call([samples])


def test_saved_wav_has_the_output_rate(result, tmp_path):
    edited = result.edit(output_rate=44100)
    edited.save(tmp_path / "a.wav")
    info = soundfile.info(tmp_path / "a.wav")
    assert info.samplerate == 44100
    assert info.duration == pytest.approx(result.frame_count / FRAME_RATE, abs=1e-3)
    assert len(edited.synthesize()) == pytest.approx(info.duration * SAMPLE_RATE, abs=1)


def test_voice_parameter_cannot_vary_in_time(result):
    with pytest.raises(InputError, match="length is a voice parameter"):
        result.edit(length=np.linspace(12, 17, result.frame_count))
    with pytest.raises(InputError, match=r"r8 has shape \(3,\)"):
        result.edit(r8=np.ones(3))
    longer = result.edit(length=result["length"] + 1)
    np.testing.assert_allclose(longer["length"], result["length"] + 1)


def test_control_rate_keeps_times_and_audio_in_step(result):
    edited = result.edit(control_rate=2 * FRAME_RATE)
    assert edited.times[-1] == pytest.approx(result.times[-1] / 2, abs=0.02)
    assert len(edited.synthesize()) / SAMPLE_RATE == pytest.approx(edited.times[-1], abs=0.02)


def test_save_never_replaces_the_recording(clips_directory, tmp_path, monkeypatch):
    path = shutil.copy(clips_directory / "00.wav", tmp_path / "a.wav")
    monkeypatch.chdir(tmp_path)
    edited = tubetalk.load().invert("a.wav").change_tempo(2)
    monkeypatch.chdir(clips_directory)
    with pytest.raises(InputError, match="a.wav: is an input"):
        edited.save(path, overwrite=True)
    assert path.read_bytes() == (clips_directory / "00.wav").read_bytes()
