"""Fixtures that every test package shares."""

import os
from pathlib import Path

import pytest

REFERENCE_DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared"
RAY_TEST_PREFIXES = ("tests/actors/", "tests/learner/training/test_ddp.py")
# Importing librosa compiles for half a minute in each worker, so its users share one.
LIBROSA_TEST_PREFIXES = (
    "tests/learner/audio/test_mel.py",
    "tests/test_recipes.py",
    *(f"tests/tubetalk/{name}" for name in ("feedback/", "live/", "phones/", "view/")),
    *(f"tests/tubetalk/test_{name}.py" for name in ("assets", "result")),
    *(f"tests/tubetalk/commands/test_{name}.py" for name in ("compare", "show")),
)


def pytest_configure(config):
    if worker_name := os.environ.get("PYTEST_XDIST_WORKER"):
        os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
        # Processes that compile at the same time can corrupt a shared cache.
        os.environ["NUMBA_CACHE_DIR"] = str(config.rootpath / ".pytest_cache/numba" / worker_name)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Give each file to one worker process, and all tests that start Ray to the same one."""
    for item in items:
        file_name = item.nodeid.partition("::")[0]
        group = "ray" if file_name.startswith(RAY_TEST_PREFIXES) else file_name
        group = "librosa" if file_name.startswith(LIBROSA_TEST_PREFIXES) else group
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def reference_data_directory():
    """The reference recordings beside the checkout. Skips the test if they are absent."""
    if not REFERENCE_DATA_DIRECTORY.is_dir():
        pytest.skip("needs the reference recordings in ../shared")
    return REFERENCE_DATA_DIRECTORY


@pytest.fixture(scope="session", autouse=True)
def isolated_cache_directory(tmp_path_factory):
    """Keep the tests and their subprocesses out of the user's feature cache."""
    cache_directory = tmp_path_factory.mktemp("cache")
    os.environ["TUBETALK_CACHE"] = str(cache_directory)
    return cache_directory


@pytest.fixture(scope="session")
def clips_directory(tmp_path_factory):
    """Twelve synthesized clips, 00.wav to 11.wav, with their phone intervals in phones.tsv."""
    from tests.helpers.synthetic_clips import write_synthetic_clips

    directory = tmp_path_factory.mktemp("clips")
    write_synthetic_clips(directory)
    return directory


@pytest.fixture
def no_report_figures(monkeypatch):
    """Skip the figures of `evaluate`, which take longer than its scores."""
    monkeypatch.setattr("tubetalk.evaluation.report._encode_figures", lambda evaluation: {})
