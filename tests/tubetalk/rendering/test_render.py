"""`Result.render`, measured by Praat on vowels with planted formants."""

import shutil

import numpy as np
import parselmouth
import pytest
import soundfile
import soxr
from scipy.ndimage import maximum_filter1d

import trm
import tubetalk
from tests.tubetalk.rendering.conftest import VOWEL_FORMANTS_HZ
from trm.synthesis import run_tube
from trm.utterance import Utterance, make_controls, make_voice
from tubetalk.rendering import vocoder
from tubetalk.rendering.tube_response import TubeResponse

SPAN = (0.25, 0.45)


def measure_formants(samples, sample_rate=16000, time=0.35):
    formants = parselmouth.Sound(samples, sample_rate).to_formant_burg(maximum_formant=5000)
    return np.array([formants.get_value_at_time(number, time) for number in (1, 2)])


def measure_f0(samples, time):
    return parselmouth.Sound(samples, 16000).to_pitch().get_value_at_time(time)


def measure_level_db(samples, low_hz=0, high_hz=8000):
    spectrum = abs(np.fft.rfft(samples[4800:6400] * np.hanning(1600)))
    return 10 * np.log10(np.sum(spectrum[low_hz // 10 : high_hz // 10] ** 2))


def test_without_an_edit_the_samples_are_the_files(back, vowel_paths):
    expected, _ = soundfile.read(vowel_paths["back"], dtype="float32")
    np.testing.assert_array_equal(back.render(), expected)
    np.testing.assert_array_equal(back.edit(pitch=back["pitch"]).render(), expected)


@pytest.mark.parametrize("sample_rate", [11025, 44100])
def test_the_speech_channel_keeps_its_rate_and_its_samples_outside_the_span(
    model, back, front, sample_rate
):
    speech = (soxr.resample(back.recording, 16000, sample_rate) * 2**15).astype(np.int16)
    result = model.invert(np.column_stack([0 * speech, speech]), sample_rate)
    edited = result.replace_movements(front, SPAN, SPAN)
    samples = edited.render()
    assert edited.recording_rate == sample_rate
    changed_times = np.flatnonzero(samples != speech / 2**15) / sample_rate
    assert changed_times.min() >= SPAN[0] - 0.04 and changed_times.max() <= SPAN[1] + 0.04
    expected_hz = VOWEL_FORMANTS_HZ["front"][:2]
    np.testing.assert_allclose(measure_formants(samples, sample_rate), expected_hz, rtol=0.06)
    assert len(edited.shift_pitch(2).render()) == len(speech)


def test_an_edit_of_the_radii_gives_the_requested_formants_at_the_same_level(front):
    edited = front.edit(r5=front["r5"] + 0.3, r6=front["r6"] + 0.4)
    requested_hz = edited.formants_hz[28, :2]
    assert abs(requested_hz / front.formants_hz[28, :2] - 1).max() > 0.1
    np.testing.assert_allclose(measure_formants(edited.render()), requested_hz, rtol=0.04)
    assert measure_level_db(edited.render()) == pytest.approx(
        measure_level_db(front.render()), abs=2
    )


def test_length_scales_the_formants_and_keeps_the_pitch(back):
    samples = back.edit(length=back["length"] * 1.1).render()
    expected_hz = np.array(VOWEL_FORMANTS_HZ["back"][:2]) / 1.1
    np.testing.assert_allclose(measure_formants(samples), expected_hz, rtol=0.03)
    assert measure_f0(samples, 0.35) == pytest.approx(110, rel=0.01)


def test_pitch_and_tempo_keep_the_formants_and_the_other_edits(back, front, monkeypatch):
    monkeypatch.setattr(vocoder, "BLOCK_FRAMES", 50)
    edited = back.replace_movements(front, SPAN, SPAN).change_tempo(0.5).shift_pitch(3)
    samples = edited.render()
    assert len(samples) == 2 * len(back.recording)
    assert measure_f0(samples, 0.7) == pytest.approx(110 * 2 ** (3 / 12), rel=0.01)
    for time, name in ((0.7, "front"), (1.1, "back")):
        expected_hz = VOWEL_FORMANTS_HZ[name][:2]
        np.testing.assert_allclose(measure_formants(samples, time=time), expected_hz, rtol=0.08)


def test_a_local_pitch_edit_keeps_the_earlier_samples(back):
    samples = back.edit(pitch=np.where(back.times > 0.4, -12, back["pitch"])).render()
    np.testing.assert_array_equal(samples[:6000], back.render()[:6000])
    assert measure_f0(samples, 0.5) == pytest.approx(130.8, rel=0.01)


def test_an_open_velum_lowers_a1_against_p0(back):
    recorded, nasal = (
        measure_level_db(samples, 600, 820) - measure_level_db(samples, 170, 280)
        for samples in (back.render(), back.hold("velum", 0).open_velum(span=SPAN).render())
    )
    assert nasal < recorded - 4


def test_closed_lips_and_lower_volumes_lower_the_level(back):
    closed = back.set_constriction("lips", degree_cm=0, span=SPAN).hold("velum", 0)
    assert measure_level_db(closed.render(), 500) < measure_level_db(back.render(), 500) - 20
    assert closed["F1"][28] < 400
    quiet = back.edit(volume=back["volume"] - 6).render()
    np.testing.assert_allclose(quiet, back.render() * 10 ** (-6 / 20), atol=1e-5)


def test_frication_settings_do_not_reach_a_vowel(back):
    edited = back.edit(frication_centre=4000, frication_bandwidth=30, frication_volume=25)
    np.testing.assert_allclose(edited.render()[3200:8000], back.render()[3200:8000], atol=1e-5)


def test_an_ignored_voice_parameter_is_named(back, caplog):
    back.edit(breathiness=50).render()
    assert "ignores breathiness" in caplog.text


def test_a_missing_or_changed_recording_is_named(model, back, vowel_paths, tmp_path):
    result = model.invert(shutil.copy(vowel_paths["back"], tmp_path / "a.wav"))
    shutil.copy(vowel_paths["front"], tmp_path / "a.wav")
    with pytest.raises(trm.InputError, match="a.wav: the recording has changed"):
        result.render()
    back.save(tmp_path / "b.csv")
    with pytest.raises(trm.InputError, match="b: this result has no recording"):
        tubetalk.read(tmp_path / "b.csv").shift_pitch(1).render()


@pytest.mark.parametrize("source", ["glottal_volume", "frication_volume"])
def test_the_tube_response_predicts_the_synthesized_change(source):
    settings = {source: 60, "pitch": -24, "frication_bandwidth": 2000}
    shapes = [{"r5": 0.6, "r3": 1.6}, {"r3": 0.6, "r8": 0.8, "frication_position": 6.5}]
    if source == "glottal_volume":  # the response leaves out frication through the nose
        shapes[1]["velum"] = 0.5
    else:
        shapes[1]["frication_centre"] = 5000
    voice = make_voice(control_rate=80, loss=3)
    utterances = [Utterance(voice, make_controls(80, **settings, **shape)) for shape in shapes]
    waveforms = [waveform[4000:] for waveform in run_tube(utterances)]
    first, second = (abs(np.fft.rfft(each * np.hanning(len(each)))) for each in waveforms)
    frequencies_hz = np.fft.rfftfreq(len(waveforms[0]), 1 / utterances[0].tube_rate)
    is_strong = first > 0.5 * maximum_filter1d(first, 101)
    bins = is_strong & (frequencies_hz > 100) & (frequencies_hz < 5000)
    responses = [TubeResponse(each, frequencies_hz[bins], 0) for each in utterances]
    method = "compute_voicing_gains" if source == "glottal_volume" else "compute_frication_gains"
    old, new = (getattr(response, method)()[0] for response in responses)
    assert (new - old).std() > 0.5
    assert np.median(abs(new - old - np.log(second / first)[bins])) < 0.03
