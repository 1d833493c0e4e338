"""The imitation that users hear: the tube, and then each segment's recording model."""

from collections.abc import Iterator, Sequence

import numpy as np

from learner.audio.mel import SAMPLE_RATE
from trm.synthesis import get_output_format, iterate_waveform_blocks, synthesize
from trm.utterance import Utterance
from tubetalk.tracks.recording_columns import apply_recording_model


def iterate_imitation_blocks(
    utterances: Sequence[Utterance], recording_models: np.ndarray | None, sample_rate: int | None
) -> Iterator[np.ndarray]:
    """Yield consecutive blocks of the waveform, by default at the first voice's `output_rate`.

    `recording_models` is (segments, recording columns), or None for the tube alone.
    """
    if recording_models is None:
        yield from iterate_waveform_blocks(utterances, sample_rate)
        return
    output_rate, channel_count = get_output_format(utterances)
    for utterance, values_db in zip(utterances, recording_models, strict=True):
        (waveform,) = synthesize([utterance.replace({"channels": channel_count})], SAMPLE_RATE)
        yield apply_recording_model(values_db, utterance, waveform, sample_rate or output_rate)
