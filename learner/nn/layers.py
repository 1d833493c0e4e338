"""Layers and tensor helpers that several networks share."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional

KERNEL_FRAMES = 5
EXPANSION_FACTOR = 2


@dataclass
class FrameHistory:
    """The last frames of each layer's input, which a causal network keeps between chunks."""

    frames: dict[object, Tensor] = field(default_factory=dict)

    def prepend_frames(self, key: object, chunk: Tensor, frame_count: int) -> Tensor:
        """Return a (batch, frames, ...) `chunk` after the `frame_count` frames that preceded it.

        `key` identifies the signal. Its first chunk is preceded by zeros.
        """
        previous = self.frames.get(key)
        if previous is None:
            previous = chunk.new_zeros((len(chunk), frame_count, *chunk.shape[2:]))
        extended = torch.cat([previous, chunk], dim=1)
        self.frames[key] = extended[:, chunk.shape[1] :]
        return extended

    def delay_frames(self, key: object, chunk: Tensor, frame_count: int) -> Tensor:
        """Return `chunk`'s signal as it was `frame_count` frames earlier."""
        return self.prepend_frames(key, chunk, frame_count)[:, : chunk.shape[1]]


class ConvBlock(nn.Module):
    """A residual block on (batch, frames, width): a depthwise convolution in time, then an MLP."""

    def __init__(
        self, width: int, kernel_frames: int = KERNEL_FRAMES, lookahead_frames: int = 0
    ) -> None:
        super().__init__()
        self.kernel_frames = kernel_frames
        self.lookahead_frames = lookahead_frames
        self.depthwise_conv = nn.Conv2d(
            width, width, (1, kernel_frames), padding=(0, kernel_frames // 2), groups=width
        )
        weight = self.depthwise_conv.weight
        weight.data = weight.data.to(memory_format=torch.channels_last)
        self.norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, EXPANSION_FACTOR * width)
        self.project = nn.Linear(EXPANSION_FACTOR * width, width)

    def forward(
        self, hidden: Tensor, history: FrameHistory | None = None, trims_edges: bool = False
    ) -> Tensor:
        """Without `history`, the kernel is centered on each frame.

        With it, the kernel ends `lookahead_frames` after each frame, and the output is that late.
        `trims_edges` omits the frames on which a centered kernel extends past the input.
        """
        radius = self.kernel_frames // 2
        if history is not None:
            past_frames = self.kernel_frames - 1
            extended = history.prepend_frames(self, hidden, past_frames)
            convolved = self._convolve(extended, 0)
            hidden = extended.narrow(1, past_frames - self.lookahead_frames, hidden.shape[1])
        elif trims_edges and radius:
            convolved, hidden = self._convolve(hidden, 0), hidden[:, radius:-radius]
        else:
            convolved = self._convolve(hidden, radius)
        return hidden + self.project(functional.silu(self.expand(self.norm(hidden + convolved))))

    def _convolve(self, hidden: Tensor, padding: int) -> Tensor:
        conv = self.depthwise_conv
        # Viewed as a channels-last image of height 1, the input needs no copy.
        image = hidden[:, None].permute(0, 3, 1, 2)
        image = functional.conv2d(image, conv.weight, conv.bias, 1, (0, padding), 1, conv.groups)
        return image.permute(0, 2, 3, 1)[:, 0]


def smooth_gaussian(tracks: Tensor, std_frames: float) -> Tensor:
    """Filter (batch, frames, channels) along time, repeating the first and last frames."""
    radius = math.ceil(3 * std_frames)
    offsets = torch.arange(-radius, radius + 1, device=tracks.device)
    kernel = (-0.5 * (offsets / std_frames) ** 2).softmax(0)
    padded = functional.pad(tracks.mT, (radius, radius), mode="replicate")
    return (padded.unfold(2, len(kernel), 1) @ kernel).mT


def register_constant(module: nn.Module, name: str, values: ArrayLike | Tensor) -> None:
    """Register a float32 buffer that follows `module` across devices and is not saved."""
    tensor = torch.tensor(np.asarray(values), dtype=torch.float32)
    module.register_buffer(name, tensor, persistent=False)


def upload_tensor(tensor: Tensor, device: torch.device | str) -> Tensor:
    """Move `tensor` to `device`. From pinned memory, the host need not wait for a GPU."""
    if tensor.is_cpu and torch.device(device).type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


def to_module_tensor(module: nn.Module, array: np.ndarray) -> Tensor:
    """Copy `array` to the device of `module`, as float32."""
    return torch.tensor(array, dtype=torch.float32, device=next(module.parameters()).device)
