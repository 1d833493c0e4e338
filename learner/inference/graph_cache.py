"""Finding an architecture's ONNX graph: prebuilt, in the user's cache, or by exporting it.

A graph holds no weights. Its key covers the architecture and GRAPH_VERSION.
"""

import contextlib
import gzip
import hashlib
import json
import logging
import zlib
from pathlib import Path
from typing import Literal

from learner.model_config import ImitateModelConfig, model_config_to_dict
from learner.storage.atomic import write_atomically
from learner.storage.cache_directory import get_cache_directory
from trm.errors import InputError, summarize_exception

logger = logging.getLogger(__name__)

# Increment this when `InverseNetwork` or `graph_export` computes anything differently, so that
# cached graphs are replaced. Then run `python -m tubetalk.assets --steps graphs`.
GRAPH_VERSION = 1
GRAPH_SUFFIX = ".onnx.gz"  # gzip's checksum detects a damaged file
KEY_DIGIT_COUNT = 32

GraphKind = Literal["clip", "step"]


class GraphExportError(InputError):
    """The installed torch or onnx cannot export the network."""


def load_graph(
    config: ImitateModelConfig, kind: GraphKind, prebuilt_directory: Path | None = None
) -> bytes:
    """Return the serialized graph. Only an architecture's first use imports torch."""
    key = compute_graph_key(config, kind)
    cache_directory = get_cache_directory() / "graphs"
    for directory in (prebuilt_directory, cache_directory):
        if directory and (graph := read_graph(directory, key)):
            return graph
    logger.info("Preparing this model's architecture for ONNX Runtime. This happens once.")
    try:
        from learner.inference.graph_export import export_graph

        graph = export_graph(config, kind, key)
    except Exception as error:  # the exporter is deprecated, and its errors have many types
        cause = summarize_exception(error)
        raise GraphExportError(f"cannot export the ONNX graph {key} ({cause})") from error
    with contextlib.suppress(InputError):  # the cache directory is read-only
        write_graph(cache_directory, key, graph)
    return graph


def compute_graph_key(config: ImitateModelConfig, kind: GraphKind) -> str:
    description = json.dumps([GRAPH_VERSION, model_config_to_dict(config)])
    return f"{kind}-{hashlib.sha256(description.encode()).hexdigest()[:KEY_DIGIT_COUNT]}"


def read_graph(directory: Path, key: str) -> bytes | None:
    """Return the graph, or None if it is absent, damaged or was exported under another key."""
    try:
        graph = gzip.decompress((directory / (key + GRAPH_SUFFIX)).read_bytes())
    except (OSError, EOFError, zlib.error):
        return None
    return graph if key.encode() in graph else None


def write_graph(directory: Path, key: str, graph: bytes) -> None:
    write_atomically(directory / (key + GRAPH_SUFFIX), gzip.compress(graph, mtime=0), durable=False)
