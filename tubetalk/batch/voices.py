"""The speakers of a corpus, each with a name and one voice."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from learner.alignment.layouts import get_speaker_directory
from learner.alignment.speakers import qualify_speakers
from learner.audio.mel import FRAME_RATE
from tubetalk.batch.speaker_grouping import (
    VoiceSample,
    has_several_voices,
    infer_speakers,
    pool_samples,
)

logger = logging.getLogger(__name__)

MAX_REPORTED_SPEAKERS = 8
MIN_STANDARDIZED_FRAMES = 10 * FRAME_RATE  # voiced, for one recording to stand for its speaker


class PartVoice(NamedTuple):
    """The voice of one speaker's part of a recording.

    Attributes:
        speaker: as the recording's labels name them, or empty.
        has_several_voices: whether its segments are clearly not of one person.
    """

    speaker: str
    sample: VoiceSample
    has_several_voices: bool


class CorpusSpeakers(NamedTuple):
    """Who speaks in a corpus.

    Attributes:
        names: the speaker of each part of each recording.
        statistics: each speaker's voice. One who is absent has a voice for each segment.
        unstandardized: those who may be several people, or have too little speech for z-scores.
    """

    names: dict[Path, list[str]]
    statistics: dict[str, np.ndarray]
    unstandardized: set[str]


def identify_speakers(
    voices: Mapping[Path, Sequence[PartVoice]],
    default_names: Mapping[Path, str],
    clip_names: Mapping[Path, str],
    *,
    has_pattern: bool = False,
    trusts_directories: bool = False,
) -> CorpusSpeakers:
    """Name the speaker of each part, and pool each speaker's voice.

    A directory is one speaker unless its recordings sound like several people.

    Args:
        default_names: from `get_speaker_names`.
        has_pattern: whether those come from the user's pattern, which outranks a lone tier's name.
        trusts_directories: do not check a directory's voices.
    """
    names: dict[Path, list[str]] = {}
    undeclared_paths: dict[str, list[Path]] = defaultdict(list)
    mixed_paths = []
    for path, parts in voices.items():
        default_name = default_names[path]
        qualified = qualify_speakers(
            [each.speaker for each in parts], default_name, clip_names[path]
        )
        names[path] = [qualified[part.speaker] for part in parts]
        is_directory = Path(default_name).name == get_speaker_directory(path).name
        if has_pattern and len(parts) == 1:
            names[path] = [default_name]
        elif names[path] == [default_name] and is_directory and not trusts_directories:
            if parts[0].has_several_voices:
                mixed_paths.append(path)
            else:
                undeclared_paths[default_name].append(path)

    unstandardized = set()
    for directory, paths in undeclared_paths.items():
        samples = [voices[path][0].sample for path in paths]
        if speakers := infer_speakers([path.stem for path in paths], samples):
            names |= {path: [f"{directory}/{name}"] for path, name in zip(paths, speakers)}
            logger.warning(
                "%s: its voices differ with the file names, which are taken to name %d speakers: "
                "%s. If that is wrong, pass `speaker_pattern`, or `one_voice` for one speaker",
                directory,
                len(set(speakers)),
                " ".join(sorted(set(speakers))[:MAX_REPORTED_SPEAKERS]),
            )
        elif has_several_voices(samples):
            for path, sample in zip(paths, samples):
                names[path] = [clip_names[path]]
                if sample.voiced_frame_count < MIN_STANDARDIZED_FRAMES:
                    unstandardized.add(clip_names[path])
            logger.warning(
                "%s: its recordings sound like several people, so each is a speaker of its own, "
                "without z-scores if it has under %d s of voicing. Pass `speaker_pattern` to name "
                "the speakers, or `one_voice` if it is one person",
                directory,
                MIN_STANDARDIZED_FRAMES // FRAME_RATE,
            )
    for path in mixed_paths:
        names[path] = [clip_names[path]]
        logger.warning(
            "%s: sounds like several people, whom its labels do not name, so each segment has its "
            "own voice, and there are no z-scores. Pass `one_voice` if it is one person",
            path,
        )

    samples_by_name: dict[str, list[VoiceSample]] = defaultdict(list)
    for path, parts in voices.items():
        for name, part in zip(names[path], parts, strict=True):
            samples_by_name[name].append(part.sample)
    mixed_names = {clip_names[path] for path in mixed_paths}
    statistics = {
        name: pool_samples(samples).statistics
        for name, samples in samples_by_name.items()
        if name not in mixed_names
    }
    return CorpusSpeakers(names, statistics, unstandardized | mixed_names)
