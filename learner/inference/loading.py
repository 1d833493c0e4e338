"""Choosing the implementation of `Inverter` for a model file and a device."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from learner.inference.base import Inverter
from learner.inference.graph_cache import GraphExportError
from learner.storage.model_file import ModelFile, read_model_file

if TYPE_CHECKING:
    import torch

logger = logging.getLogger(__name__)


def load_inverter(
    path: Path, device: "str | torch.device" = "cpu", graph_directory: Path | None = None
) -> tuple[Inverter, ModelFile]:
    """Read a model file or a run directory's best checkpoint, and build its inverter.

    On the CPU a model with an ONNX graph runs on ONNX Runtime, because torch takes seconds to
    import. A graph that is not in `graph_directory` is exported once, and cached.
    """
    model_file = read_model_file(path)
    if model_file.model_config.has_onnx_graph and str(device) == "cpu":
        from learner.inference.onnx_session import OnnxInverter

        try:
            return OnnxInverter(model_file, path, graph_directory), model_file
        except GraphExportError as error:
            logger.warning("%s: %s, so the model runs on torch", path, error)

    from learner.inference.networks import NetworkInverter, load_network

    return NetworkInverter(load_network(model_file, path), device), model_file
