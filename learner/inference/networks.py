"""Building torch networks from a model file, and inverting with them on any device."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import torch
from torch import nn

from learner.audio.frontend import AudioFeatures
from learner.inference.base import Inversion
from learner.inference.batching import predict_padded
from learner.model_config import ImitateModelConfig
from learner.nn.emjem import EmJEmNetwork
from learner.nn.forward_model import ForwardModel
from learner.nn.inverse import InverseNetwork, InverseOutput
from learner.parallel.scheduling import map_in_batches
from learner.storage.model_file import ModelFile, check_not_distilled
from trm.errors import InputError, summarize_exception
from trm.utterance import Utterance

MAX_BATCH_FRAMES = 32768  # padded frames per pass of the network

ModuleT = TypeVar("ModuleT", bound=nn.Module)


class NetworkInverter:
    """Inverts a whole clip with one pass of an inverse network."""

    is_single_threaded = False

    def __init__(
        self, network: InverseNetwork | EmJEmNetwork, device: str | torch.device = "cpu"
    ) -> None:
        self.device = str(_resolve_device(device))
        self.network = network.to(self.device).eval()

    @torch.no_grad()
    def invert(self, features: AudioFeatures) -> Inversion:
        network = self.network
        if isinstance(network, InverseNetwork):
            return _decode_rows(network, network.predict_outputs(features), [features])[0]
        return Inversion(Utterance(*network.infer_parameters(features)), sensors=None)

    @torch.no_grad()
    def invert_batch(self, clips: Sequence[AudioFeatures]) -> list[Inversion]:
        network = self.network
        if not isinstance(network, InverseNetwork):
            return [Inversion(Utterance(*item), None) for item in network.infer_batch(clips)]
        return map_in_batches(
            lambda batch: _decode_rows(network, predict_padded(network, batch), batch),
            clips,
            [len(clip) + 2 * network.context_frames for clip in clips],
            MAX_BATCH_FRAMES,
        )


def _resolve_device(device: str | torch.device) -> torch.device:
    """Return `device` with its index. Raises InputError unless a kernel runs on it."""
    try:
        probe = torch.ones(1, device=device)
        (probe + probe).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = summarize_exception(error)
        raise InputError(f"torch cannot use `device` {device} ({cause})") from None
    return probe.device


def _decode_rows(
    network: InverseNetwork, output: InverseOutput, clips: Sequence[AudioFeatures]
) -> list[Inversion]:
    """Convert each row of `output`, without the padding after its clip."""
    parameters, sensors = network.decode_parameters(output), network.decode_sensors(output)
    voices, controls = parameters.voices.cpu().numpy(), parameters.controls.cpu().numpy()
    sensors_mm = None if sensors is None else sensors.cpu().numpy()
    phone_logits = output.phone_logits.cpu().numpy()
    features = network.decode_features(output)
    feature_logits = None if features is None else features.cpu().numpy()
    return [
        Inversion(
            Utterance(voices[row], controls[row, : len(clip)]),
            None if sensors_mm is None else sensors_mm[row, : len(clip)],
            phone_logits[row, : len(clip)],
            None if feature_logits is None else feature_logits[row, : len(clip)],
        )
        for row, clip in enumerate(clips)
    ]


def load_network(model_file: ModelFile, path: Path) -> InverseNetwork | EmJEmNetwork:
    """Build the inverse network, in evaluation mode. `path` names the file in errors."""
    config = model_file.model_config
    if isinstance(config, ImitateModelConfig):
        return load_inverse_network(model_file, path)
    if config.process is not None:
        raise InputError(
            f"{path}: this model inverts {config.process.name}, not speech: "
            "open it with tubetalk.load_process_model"
        )
    return load_weights(EmJEmNetwork(config), model_file, "inverse.", path)


def load_inverse_network(model_file: ModelFile, path: Path) -> InverseNetwork:
    """Build the inverse network of an `imitate` model on the CPU, in evaluation mode."""
    config = model_file.model_config
    if not isinstance(config, ImitateModelConfig):
        raise InputError(f"{path}: expected an imitate model, but its method is {config.method}")
    return load_weights(InverseNetwork(config), model_file, "inverse.", path)


def load_forward_model(model_file: ModelFile, path: Path) -> ForwardModel:
    """Build the forward model of an `imitate` model. `path` names the file in errors."""
    check_not_distilled(model_file, path)
    return load_weights(ForwardModel(), model_file, "forward_model.", path)


def load_weights(module: ModuleT, model_file: ModelFile, prefix: str, path: Path) -> ModuleT:
    """Return `module` in evaluation mode, with the tensors whose names start with `prefix`.

    Those must be exactly the module's tensors.
    """
    state_dict = {
        name.removeprefix(prefix): torch.tensor(weight)
        for name, weight in model_file.weights.items()
        if name.startswith(prefix)
    }
    try:
        module.load_state_dict(state_dict)
    except RuntimeError as error:
        # torch writes a heading, then one line per missing, unexpected or misshapen tensor.
        first_problem = str(error).splitlines()[1].strip()
        raise InputError(
            f"{path}: the model file is damaged: its {prefix}* tensors do not match its "
            f"architecture. {first_problem}"
        ) from None
    return module.eval()
