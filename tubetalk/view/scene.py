"""The data that a view displays, resampled to the frames of the primary recording."""

import dataclasses
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from learner.audio.levels import compute_gain, normalize_level
from learner.audio.mel import (
    FRAME_RATE,
    HOP_LENGTH,
    MEL_BIN_COUNT,
    MEL_CENTERS_HZ,
    compute_log_mel,
    frame_signal,
)
from learner.labels.intervals import Interval
from trm.errors import InputError
from trm.parameters import SECTION_REGIONS
from tubetalk.tracks.names import UNITS
from tubetalk.view.anatomy import COMPARISON_COLOR
from tubetalk.view.poses import POSE_TRACK_NAMES, compute_poses

MAX_DURATION_SECONDS = 600
MAX_COMPARISON_SECONDS = 60
DURATION_TOLERANCE_SECONDS = 0.02
PLAYBACK_PEAK = 0.9
MAX_PLAYBACK_GAIN = 10  # 20 dB; more would make the noise of a silent recording loud
MAX_SHORT_NAME_LENGTH = 24
NAME_CONTEXT_LENGTH = 8  # the characters that a short name keeps before the first difference
SECONDS_DECIMALS = 4
SPEAKER_COLORS = ("#b5403a", COMPARISON_COLOR)
FLAGGED_TIER_TITLE = "flag"
FLAG_COLOR = "#b3261e"
COMPARISON_LEGENDS = ("filled", "outline, aligned in time")
DIFFERENT_WORDS_WARNING = (
    "These recordings do not seem to be the same words, so their alignment has no meaning."
)

# Spectrograms are white at DISPLAY_MEL_FLOOR and black DISPLAY_MEL_RANGE above it.
DISPLAY_MEL_FLOOR = 0.25
DISPLAY_MEL_RANGE = 0.6
# Each tick's label in kHz, and its height as a fraction of a spectrogram's.
FREQUENCY_TICKS = {
    f"{hz / 1000:g}": (np.interp(hz, MEL_CENTERS_HZ, range(MEL_BIN_COUNT)) + 0.5) / MEL_BIN_COUNT
    for hz in (500, 1000, 2000, 4000, 6000)
}
AREA_AXIS_STEP_CM2 = 4
LENGTH_AXIS_STEP_CM = 5


class TrackStyle(NamedTuple):
    title: str
    axis_step: float
    decimals: int


PLOTTED_TRACKS = {
    "lip_opening": TrackStyle("lips", 1, 2),
    "tongue_tip_degree": TrackStyle("tongue tip", 1, 2),
    "tongue_body_degree": TrackStyle("tongue body", 1, 2),
    "velum_opening": TrackStyle("velum", 1, 2),
    "f0": TrackStyle("f0", 100, 0),
}
TRACK_TITLES = [
    f"{style.title} ({UNITS[name].replace('2', '²')})" for name, style in PLOTTED_TRACKS.items()
]
TRACK_NAMES = (*POSE_TRACK_NAMES, *PLOTTED_TRACKS)


@dataclass(frozen=True)
class SceneInput:
    """One inversion, with audio at 16 kHz.

    Attributes:
        tracks: a (frames,) array for each of TRACK_NAMES.
        sensors: (frames, SENSOR_CHANNELS) in mm in the average speaker's frame.
        tiers: labeled intervals by title, such as "word" and "phone".
        warning: why the movements cannot be trusted, or None.
    """

    name: str
    tracks: Mapping[str, np.ndarray]
    synthesized_waveform: np.ndarray
    recording: np.ndarray | None = None
    sensors: np.ndarray | None = None
    tiers: Mapping[str, Sequence[Interval]] = field(default_factory=dict)
    warning: str | None = None

    @property
    def frame_count(self) -> int:
        return len(self.tracks["length"])

    @property
    def duration_seconds(self) -> float:
        return (self.frame_count - 1) / FRAME_RATE

    @property
    def waveform(self) -> np.ndarray:
        """The recording if there is one, and otherwise the synthesized waveform."""
        return self.synthesized_waveform if self.recording is None else self.recording


class AlignedInput(NamedTuple):
    """A second inversion, with its path through the frames of the primary one."""

    source: SceneInput
    frame_positions: np.ndarray  # (primary frames,) fractional frame indices of `source`
    has_same_words: bool = True


class Feedback(NamedTuple):
    """The judgment of the second recording of a comparison.

    Attributes:
        frame_positions: as in AlignedInput, through the boundaries of the text's phones. None
            unless both recordings were found to say a known text.
        flagged: the flagged phones, in the time of the primary recording, the surest first.
        advice: one sentence for each of `flagged`.
    """

    message: str = ""
    frame_positions: np.ndarray | None = None
    flagged: Sequence[Interval] = ()
    advice: Sequence[str] = ()


NO_FEEDBACK = Feedback()


@dataclass(frozen=True)
class SpeakerTracks:
    """One speaker's articulation. Each array has one row per frame of the scene."""

    name: str
    legend: str  # how a comparison draws this speaker
    times: np.ndarray  # (frames,) seconds in this speaker's own recording
    poses: np.ndarray  # (frames, POSE_SIZE)
    areas: np.ndarray  # (frames, sections) in cm², from the lips to the glottis
    tract_lengths: np.ndarray  # (frames,) in cm
    tracks: np.ndarray  # (frames, PLOTTED_TRACKS)


@dataclass(frozen=True)
class AudioTrack:
    name: str
    samples: np.ndarray
    speaker_index: int

    def normalize_peak(self) -> np.ndarray:
        """Return the samples, scaled to a peak of PLAYBACK_PEAK by at most MAX_PLAYBACK_GAIN."""
        gain = compute_gain(PLAYBACK_PEAK, abs(self.samples).max())
        return self.samples * min(gain, MAX_PLAYBACK_GAIN)


@dataclass(frozen=True)
class Tier:
    """One row of labels.

    Attributes:
        speaker_index: into the scene's `speakers`, of which each recording has one.
        talker: the labels' speaker if the recording has several, and otherwise empty.
        intervals: start and end in fractional frames of the scene, and the label.
        spans_seconds: the start and end of each of `intervals` in its own recording.
    """

    title: str
    speaker_index: int
    talker: str
    intervals: list[tuple[float, float, str]]
    spans_seconds: list[tuple[float, float]]

    @property
    def is_flagged(self) -> bool:
        return self.title == FLAGGED_TIER_TITLE


@dataclass(frozen=True)
class Scene:
    speakers: list[SpeakerTracks]
    audio_tracks: list[AudioTrack]
    spectrograms: dict[str, np.ndarray]  # (frames, mel bins) from 0 to 1, by title
    tiers: list[Tier]
    levels: np.ndarray  # (frames,) the RMS of the first audio track
    is_voiced: np.ndarray  # (frames,) of the first speaker
    transcript: str
    warning: str  # one line for each problem
    feedback: Feedback = NO_FEEDBACK

    @property
    def frame_count(self) -> int:
        return len(self.levels)

    def compute_track_limits(self) -> list[float]:
        """Return a round upper axis limit for each of PLOTTED_TRACKS."""
        tracks = np.concatenate([speaker.tracks for speaker in self.speakers])
        return [
            _compute_axis_limit(track, style.axis_step)
            for track, style in zip(tracks.T, PLOTTED_TRACKS.values())
        ]

    def compute_area_limits(self) -> tuple[float, float]:
        """Return round limits, in cm and cm², that contain every frame's area function."""
        lengths = np.array([speaker.tract_lengths.max() for speaker in self.speakers])
        areas = np.array([speaker.areas.max() for speaker in self.speakers])
        return (
            _compute_axis_limit(lengths, LENGTH_AXIS_STEP_CM),
            _compute_axis_limit(areas, AREA_AXIS_STEP_CM2),
        )

    def select_frame(self, time: float | None) -> int:
        """Return the frame at `time` in seconds, or by default the loudest voiced frame."""
        if time is None:
            return find_loudest_frame(self.levels, self.is_voiced)
        check_time(time, (self.frame_count - 1) / FRAME_RATE)
        return min(round(time * FRAME_RATE), self.frame_count - 1)


def compute_levels(samples: np.ndarray, frame_count: int) -> np.ndarray:
    """Return the (frames,) RMS of 16 kHz `samples`."""
    frames = frame_signal(samples, 2 * HOP_LENGTH)[:frame_count]
    return np.sqrt(np.einsum("fs,fs->f", frames, frames) / frames.shape[1])


def find_loudest_frame(levels: np.ndarray, is_voiced: np.ndarray) -> int:
    """Return the index of the loudest voiced frame, or of the loudest if none is voiced."""
    return int(np.where(is_voiced | ~is_voiced.any(), levels, -1).argmax())


def check_time(time: float, duration_seconds: float) -> None:
    """Raise InputError unless `time` is within a recording, to the nearest frame."""
    if not 0 <= time <= duration_seconds + 1 / FRAME_RATE:
        raise InputError(
            f"the time {time:g} s is outside the recording, which ends at {duration_seconds:g} s"
        )


def check_durations(sources: Sequence[SceneInput]) -> None:
    """Raise InputError if one of a scene's `sources` is too long to display."""
    view_type, max_seconds = (
        ("comparison", MAX_COMPARISON_SECONDS) if sources[1:] else ("view", MAX_DURATION_SECONDS)
    )
    for source in sources:
        if source.duration_seconds > max_seconds + DURATION_TOLERANCE_SECONDS:
            raise InputError(
                f"{source.name}: the duration is {source.duration_seconds:.1f} s, and a "
                f"{view_type} is limited to {max_seconds} s"
            )


def build_scene(
    primary: SceneInput,
    comparison: AlignedInput | None = None,
    transcript: str = "",
    feedback: Feedback = NO_FEEDBACK,
) -> Scene:
    """Build the scene of `primary`, with `comparison` resampled to its frames."""
    # A phone that was left out has a duration only in the primary recording.
    tiers = {**primary.tiers, FLAGGED_TIER_TITLE: sorted(feedback.flagged)}
    primary = dataclasses.replace(primary, tiers=tiers)
    sources = [primary] if comparison is None else [primary, comparison.source]
    check_durations(sources)
    primary_mel = _compute_mel(primary.waveform, primary.frame_count)
    # For each source, its fractional frame index at each frame of the scene.
    alignments = [np.arange(primary.frame_count, dtype=float)]

    if comparison is None:
        legends: Sequence[str] = [""]
        audio_tracks = [AudioTrack("imitation", primary.synthesized_waveform, 0)]
        mels = {"imitation": primary_mel}
        if primary.recording is not None:
            audio_tracks.insert(0, AudioTrack("recording", primary.recording, 0))
            imitation_mel = _compute_mel(primary.synthesized_waveform, primary.frame_count)
            mels = {"recording": primary_mel, "imitation": imitation_mel}
    else:
        if sources[1].name == primary.name:
            sources[1] = dataclasses.replace(sources[1], name=f"{primary.name} (2)")
        legends = COMPARISON_LEGENDS
        names = shorten_names([source.name for source in sources])
        audio_tracks = _list_comparison_audio(sources, names)
        comparison_mel = _compute_mel(sources[1].waveform, sources[1].frame_count)
        alignments.append(comparison.frame_positions)
        aligned_mel = comparison_mel[alignments[1].round().astype(int)]
        mels = {names[0]: primary_mel, f"{names[1]}, aligned": aligned_mel}

    warnings = [source.warning for source in sources if source.warning]
    if comparison is not None and not comparison.has_same_words:
        warnings.append(DIFFERENT_WORDS_WARNING)

    return Scene(
        speakers=list(map(_build_speaker_tracks, sources, legends, alignments)),
        audio_tracks=audio_tracks,
        spectrograms={
            title: np.clip((mel - DISPLAY_MEL_FLOOR) / DISPLAY_MEL_RANGE, 0, 1)
            for title, mel in mels.items()
        },
        tiers=[
            tier
            for index, source in enumerate(sources)
            for tier in _build_tiers(source, index, alignments[index])
        ],
        levels=compute_levels(primary.waveform, primary.frame_count),
        is_voiced=primary.tracks["voiced"] > 0,
        transcript=transcript,
        warning="\n".join(warnings),
        feedback=feedback,
    )


def shorten_names(names: Sequence[str]) -> list[str]:
    """Cut `names` to MAX_SHORT_NAME_LENGTH characters, which include their first difference."""
    if max(map(len, names)) <= MAX_SHORT_NAME_LENGTH:
        return list(names)
    start = len(os.path.commonprefix(names)) - NAME_CONTEXT_LENGTH
    tails = [f"…{name[start:]}" if start > 1 else name for name in names]
    return [
        tail if len(tail) <= MAX_SHORT_NAME_LENGTH else f"{tail[: MAX_SHORT_NAME_LENGTH - 1]}…"
        for tail in tails
    ]


def _compute_axis_limit(values: np.ndarray, step: float) -> float:
    return (math.floor(np.nan_to_num(values).max() / step) + 1) * step


def _compute_mel(samples: np.ndarray, frame_count: int) -> np.ndarray:
    return compute_log_mel(normalize_level(samples))[:frame_count]


def _list_comparison_audio(sources: Sequence[SceneInput], names: Sequence[str]) -> list[AudioTrack]:
    recordings = [
        AudioTrack(names[index], source.waveform, index) for index, source in enumerate(sources)
    ]
    imitations = [
        AudioTrack(f"imitation of {names[index]}", source.synthesized_waveform, index)
        for index, source in enumerate(sources)
        if source.recording is not None
    ]
    return recordings + imitations


def _build_tiers(source: SceneInput, speaker_index: int, alignment: np.ndarray) -> list[Tier]:
    """Return a tier for each title and talker of `source`, in the frames of the scene."""
    groups: dict[str, dict[str, list[Interval]]] = {}
    for title, intervals in source.tiers.items():
        for interval in intervals:
            if interval.label:
                groups.setdefault(interval.speaker, {}).setdefault(title, []).append(interval)
    has_several_talkers = len(groups.keys() - {""}) > 1
    return [
        Tier(
            title,
            speaker_index,
            talker if has_several_talkers else "",
            *_align_intervals(intervals, alignment),
        )
        for talker, tiers in groups.items()
        for title, intervals in tiers.items()
    ]


def _align_intervals(
    intervals: Sequence[Interval], alignment: np.ndarray
) -> tuple[list[tuple[float, float, str]], list[tuple[float, float]]]:
    """Return the `intervals` and `spans_seconds` of a Tier, without those that cover no frames."""
    spans_seconds = np.array([(interval.start, interval.end) for interval in intervals], float)
    frames = np.interp(FRAME_RATE * spans_seconds, alignment, np.arange(len(alignment))).round(2)
    indices = np.flatnonzero(frames[:, 0] < frames[:, 1]).tolist()
    return (
        [
            (float(frames[index, 0]), float(frames[index, 1]), intervals[index].label)
            for index in indices
        ],
        [(start, end) for start, end in spans_seconds[indices].round(SECONDS_DECIMALS).tolist()],
    )


def _build_speaker_tracks(source: SceneInput, legend: str, alignment: np.ndarray) -> SpeakerTracks:
    frame_indices = alignment.round().astype(int)
    tracks = {name: source.tracks[name][frame_indices] for name in TRACK_NAMES}
    sensors = None if source.sensors is None else source.sensors[frame_indices]
    section_radii = np.column_stack([tracks[f"r{region + 1}"] for region in SECTION_REGIONS[::-1]])
    return SpeakerTracks(
        name=source.name,
        legend=legend,
        times=alignment / FRAME_RATE,
        poses=compute_poses(tracks, sensors),
        areas=np.pi * section_radii**2,
        tract_lengths=tracks["length"],
        tracks=np.column_stack([tracks[name] for name in PLOTTED_TRACKS]),
    )
