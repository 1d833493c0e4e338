"""Exporting the ONNX graphs that let the shipped models run without torch."""

from pathlib import Path

from learner.inference.graph_cache import (
    GRAPH_SUFFIX,
    GraphKind,
    compute_graph_key,
    read_graph,
    write_graph,
)
from learner.inference.graph_export import export_graph
from learner.model_config import ImitateModelConfig
from learner.storage.model_file import read_model_file


def list_graphs(model_directory: Path) -> dict[str, tuple[ImitateModelConfig, GraphKind]]:
    """Return the architecture and kind of each graph that the models need, by key."""
    graphs: list[tuple[ImitateModelConfig, GraphKind]] = []
    for path in sorted(model_directory.glob("*.safetensors")):
        config = read_model_file(path).model_config
        assert isinstance(config, ImitateModelConfig)
        graphs.append((config, "clip"))
        if config.supports_streaming:
            graphs.append((config, "step"))
    return {compute_graph_key(*graph): graph for graph in graphs}


def update_graphs(model_directory: Path, graph_directory: Path) -> None:
    """Export the missing graphs, and delete those that no model needs.

    An existing graph is never replaced. After a change to the network it differs from torch, and
    the tests fail until GRAPH_VERSION is incremented, which also invalidates users' caches.
    """
    graphs = list_graphs(model_directory)
    for key, graph in graphs.items():
        if read_graph(graph_directory, key) is None:
            write_graph(graph_directory, key, export_graph(*graph, key))
    for path in graph_directory.glob("*" + GRAPH_SUFFIX):
        if path.name.removesuffix(GRAPH_SUFFIX) not in graphs:
            path.unlink()
