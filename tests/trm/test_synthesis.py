import numpy as np
import pytest
import soundfile

import trm
from tests.helpers.random_utterances import sample_utterance
from trm import Utterance, make_controls, make_voice
from trm.formants import compute_formants

UNIFORM_RADII = {f"r{region}": 1 for region in range(1, 9)}


def resample_like_gnuspeech(waveform, tube_rate, output_rate):
    """The windowed-sinc resampler, with its 16-bit step, that made the reference audio."""
    step = round(65536 * tube_rate / output_rate) / 65536
    cutoff = min(1, output_rate / tube_rate)
    padding = 13 if output_rate >= tube_rate else int(13 * step) + 1
    times = np.arange(np.ceil((len(waveform) + 2 * padding) / step)) * step - padding
    taps = np.floor(times).astype(int)[:, None] + np.arange(-padding, padding + 2)
    offsets = cutoff * (times[:, None] - taps)
    grid = np.linspace(-13, 13, 26001)
    kernel = np.interp(offsets, grid, np.sinc(11 * grid / 13) * np.kaiser(len(grid), 5.658), 0, 0)
    return (np.pad(waveform, 3 * padding)[taps + 3 * padding] * kernel).sum(axis=1)


def compute_power_spectrum(utterance):
    (waveform,) = trm.run_tube([utterance])
    frames = waveform[: len(waveform) // 2048 * 2048].reshape(-1, 2048) * np.hanning(2048)
    power = (abs(np.fft.rfft(frames)) ** 2).mean(axis=0)
    return np.fft.rfftfreq(2048, 1 / utterance.tube_rate), power


def test_output_matches_every_gnuspeech_reference(reference_data_directory):
    paths = sorted((reference_data_directory / "trm-reference").glob("*.trm"))
    assert len(paths) >= 15
    utterances = [trm.read(path) for path in paths]
    for path, utterance, raw_waveform in zip(paths, utterances, trm.run_tube(utterances)):
        expected, sample_rate = soundfile.read(path.with_suffix(".wav"), always_2d=True)
        (scaled,) = trm.synthesize([utterance])
        peaks = abs(scaled.reshape(len(scaled), -1)).max(axis=0)
        waveform = resample_like_gnuspeech(raw_waveform, utterance.tube_rate, sample_rate)
        waveform = waveform[:, None] / abs(waveform).max() * peaks
        snr_db = 10 * np.log10((expected**2).sum() / ((expected - waveform) ** 2).sum())
        assert snr_db > 60, path.name


@pytest.mark.parametrize("length", [8, 14, 17.5, 21])
def test_uniform_tube_resonates_at_odd_quarter_wavelengths(length):
    voice = make_voice(length=length, aperture=20, mouth_coefficient=8000)
    utterance = Utterance(voice, make_controls(5000, aspiration_volume=60, **UNIFORM_RADII))
    frequencies, power = compute_power_spectrum(utterance)
    # The low-pass reflection at the lips delays the wave slightly, like an end correction.
    pole = 1 - 16000 / utterance.tube_rate
    quarter_wave_hz = 35060 / (4 * length * (1 + pole / (1 - pole) / 20))
    formants = compute_formants(Utterance(voice, utterance.controls[:1]))[0]
    for order, formant in zip((1, 3, 5), formants):
        is_near = abs(frequencies - order * quarter_wave_hz) < quarter_wave_hz
        peak_hz = frequencies[is_near][power[is_near].argmax()]
        assert peak_hz == pytest.approx(order * quarter_wave_hz, rel=0.05)
        assert formant == pytest.approx(order * quarter_wave_hz, rel=0.05)


def test_pitch_is_in_semitones_from_middle_c():
    controls = make_controls(1000, pitch=-3, glottal_volume=60)
    frequencies, power = compute_power_spectrum(Utterance(make_voice(source=1), controls))
    assert frequencies[power.argmax()] == pytest.approx(220, abs=6)


def test_closed_lips_radiate_only_through_the_nose():
    def compute_output_std(velum):
        controls = make_controls(100, glottal_volume=60, r8=0, velum=velum)
        return trm.run_tube([Utterance(make_voice(throat_volume=0), controls)])[0].std()

    assert compute_output_std(0.8) > 1000 * compute_output_std(0)


def test_silence_is_exactly_zero():
    controls = make_controls(20, glottal_volume=5e-32, frication_volume=-3)
    assert not trm.synthesize([Utterance(make_voice(), controls)])[0].any()


def test_output_is_independent_of_the_batch():
    rng = np.random.default_rng(0)
    utterances = [sample_utterance(rng, rng.integers(1, 60)) for _ in range(19)]
    for utterance, batched in zip(utterances, trm.synthesize(utterances, 16000)):
        np.testing.assert_array_equal(trm.synthesize([utterance], 16000)[0], batched)


def test_parameters_in_range_give_finite_audio():
    rng = np.random.default_rng(1)
    for waveform in trm.synthesize([sample_utterance(rng, 200) for _ in range(300)], 16000):
        assert np.isfinite(waveform).all()
        assert abs(waveform).max() <= 0.951
