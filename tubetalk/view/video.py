"""Rendering of a scene as an MP4 video or an animated GIF."""

import io
from collections.abc import Iterator

import av
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image
from tqdm import tqdm

from learner.audio.mel import FRAME_RATE, SAMPLE_RATE
from tubetalk.view.figure import build_figure
from tubetalk.view.scene import Scene

VIDEO_FRAME_RATE = 40
GIF_FRAME_RATE = 20  # a GIF counts time in hundredths of a second


def encode_video(scene: Scene, mouth_only: bool = False) -> bytes:
    """Return an H.264 MP4 of `scene` with its first audio track."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", "mp4") as container:
        video_stream = container.add_stream("libx264", VIDEO_FRAME_RATE, {"preset": "veryfast"})
        audio_stream = container.add_stream("aac", SAMPLE_RATE, layout="mono")
        for index, pixels in enumerate(_render_frames(scene, mouth_only, VIDEO_FRAME_RATE)):
            if index == 0:
                video_stream.cctx.height, video_stream.cctx.width, _ = pixels.shape
            container.mux(video_stream.encode(av.VideoFrame.from_ndarray(pixels, "rgba")))
        container.mux(video_stream.encode())

        samples = scene.audio_tracks[0].normalize_peak().astype(np.float32)
        audio_frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
        audio_frame.sample_rate = SAMPLE_RATE
        audio_frame.pts = 0
        container.mux([*audio_stream.encode(audio_frame), *audio_stream.encode()])
    return buffer.getvalue()


def encode_gif(scene: Scene, mouth_only: bool = False) -> bytes:
    """Return a looping GIF of `scene`, without sound."""
    frames = _render_frames(scene, mouth_only, GIF_FRAME_RATE)
    images = (Image.fromarray(pixels[..., :3]) for pixels in frames)
    # One palette for all frames, so that only the pixels that change are stored.
    first = next(images).quantize()
    others = (image.quantize(palette=first, dither=Image.Dither.NONE) for image in images)
    buffer = io.BytesIO()
    frame_ms = 1000 // GIF_FRAME_RATE
    first.save(buffer, "gif", save_all=True, append_images=others, duration=frame_ms, loop=0)
    return buffer.getvalue()


def _render_frames(scene: Scene, mouth_only: bool, frame_rate: int) -> Iterator[np.ndarray]:
    """Yield (height, width, 4) RGBA pixels. Each frame overwrites the previous one's buffer."""
    figure, update_frame = build_figure(scene, mouth_only)
    canvas = FigureCanvasAgg(figure)
    # The static artists are drawn once, and only the animated ones for each frame.
    for artist in update_frame(0):
        artist.set_animated(True)
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)
    frame_indices = range(0, scene.frame_count, FRAME_RATE // frame_rate)
    for frame_index in tqdm(frame_indices, leave=False, disable=None):
        canvas.restore_region(background)
        for artist in update_frame(frame_index):
            figure.draw_artist(artist)
        yield np.asarray(canvas.buffer_rgba())
