"""Reading a stream of audio blocks in windows of another size."""

from collections.abc import Iterable

import numpy as np


class SampleBuffer:
    """Holds only the samples of `blocks` that were peeked at and not yet advanced past."""

    def __init__(self, blocks: Iterable[np.ndarray]) -> None:
        self.blocks = iter(blocks)
        self.samples = np.zeros(0, np.float32)
        self.start_index = 0  # of `samples` in the stream

    def peek(self, sample_count: int) -> np.ndarray:
        """Return the next `sample_count` samples, or fewer at the end of the stream."""
        while len(self.samples) < sample_count and (block := next(self.blocks, None)) is not None:
            self.samples = np.concatenate([self.samples, block]) if len(self.samples) else block
        return self.samples[:sample_count]

    def advance(self, sample_count: int) -> None:
        """Discard `sample_count` of the samples that `peek` returned."""
        self.samples = self.samples[sample_count:]
        self.start_index += sample_count
