from learner.audio.frontend import extract_features
from learner.audio.io.codec import read_recording
from learner.audio.levels import compute_rms, normalize_level
from learner.audio.mel import compute_log_mel
from tubetalk.studies.cepstra import compute_cepstra, resynthesize_cepstra


def test_resynthesis_preserves_the_cepstra(clips_directory):
    features = extract_features(read_recording(clips_directory / "00.wav"))
    cepstra = compute_cepstra(features.input_mel)
    waveform = normalize_level(resynthesize_cepstra(cepstra, features.pitch, features.is_voiced))
    error = compute_cepstra(compute_log_mel(waveform))[: len(cepstra)] - cepstra
    assert compute_rms(error - error.mean(0)) < 0.5 * compute_rms(cepstra - cepstra.mean(0))
