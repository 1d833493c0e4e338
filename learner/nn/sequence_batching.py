"""Convolutions and LSTMs on concatenated clips, with the outputs that each clip has alone.

Indices are computed on the host from the clips' lengths, so nothing is read from the device.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from learner.nn.layers import upload_tensor


def concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the integers from each of `starts` to `start + length`, as one array."""
    return np.arange(lengths.sum()) + np.repeat(starts - compute_offsets(lengths), lengths)


def compute_offsets(lengths: np.ndarray) -> np.ndarray:
    """Return where each item starts when items of `lengths` are concatenated."""
    return np.cumsum(lengths) - lengths


def upload_array(array: np.ndarray, device: torch.device) -> Tensor:
    return upload_tensor(torch.from_numpy(array), device)


class FrameLayout:
    """Arranges clips as the (rows, frames) input of convolutions with a total time `stride`.

    Each clip is padded to a multiple of `stride`. Clips of one padded length get a row each.
    Others share a single row, with gaps of `stride` frames. Padding them to the longest instead
    would put that padding into batch norm's statistics.
    """

    def __init__(self, frame_counts: Sequence[int], stride: int, device: torch.device) -> None:
        lengths = np.array(frame_counts)
        padded_lengths = lengths + -lengths % stride
        has_gaps = len(set(padded_lengths)) > 1
        spans = padded_lengths + stride * has_gaps
        starts = compute_offsets(spans)
        self._row_count = 1 if has_gaps else len(lengths)
        self._frame_count = int(spans.sum())
        self._indices = upload_array(concatenate_ranges(starts, lengths), device)
        self._mask: Tensor | None = None
        if has_gaps:
            mask = np.zeros(self._frame_count, np.float32)
            mask[concatenate_ranges(starts, padded_lengths)] = 1
            self._mask = upload_array(mask, device)

    def pack_frames(self, frames: Tensor) -> Tensor:
        """Map (total frames, columns) to (rows, frames, columns), with zeros as padding."""
        packed = frames.new_zeros(self._frame_count, frames.shape[1])
        return packed.index_copy_(0, self._indices, frames).unflatten(0, (self._row_count, -1))

    def unpack_frames(self, packed: Tensor) -> Tensor:
        """Invert `pack_frames`."""
        return packed.flatten(0, 1).index_select(0, self._indices)

    def mask_gaps(self, hidden: Tensor) -> Tensor:
        """Zero the gaps in (rows, channels, frames, bins), whose frames may be downsampled."""
        if self._mask is None:
            return hidden
        return hidden * self._mask[:: self._frame_count // hidden.shape[2], None]


def run_bidirectional_lstm(
    forward_lstm: nn.LSTM, backward_lstm: nn.LSTM, frames: Tensor, frame_counts: Sequence[int]
) -> tuple[Tensor, Tensor]:
    """Run two batch-first LSTMs over the clips in `frames` (total frames, features).

    Returns the (total frames, 2 * hidden) outputs and the (clips, 2 * hidden) final cell states.

    All clips advance together, in one call per distinct length, after which the clips that have
    ended leave the batch. Unlike a PackedSequence, this uses the fused kernel on a CPU too.
    """
    lengths = np.array(frame_counts)
    order = np.argsort(-lengths, kind="stable")
    first_frames = compute_offsets(lengths)[order, None]
    last_frames = first_frames + lengths[order, None] - 1
    chunks = [
        (int((lengths >= end).sum()), np.arange(start, end))
        for start, end in pairwise([0, *np.unique(lengths)])
    ]
    outputs, cells = [], []
    for lstm, origins, direction in (
        (forward_lstm, first_frames, 1),
        (backward_lstm, last_frames, -1),
    ):
        indices = [origins[:count] + direction * steps for count, steps in chunks]
        output, cell = _run_chunks(lstm, frames, indices)
        outputs.append(output)
        cells.append(cell)
    clip_indices = upload_array(np.argsort(order), frames.device)
    return torch.cat(outputs, dim=1), torch.cat(cells, dim=1).index_select(0, clip_indices)


def _run_chunks(
    lstm: nn.LSTM, frames: Tensor, chunk_indices: Sequence[np.ndarray]
) -> tuple[Tensor, Tensor]:
    """Run `lstm` on consecutive (clips, steps) indices into `frames`, with ever fewer clips.

    Returns the outputs in the order of `frames`, and the final cells in that of the chunks' rows.
    """
    permutation = np.concatenate([indices.ravel() for indices in chunk_indices])
    inputs = frames.index_select(0, upload_array(permutation, frames.device))
    outputs, ended_cells, state = [], [], None
    for chunk, indices in zip(
        inputs.split([indices.size for indices in chunk_indices]), chunk_indices, strict=True
    ):
        if state is not None:
            hidden, cell = state
            ended_cells.append(cell[0, len(indices) :])
            state = (hidden[:, : len(indices)], cell[:, : len(indices)])
        output, state = lstm(chunk.unflatten(0, indices.shape), state)
        outputs.append(output.flatten(0, 1))
    assert state is not None
    inverse_permutation = upload_array(np.argsort(permutation), frames.device)
    final_cells = torch.cat([state[1][0], *reversed(ended_cells)])
    return torch.cat(outputs).index_select(0, inverse_permutation), final_cells
