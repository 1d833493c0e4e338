import av
import numpy as np
import soundfile

from tubetalk.studies.audiovisual import read_audiovisual_clip

VIDEO_FRAME_RATE = 25
IMAGE_INTERVAL_MS = 1000 / VIDEO_FRAME_RATE


def write_numbered_video(path, samples):
    """Write one second of video in which each image's gray level is its index."""
    with av.open(path, "w") as container:
        video = container.add_stream("ffv1", VIDEO_FRAME_RATE)
        audio = container.add_stream("pcm_s16le", 16000, layout="mono")
        video.cctx.width = video.cctx.height = 32
        video.cctx.pix_fmt = "gray"
        for index in range(VIDEO_FRAME_RATE):
            image = np.full((32, 32), index, np.uint8)
            container.mux(video.encode(av.VideoFrame.from_ndarray(image, "gray")))
        audio_frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
        audio_frame.sample_rate = 16000
        container.mux([*audio.encode(audio_frame), *audio.encode(), *video.encode()])


def test_an_audio_frame_is_never_paired_with_a_later_image(clips_directory, tmp_path):
    samples, _ = soundfile.read(clips_directory / "00.wav", frames=16000, dtype="int16")
    write_numbered_video(tmp_path / "video.mkv", samples)
    clip = read_audiovisual_clip(tmp_path / "video.mkv")
    image_times_ms = IMAGE_INTERVAL_MS * clip.lip_images[:, 0, 0]
    lags_ms = 25 * np.arange(40) + 12.5 - image_times_ms
    assert lags_ms.min() >= 0
    assert lags_ms.max() < IMAGE_INTERVAL_MS
