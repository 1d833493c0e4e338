"""Rendering of a scene as one self-contained HTML page."""

import dataclasses
import string
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from learner.audio.mel import FRAME_RATE, SAMPLE_RATE
from tubetalk.view.anatomy import serialize_anatomy
from tubetalk.view.assets import encode_script_json, read_asset
from tubetalk.view.encoding import (
    MAX_LOSSLESS_SECONDS,
    encode_audio,
    encode_columns,
    encode_spectrogram,
)
from tubetalk.view.scene import (
    FLAG_COLOR,
    FREQUENCY_TICKS,
    PLOTTED_TRACKS,
    SECONDS_DECIMALS,
    SPEAKER_COLORS,
    TRACK_TITLES,
    Scene,
    SpeakerTracks,
)

# In the order of their dependencies.
SCRIPT_NAMES = (
    "mouth.js",
    "decoding.js",
    "player.js",
    "fragment.js",
    "charts.js",
    "labels.js",
    "values.js",
    "page.js",
)

# Quantization steps.
POSE_STEP_MM = 0.1
AREA_STEP_CM2 = 0.1
LENGTH_STEP_CM = 0.01
ENVELOPE_STEP = 1 / 32


def render_page(scene: Scene, time: float | None = None) -> str:
    """Return the HTML of a page that opens at `time` seconds and makes no network request."""
    return string.Template(read_asset("page.html")).substitute(
        style=read_asset("page.css"),
        script="\n".join(map(read_asset, SCRIPT_NAMES)),
        data=encode_script_json(_serialize_scene(scene, time)),
    )


def _serialize_scene(scene: Scene, time: float | None) -> dict[str, Any]:
    """Return the `scene` object that page.js reads."""
    initial_frame = scene.select_frame(time)
    is_lossless = scene.frame_count <= MAX_LOSSLESS_SECONDS * FRAME_RATE + 1
    with ThreadPoolExecutor() as executor:  # the encoders release the GIL
        encoded_tracks = executor.map(
            lambda track: encode_audio(track.normalize_peak(), is_lossless), scene.audio_tracks
        )
    length_limit, area_limit = scene.compute_area_limits()
    envelope = scene.levels / (scene.levels.max() or 1)
    return {
        "frame_rate": FRAME_RATE,
        "sample_rate": SAMPLE_RATE,
        "frame_count": scene.frame_count,
        "initial_frame": initial_frame,
        "has_initial_time": time is not None,
        "transcript": scene.transcript,
        "warning": scene.warning,
        "anatomy": serialize_anatomy(),
        "speakers": [_serialize_speaker(*item) for item in enumerate(scene.speakers)],
        "tracks": [
            {"title": title, "limit": limit, "decimals": style.decimals}
            for title, limit, style in zip(
                TRACK_TITLES, scene.compute_track_limits(), PLOTTED_TRACKS.values()
            )
        ],
        "length_limit": length_limit,
        "area_limit": area_limit,
        "tiers": [
            dataclasses.asdict(tier) | {"is_flagged": tier.is_flagged} for tier in scene.tiers
        ],
        "flag_color": FLAG_COLOR,
        "feedback_message": scene.feedback.message,
        "advice": [
            {"text": text, "span": [phone.start * FRAME_RATE, phone.end * FRAME_RATE]}
            for phone, text in zip(scene.feedback.flagged, scene.feedback.advice, strict=True)
        ],
        "envelope": encode_columns(envelope[:, None], ENVELOPE_STEP),
        "frequency_ticks": list(FREQUENCY_TICKS.items()),
        "spectrograms": [
            {"title": title, "tiles": encode_spectrogram(spectrogram, is_lossless)}
            for title, spectrogram in scene.spectrograms.items()
        ],
        "audio_tracks": [
            {"name": track.name, "speaker_index": track.speaker_index, **encoded}
            for track, encoded in zip(scene.audio_tracks, encoded_tracks)
        ],
    }


def _serialize_speaker(index: int, speaker: SpeakerTracks) -> dict[str, Any]:
    track_steps = [10.0**-style.decimals for style in PLOTTED_TRACKS.values()]
    return {
        "name": speaker.name,
        "legend": speaker.legend,
        "color": SPEAKER_COLORS[index],
        # The first speaker's times are those of the frames.
        "times": np.round(speaker.times, SECONDS_DECIMALS).tolist() if index else None,
        "poses": encode_columns(speaker.poses, POSE_STEP_MM),
        "areas": encode_columns(speaker.areas, AREA_STEP_CM2),
        "tract_lengths": encode_columns(speaker.tract_lengths[:, None], LENGTH_STEP_CM),
        "tracks": encode_columns(speaker.tracks, track_steps),
    }
