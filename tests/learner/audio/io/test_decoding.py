"""Damaged and unusual files, and the file's own clock."""

from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile
import soxr
from scipy.signal import fftconvolve

from learner.audio.io import codec
from learner.audio.io.codec import iterate_recording_blocks, prepare_samples, read_recording
from learner.audio.mel import SAMPLE_RATE
from trm.errors import InputError

SECONDS = 6
PROBE_SECONDS = 0.2


@pytest.fixture(scope="module")
def signal():
    """Noise under 2 kHz, so that every excerpt occurs once."""
    noise = np.random.default_rng(0).normal(0, 0.1, SECONDS * 4000)
    return soxr.resample(noise, 4000, SAMPLE_RATE).astype(np.float32)


def find_time(decoded, signal, source_seconds):
    """Return the time in `decoded` of the excerpt of `signal` that starts at `source_seconds`."""
    start = round(source_seconds * SAMPLE_RATE)
    excerpt = signal[start : start + round(PROBE_SECONDS * SAMPLE_RATE)]
    correlations = fftconvolve(decoded, excerpt[::-1], "valid") / (excerpt @ excerpt)
    assert correlations.max() > 0.5
    return correlations.argmax() / SAMPLE_RATE


def encode_file(path, signal, codec_name, rate=48000, shift=None, video=False, layout="mono"):
    """Encode `signal`. `shift` maps a packet's time to the seconds added to its timestamp."""
    with av.open(path, "w") as container:
        stream = container.add_stream(codec_name, rate, layout=layout)
        stream.cctx.bit_rate = 64000
        packets = []
        if video:
            video_stream = container.add_stream("mpeg4", 25, width=16, height=16)
            for index in range(5):
                image = av.VideoFrame(16, 16, "yuv420p")
                image.pts = index
                packets += video_stream.encode(image)
            packets += video_stream.encode()
        samples = soxr.resample(signal, SAMPLE_RATE, rate)
        frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
        frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
        for packet in [*stream.encode(frame), *stream.encode()]:
            if shift:
                packet.pts += round(shift(packet.pts / rate) * rate)
                packet.dts = packet.pts
            packets.append(packet)
        container.mux(packets)
    return path


def damage_file(path, fraction, byte_count=400):
    content = bytearray(path.read_bytes())
    start = int(len(content) * fraction)
    content[start : start + byte_count] = np.random.default_rng(1).bytes(byte_count)
    path.write_bytes(content)


@pytest.mark.parametrize(("name", "codec_name"), [("a.webm", "libopus"), ("a.m4a", "aac")])
@pytest.mark.parametrize("gap_seconds", [0.04, 1.0])
def test_timestamp_gap_becomes_silence(tmp_path, signal, name, codec_name, gap_seconds, caplog):
    path = encode_file(
        tmp_path / name, signal, codec_name, shift=lambda time: gap_seconds * (time > 2)
    )
    decoded = read_recording(path)
    assert find_time(decoded, signal, 1) == pytest.approx(1, abs=0.002)
    assert find_time(decoded, signal, 3) == pytest.approx(3 + gap_seconds, abs=0.002)
    silent_seconds = (abs(np.diff(decoded)) < 1e-6).sum() / SAMPLE_RATE
    assert silent_seconds == pytest.approx(gap_seconds, abs=0.02)
    assert name in caplog.text


@pytest.mark.parametrize("drift", [-0.01, 0.01])
def test_clock_drift_is_followed(tmp_path, signal, drift):
    path = encode_file(tmp_path / "a.mka", signal, "libopus", shift=lambda time: drift * time)
    assert find_time(read_recording(path), signal, 5) == pytest.approx(5 + 5 * drift, abs=0.012)


def test_timestamp_jitter_changes_no_sample(tmp_path, signal):
    rng = np.random.default_rng(0)
    clean_path = encode_file(tmp_path / "a.mka", signal, "aac", SAMPLE_RATE)
    jittered_path = encode_file(
        tmp_path / "b.mka",
        signal,
        "aac",
        SAMPLE_RATE,
        shift=lambda time: rng.uniform(-0.02, 0.02) * (time > 0.2),
    )
    np.testing.assert_array_equal(read_recording(jittered_path), read_recording(clean_path))


@pytest.mark.parametrize(
    ("name", "codec_name"), [("a.mkv", "flac"), ("a.mov", "pcm_s16le"), ("a.mts", "mp2")]
)
def test_time_starts_with_the_video(tmp_path, signal, name, codec_name):
    path = encode_file(tmp_path / name, signal, codec_name, shift=lambda time: 0.8, video=True)
    assert find_time(read_recording(path), signal, 1) == pytest.approx(1.8, abs=0.002)


@pytest.mark.parametrize(
    ("name", "fraction"),
    [("a.opus", 0.1), ("a.opus", 0.42), ("a.opus", 0.75), ("a.ogg", 0.42), ("a.ogg", 0.6)],
)
def test_damaged_ogg_page_moves_nothing(tmp_path, signal, name, fraction):
    path = tmp_path / name
    if name == "a.ogg":
        soundfile.write(path, signal, SAMPLE_RATE)
    else:
        encode_file(path, signal, "libopus")
    expected = read_recording(path)
    damage_file(path, fraction, byte_count=20)
    decoded = read_recording(path)
    assert len(decoded) == pytest.approx(len(expected), abs=0.011 * SAMPLE_RATE)
    times = np.arange(0, SECONDS - 0.3, PROBE_SECONDS)
    has_audio = [
        abs(decoded[round(time * SAMPLE_RATE) :][:3600].reshape(-1, 100)).max(axis=1).min() > 0.01
        for time in times
    ]
    assert 0.6 < np.mean(has_audio) < 1
    for time in times[has_audio]:
        assert find_time(decoded, signal, time) == pytest.approx(time, abs=0.011)


@pytest.mark.parametrize(("name", "codec_name"), [("a.mp3", "libmp3lame"), ("a.m4a", "aac")])
def test_undecodable_packets_keep_their_time(tmp_path, signal, name, codec_name):
    path = encode_file(tmp_path / name, signal, codec_name)
    damage_file(path, 0.45)
    assert find_time(read_recording(path), signal, 5) == pytest.approx(5, abs=0.002)


@pytest.mark.parametrize(
    "trailer", [bytes(5000), b"LYRICSBEGIN" + b"la " * 300 + b"000911LYRICS200"], ids=len
)
def test_trailer_of_an_mp3_is_ignored(tmp_path, signal, trailer):
    path = encode_file(tmp_path / "a.mp3", signal, "libmp3lame")
    path.write_bytes(path.read_bytes() + trailer)
    decoded = read_recording(path)
    assert len(decoded) == pytest.approx(len(signal), abs=0.05 * SAMPLE_RATE)
    assert find_time(decoded, signal, 5) == pytest.approx(5, abs=0.002)


@pytest.mark.parametrize(("rate", "layout"), [(44100, "mono"), (48000, "mono"), (32000, "stereo")])
def test_joined_mp3_files_give_both_parts(tmp_path, signal, rate, layout):
    first, second = np.split(signal, 2)
    first_path = encode_file(tmp_path / "a.mp3", first, "libmp3lame", 44100)
    second_path = encode_file(tmp_path / "b.mp3", second, "libmp3lame", rate, layout=layout)
    (tmp_path / "c.mp3").write_bytes(first_path.read_bytes() + second_path.read_bytes())
    decoded = read_recording(tmp_path / "c.mp3")
    assert find_time(decoded, signal, 1) == pytest.approx(1, abs=0.002)
    assert 4 < find_time(decoded, signal, 4) < 4.15  # after both encoders' padding


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT", "ULAW"])
def test_big_endian_wav_equals_little_endian(tmp_path, signal, subtype):
    for endian in ("BIG", "LITTLE"):
        soundfile.write(tmp_path / f"{endian}.wav", signal, 22050, subtype, endian)
    expected = read_recording(tmp_path / "LITTLE.wav")
    np.testing.assert_array_equal(read_recording(tmp_path / "BIG.wav"), expected)


def declare_sample_bytes(path, chunk_id, byte_count, byte_order):
    content = bytearray(path.read_bytes())
    start = content.index(chunk_id) + 4
    content[start : start + 4] = byte_count.to_bytes(4, byte_order)
    path.write_bytes(content)


@pytest.mark.parametrize("declared_bytes", [0, 16000, 2**32 - 1])
def test_stale_wav_header_loses_nothing(tmp_path, signal, declared_bytes, caplog):
    path = tmp_path / "a.wav"
    soundfile.write(path, signal, SAMPLE_RATE)
    expected = read_recording(path)
    declare_sample_bytes(path, b"data", declared_bytes, "little")
    np.testing.assert_array_equal(read_recording(path), expected)
    assert not caplog.text


def test_stale_aiff_header_is_refused(tmp_path, signal):
    soundfile.write(tmp_path / "a.aiff", signal, SAMPLE_RATE)
    declare_sample_bytes(tmp_path / "a.aiff", b"SSND", 16008, "big")
    with pytest.raises(InputError, match=r"a.aiff: its header declares \d+ bytes .* holds \d+"):
        read_recording(tmp_path / "a.aiff")


@pytest.mark.parametrize(
    "trailer",
    [b"iXML" + (900).to_bytes(4, "little") + b"<x/>" * 225, b"ID3" + b"x" * 900, bytes(4096)],
    ids=len,
)
def test_metadata_after_the_samples_is_not_audio(tmp_path, signal, trailer):
    path = tmp_path / "a.wav"
    soundfile.write(path, signal, SAMPLE_RATE)
    path.write_bytes(path.read_bytes() + trailer)
    assert len(read_recording(path)) == len(signal)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3"])
def test_truncated_file_is_read_and_named(tmp_path, signal, name, caplog):
    path = tmp_path / name
    soundfile.write(path, signal, SAMPLE_RATE)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 1])
    assert len(read_recording(path)) == pytest.approx(len(signal) / 2, rel=0.12)
    assert f"{name}: is truncated" in caplog.text


def test_track_without_a_decoder_is_named(tmp_path, signal):
    path = tmp_path / "a.wav"
    soundfile.write(path, signal, SAMPLE_RATE)
    content = bytearray(path.read_bytes())
    content[32:36] = [5, 0, 40, 0]  # 5 bytes per frame, and 40 bits per sample
    path.write_bytes(content)
    with pytest.raises(InputError, match="a.wav: FFmpeg has no decoder"):
        read_recording(path)


def test_long_file_is_refused_before_it_is_decoded(tmp_path, signal):
    soundfile.write(tmp_path / "a.wav", signal * np.nan, SAMPLE_RATE, "FLOAT")
    with pytest.raises(InputError, match="a.wav: .* limited to 5 s"):
        read_recording(tmp_path / "a.wav", max_seconds=5)


def test_channels_over_the_memory_limit_give_the_same_samples(tmp_path, signal, monkeypatch):
    path = tmp_path / "a.wav"
    soundfile.write(path, np.tile(signal, 3)[:, None] * [0.5, 0.2, 1] + 0.01, 44100)
    expected = read_recording(path)
    np.testing.assert_array_equal(read_recording(path, channel=3), expected)
    np.testing.assert_allclose(
        np.concatenate([*iterate_recording_blocks(path)]), expected, atol=1e-4
    )
    monkeypatch.setattr(codec, "MAX_BUFFERED_BYTES", 1000)
    np.testing.assert_array_equal(read_recording(path), expected)


@pytest.mark.parametrize(
    ("dtype", "bit_depth", "offset"),
    [
        ("int16", 16, 0),
        ("int32", 16, 0),
        ("int32", 32, 0),
        ("int64", 16, 0),
        ("int64", 24, 0),
        ("int64", 32, 0),
        ("uint8", 8, 1),
        ("uint16", 16, 1),
    ],
)
def test_integer_arrays_keep_their_level(signal, dtype, bit_depth, offset):
    integers = ((signal.astype(float) + offset) * 2 ** (bit_depth - 1)).round().astype(dtype)
    expected = prepare_samples(signal, SAMPLE_RATE)
    np.testing.assert_allclose(prepare_samples(integers, SAMPLE_RATE), expected, atol=0.005)


@pytest.mark.parametrize("samples", [np.ones(99, complex), np.array(["1"]), np.ones((99, 0))])
def test_array_that_is_not_audio_is_refused(samples):
    with pytest.raises(InputError, match="expected"):
        prepare_samples(samples, SAMPLE_RATE)
