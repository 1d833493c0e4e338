"""Reading a mouth video as synchronized MFCCs and lip images."""

from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from scipy.fft import dct

from learner.audio.io.codec import read_recording
from learner.audio.io.decoding import SELF_CONTAINED_OPTIONS
from learner.audio.levels import normalize_level
from learner.audio.mel import FFT_SIZE, MEL_FILTERS, SAMPLE_RATE
from trm.errors import InputError

FRAME_MS = 25  # frames do not overlap, so that one contains nothing of the next
FRAME_LENGTH = SAMPLE_RATE * FRAME_MS // 1000
MFCC_COUNT = 13
MEL_POWER_OFFSET = 1e-4
IMAGE_SIZE = 32  # pixels per side


@dataclass(frozen=True)
class AudiovisualClip:
    mfccs: np.ndarray  # (frames, MFCC_COUNT)
    # (frames, IMAGE_SIZE, IMAGE_SIZE): the last image displayed before each frame's midpoint
    lip_images: np.ndarray


def read_audiovisual_clip(path: Path, channel: int | None = None) -> AudiovisualClip:
    mfccs = _compute_mfccs(normalize_level(read_recording(path, channel)))
    image_times, images = _read_images(path)
    frame_midpoints = (np.arange(len(mfccs)) + 0.5) * FRAME_MS / 1000
    image_indices = np.maximum(np.searchsorted(image_times, frame_midpoints, "right") - 1, 0)
    return AudiovisualClip(mfccs, images[image_indices])


def _compute_mfccs(samples: np.ndarray) -> np.ndarray:
    frame_count = len(samples) // FRAME_LENGTH
    frames = samples[: frame_count * FRAME_LENGTH].reshape(frame_count, FRAME_LENGTH)
    power = abs(np.fft.rfft(frames * np.hamming(FRAME_LENGTH), FFT_SIZE)) ** 2
    log_mel = np.log(power @ MEL_FILTERS + MEL_POWER_OFFSET)
    return dct(log_mel, norm="ortho")[:, :MFCC_COUNT].astype(np.float32)


def _read_images(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return each image's time in seconds from the start of the audio, and the gray images."""
    times, images = [], []
    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", container_options=SELF_CONTAINED_OPTIONS) as container,
        ):
            audio_stream = container.streams.audio[0]
            audio_start = float((audio_stream.start_time or 0) * (audio_stream.time_base or 0))
            for frame in container.decode(video=0) if container.streams.video else ():
                times.append((frame.time or 0) - audio_start)
                images.append(frame.to_ndarray(width=IMAGE_SIZE, height=IMAGE_SIZE, format="gray"))
    except av.FFmpegError as error:
        raise InputError(f"{path}: cannot be read as video ({error.strerror})") from None
    if not images:
        raise InputError(f"{path}: has no video, which this study needs")
    return np.array(times), np.array(images)
