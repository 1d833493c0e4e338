"""Finding an architecture's ONNX graph: in the package, in the user's cache, or by exporting it.

A graph holds no weights. Its key covers the architecture and the source code that defines it.
"""

import contextlib
import functools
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
from trm.errors import InputError

logger = logging.getLogger(__name__)

PACKAGED_GRAPH_DIRECTORY = Path(__file__).with_name("graphs")
GRAPH_SUFFIX = ".onnx.gz"  # gzip's checksum detects a damaged file
KEY_DIGIT_COUNT = 32
SOURCE_ROOT = Path(__file__).parents[2]
GRAPH_SOURCE_PATHS = (
    "learner/audio/mel.py",
    "learner/inference/graph_export.py",
    "learner/nn/articulatory_model.py",
    "learner/nn/features.py",
    "learner/nn/frequency_grid.py",
    "learner/nn/heads.py",
    "learner/nn/inverse.py",
    "learner/nn/layers.py",
    "trm/parameters.py",
)

GraphKind = Literal["clip", "step"]


def load_graph(config: ImitateModelConfig, kind: GraphKind) -> bytes:
    """Return the serialized graph. Only an architecture's first use imports torch."""
    key = compute_graph_key(config, kind)
    cache_directory = get_cache_directory() / "graphs"
    for directory in (PACKAGED_GRAPH_DIRECTORY, cache_directory):
        if graph := read_graph(directory, key):
            return graph
    logger.info("Preparing this model's architecture for ONNX Runtime. This happens once.")
    from learner.inference.graph_export import export_graph

    graph = export_graph(config, kind, key)
    with contextlib.suppress(InputError):  # the cache directory is read-only
        write_graph(cache_directory, key, graph)
    return graph


def compute_graph_key(config: ImitateModelConfig, kind: GraphKind) -> str:
    description = json.dumps([_hash_sources(), model_config_to_dict(config)])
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


@functools.cache
def _hash_sources() -> str:
    # Read as text, because a checkout on Windows may have other line endings.
    sources = [(SOURCE_ROOT / path).read_text(encoding="utf-8") for path in GRAPH_SOURCE_PATHS]
    return hashlib.sha256("".join(sources).encode()).hexdigest()
