"""The network of Sun and Wu's EmJEm: a U-Net followed by a bidirectional LSTM."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from learner.audio.frontend import AudioFeatures
from learner.audio.mel import MEL_BIN_COUNT
from learner.model_config import EmJEmModelConfig, Range
from learner.nn.layers import to_module_tensor
from learner.nn.sequence_batching import FrameLayout, run_bidirectional_lstm
from trm.parameters import VOICE, VOICE_INDEX

Stride = tuple[int, int]  # (time, frequency)

TIME_STRIDE = 8  # the product of the encoder's strides in time
OUTPUT_BIN_COUNT = MEL_BIN_COUNT // 4  # what the U-Net leaves of the frequency axis
MIN_HALF_RANGE = 1e-3  # avoids dividing by zero for a parameter that is held constant
PREDICTION_BATCH_FRAMES = 4096
# Before tanh. At 1, the first samples jump across their whole ranges from frame to frame.
INITIAL_OUTPUT_STD = 0.3


class LinearRanges:
    """Maps between parameter values and normalized values from -1 to 1, along the last axis."""

    def __init__(self, ranges: Mapping[str, Range]) -> None:
        limits = np.array(list(ranges.values()), np.float64).reshape(-1, 2)
        self.low = limits[:, 0]
        self.midpoint = limits.mean(axis=1)
        self.extent = limits[:, 1] - limits[:, 0]

    def normalize(self, values: np.ndarray) -> np.ndarray:
        return (values - self.midpoint) / np.where(self.extent, self.extent / 2, MIN_HALF_RANGE)

    def denormalize(self, normalized: np.ndarray) -> np.ndarray:
        return self.low + (np.clip(normalized.astype(np.float64), -1, 1) + 1) / 2 * self.extent


def _build_convolution(
    in_channels: int, out_channels: int, stride: Stride, kernel_size: tuple[int, int]
) -> nn.Module:
    padding = (kernel_size[0] // 2, kernel_size[1] // 2)
    layer = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(out_channels))


def _build_upsampling_block(
    in_channels: int, out_channels: int, stride: Stride, kernel_size: tuple[int, int]
) -> nn.Module:
    layer = nn.ConvTranspose2d(
        in_channels,
        out_channels,
        kernel_size,
        stride,
        padding=(kernel_size[0] // 2, kernel_size[1] // 2),
        output_padding=(stride[0] - 1, stride[1] - 1),
        bias=False,
    )
    return nn.Sequential(layer, nn.BatchNorm2d(out_channels), nn.ReLU())


def _build_head(input_count: int, output_count: int) -> nn.Module:
    norm = nn.BatchNorm1d(output_count)
    nn.init.constant_(norm.weight, INITIAL_OUTPUT_STD)
    return nn.Sequential(nn.Linear(input_count, output_count), norm, nn.Tanh())


class ResidualBlock(nn.Module):
    def __init__(
        self, in_channels: int, out_channels: int, stride: Stride, kernel_size: tuple[int, int]
    ) -> None:
        super().__init__()
        self.path = nn.Sequential(
            _build_convolution(in_channels, out_channels, stride, kernel_size),
            nn.ReLU(),
            _build_convolution(out_channels, out_channels, (1, 1), kernel_size),
        )
        self.shortcut = _build_convolution(in_channels, out_channels, (1, 1), (1, 1))
        self.stride = stride

    def forward(self, hidden: Tensor, layout: FrameLayout) -> Tensor:
        first, activation, second = self.path
        residual = second(layout.mask_gaps(activation(first(hidden))))
        # On a CPU, the backward pass of a strided 1x1 channels-last convolution can segfault.
        shortcut = self.shortcut(hidden[:, :, :: self.stride[0], :: self.stride[1]])
        return layout.mask_gaps(functional.relu(residual + shortcut))


class EmJEmNetwork(nn.Module):
    """Predicts the parameters of a forward process from its observations.

    The tube's observation is a spectrogram at the recording's own level, and is convolved over
    time and frequency. The columns of another process's observation have no order, so they are
    standardized, and become the channels of a convolution over time.
    """

    observation_mean: Tensor
    observation_std: Tensor

    def __init__(self, config: EmJEmModelConfig) -> None:
        super().__init__()
        self.config = config
        self.control_ranges = LinearRanges(config.control_ranges)
        self.voice_ranges = LinearRanges(config.voice_ranges)
        if config.process is None:
            in_channels, kernel_size, bin_stride, bin_count = 1, (3, 3), 2, OUTPUT_BIN_COUNT
            self.predicted_voice_columns = [VOICE_INDEX[name] for name in config.voice_ranges]
            voice = dict.fromkeys(config.voice_ranges, np.nan) | config.fixed_voice
            self.base_voice = np.array([voice[parameter.name] for parameter in VOICE], np.float64)
        else:
            in_channels = config.process.observation_size
            kernel_size, bin_stride, bin_count = (3, 1), 1, 1
            self.predicted_voice_columns = list(range(len(config.voice_ranges)))
            self.base_voice = np.zeros(len(config.voice_ranges))
            self.register_buffer("observation_mean", torch.zeros(in_channels))
            self.register_buffer("observation_std", torch.ones(in_channels))

        width, half_width = config.width, (config.width + 1) // 2
        self.down = nn.ModuleList(
            [
                ResidualBlock(in_channels, width, (2, bin_stride), kernel_size),
                ResidualBlock(width, half_width, (1, bin_stride), kernel_size),
                ResidualBlock(half_width, width, (2, bin_stride), kernel_size),
                ResidualBlock(width, 2 * width, (2, bin_stride), kernel_size),
            ]
        )
        self.up = nn.ModuleList(
            [
                _build_upsampling_block(2 * width, width, (2, bin_stride), kernel_size),
                _build_upsampling_block(2 * width, half_width, (2, bin_stride), kernel_size),
                _build_upsampling_block(2 * half_width, width, (2, 1), kernel_size),
            ]
        )
        for blocks in (self.down, self.up):
            blocks.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.lstm_forward = nn.LSTM(width * bin_count, 2 * width, batch_first=True)
        self.lstm_backward = nn.LSTM(width * bin_count, 2 * width, batch_first=True)
        self.control_head = _build_head(4 * width, len(config.control_ranges))
        # The paper's last utterance output is a reference pitch, which the tube ignores.
        self.utterance_head = _build_head(4 * width, len(config.voice_ranges) + 1)

    def forward(self, observations: Tensor, frame_counts: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Map the concatenated (total frames, columns) observations to outputs from -1 to 1.

        Returns the (total frames, controls) controls and the (clips, voice parameters + 1)
        utterance parameters. In evaluation mode, a clip's outputs do not depend on the others.
        """
        frame_states, final_cells = run_bidirectional_lstm(
            self.lstm_forward,
            self.lstm_backward,
            self._run_unet(observations, frame_counts),
            frame_counts,
        )
        return self.control_head(frame_states), self.utterance_head(final_cells)

    def _run_unet(self, observations: Tensor, frame_counts: Sequence[int]) -> Tensor:
        """Return (total frames, channels * bins) features."""
        layout = FrameLayout(frame_counts, TIME_STRIDE, observations.device)
        if self.config.process is None:
            hidden = layout.pack_frames(observations)[:, None]
        else:
            standardized = (observations - self.observation_mean) / self.observation_std
            hidden = layout.pack_frames(standardized).transpose(1, 2)[..., None]
        skip_connections = []
        for block in self.down:
            hidden = block(hidden, layout)
            skip_connections.append(hidden)
        hidden = layout.mask_gaps(self.up[0](hidden))
        hidden = layout.mask_gaps(self.up[1](torch.cat([hidden, skip_connections[2]], dim=1)))
        hidden = self.up[2](torch.cat([hidden, skip_connections[1]], dim=1))
        return layout.unpack_frames(hidden.transpose(1, 2).flatten(2))

    @torch.no_grad()
    def predict_outputs(
        self, observations: Sequence[np.ndarray]
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the normalized voice and (frames, controls) controls of each observation."""
        outputs: list[tuple[np.ndarray, np.ndarray]] = []
        end_frames = accumulate(map(len, observations))
        for _, group in groupby(
            zip(end_frames, observations), lambda pair: (pair[0] - 1) // PREDICTION_BATCH_FRAMES
        ):
            batch = [observation for _, observation in group]
            frame_counts = [len(observation) for observation in batch]
            controls, utterances = self(to_module_tensor(self, np.concatenate(batch)), frame_counts)
            clip_controls = np.split(controls.cpu().numpy(), np.cumsum(frame_counts)[:-1])
            outputs += zip(utterances[:, :-1].cpu().numpy(), clip_controls, strict=True)
        return outputs

    def decode_parameters(
        self, normalized_voice: np.ndarray, normalized_controls: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the voice, with its fixed parameters, and the controls in the process's units."""
        voice = self.base_voice.copy()
        voice[self.predicted_voice_columns] = self.voice_ranges.denormalize(normalized_voice)
        return voice, self.control_ranges.denormalize(normalized_controls)

    def infer_batch(self, clips: Sequence[AudioFeatures]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the (25,) voice and the (frames, 16) controls that imitate each whole clip."""
        outputs = self.predict_outputs([clip.get_unnormalized_mel() for clip in clips])
        return [self.decode_parameters(*output) for output in outputs]

    def infer_parameters(self, features: AudioFeatures) -> tuple[np.ndarray, np.ndarray]:
        return self.infer_batch([features])[0]

    @torch.no_grad()
    def initialize_statistics(self, observations: Sequence[np.ndarray]) -> None:
        """Set the statistics of the input and of batch norm from at least two `observations`.

        With batch norm's defaults, the untrained network gives all frames the same output.
        """
        frames = to_module_tensor(self, np.concatenate(observations))
        if self.config.process is not None:
            std = frames.std(dim=0)
            self.observation_mean.copy_(frames.mean(dim=0))
            self.observation_std.copy_(torch.where(std > 0, std, 1))
        layers = [m for m in self.modules() if isinstance(m, nn.BatchNorm1d | nn.BatchNorm2d)]
        original_momentum = layers[0].momentum
        for layer in layers:
            layer.momentum = 1.0
        self.train()(frames, [len(observation) for observation in observations])
        self.eval()
        for layer in layers:
            layer.momentum = original_momentum
