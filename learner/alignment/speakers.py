"""The speakers within one recording: their names in a corpus, and their channels."""

from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

from learner.alignment.utterances import Transcript, is_role_name
from learner.audio.io.codec import MAX_RECORDING_SECONDS, iterate_recording_blocks
from learner.audio.io.sample_buffer import SampleBuffer
from learner.audio.mel import SAMPLE_RATE
from learner.labels.intervals import Interval, group_by_speaker

LEVEL_FRAME_RATE = 50
POWER_FLOOR = 1e-12
MIN_SPEECH_RANGE_DB = 15  # from the 10th to the 95th percentile; a steadier channel has no speech
MIN_CHANNEL_CONTRAST_DB = 6  # the change in the channels' balance from one speaker to another


def qualify_speakers(speakers: Collection[str], default: str, clip_name: str) -> dict[str, str]:
    """Return the name in the corpus of each of the `speakers` of one recording.

    A person's name is the same speaker in every recording. A role such as "A" or "Interviewer"
    is not, and is prefixed with `clip_name`. `default`, from `get_speaker_names`, names an empty
    speaker, and a role that is alone in its recording.
    """
    names = {"": default}
    for speaker in filter(None, speakers):
        if not is_role_name(speaker):
            names[speaker] = speaker
        else:
            names[speaker] = f"{clip_name}/{speaker}" if len(set(speakers)) > 1 else default
    return names


def list_speaker_intervals(transcript: Transcript) -> list[Interval]:
    """Return the utterances that have one speaker, for `find_speaker_channels`."""
    return [
        Interval(each.start, each.end, each.turns[0].text, speaker=each.turns[0].speaker)
        for each in transcript.utterances
        if len({turn.speaker for turn in each.turns}) == 1
    ]


def find_speaker_channels(recording: Path, intervals: Iterable[Interval]) -> dict[str, int]:
    """Return the channel, counted from 1, of each speaker of `intervals`.

    The result is empty unless some speakers are on different channels. The microphones' gains and
    the speakers' loudness may differ, since only the balance between channels is compared.
    """
    groups = group_by_speaker(interval for interval in intervals if interval.speaker)
    if len(groups) < 2 or (channel_count := _count_channels(recording)) < 2:
        return {}
    power = np.stack([_compute_frame_power(recording, n + 1) for n in range(channel_count)])
    is_speaking = np.zeros((len(groups), power.shape[1]), bool)
    for flags, group in zip(is_speaking, groups.values()):
        for interval in group:
            bounds = np.clip(np.multiply(interval[:2], LEVEL_FRAME_RATE), 0, len(flags))
            flags[slice(*bounds.astype(int))] = True
    is_alone = is_speaking & (is_speaking.sum(axis=0) == 1)
    weights = np.where(is_alone.any(axis=1, keepdims=True), is_alone, is_speaking)
    if not weights.any(axis=1).all():
        return {}
    noise_db, peak_db = np.percentile(10 * np.log10(power), [10, 95], axis=1)
    channels = np.flatnonzero(peak_db - noise_db >= MIN_SPEECH_RANGE_DB)
    if len(channels) < 2:
        return {}
    levels_db = 10 * np.log10(weights @ power[channels].T)  # (speakers, channels)
    balance_db = levels_db - levels_db.mean(axis=1, keepdims=True)
    if 2 * np.ptp(balance_db, axis=0).max() < MIN_CHANNEL_CONTRAST_DB:
        return {}
    best_indices = (balance_db - balance_db.mean(axis=0)).argmax(axis=1)
    return dict(zip(groups, (channels[best_indices] + 1).tolist()))


def _count_channels(recording: Path) -> int:
    from learner.audio.io.decoding import FileDecoder  # loads FFmpeg

    next(iterate_recording_blocks(recording, channel=1))  # names the file if it cannot be decoded
    return next(FileDecoder(recording, MAX_RECORDING_SECONDS).iterate_chunks()).samples.shape[1]


def _compute_frame_power(recording: Path, channel: int) -> np.ndarray:
    """Return the (frames,) variance of `channel`, at LEVEL_FRAME_RATE."""
    audio = SampleBuffer(iterate_recording_blocks(recording, channel))
    frame_length = SAMPLE_RATE // LEVEL_FRAME_RATE
    powers = [np.zeros(0)]
    while frame_count := len(samples := audio.peek(SAMPLE_RATE)) // frame_length:
        powers.append(samples[: frame_count * frame_length].reshape(frame_count, -1).var(axis=1))
        audio.advance(len(samples))
    return np.concatenate(powers) + POWER_FLOOR
