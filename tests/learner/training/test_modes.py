"""Every documented training mode: on two ranks with a resume, and resumed step for step."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import torch

from examples.arm import draw_strokes
from learner.config import GUIDE_SUPERVISION, config_from_settings
from learner.labelers import encoder
from learner.simulation.records import decode_results
from learner.training.run import TrainingCallback, run_training
from learner.training.workers import open_inline_workers
from tests.helpers.ema_corpus import encode_spectrogram, write_ema_corpus
from tests.helpers.two_ranks import open_two_ranks
from tubetalk.shipped import SHIPPED_MODEL

# Of a new model's two steps, the first has only babble. DDP reports an unused parameter in the
# step after the one that left it unused.
NEW_MODEL = {"steps": 2, "batch": 2, "width": 8, "depth": 1}
FROM_SHIPPED = {"steps": 2, "batch": 2, "start_from": SHIPPED_MODEL}
EMJEM = {"method": "emjem", "preset": "quick", "clips": 4, "batch": 4, "width": 4}
MODES = {
    **{f"guide-{guide}": NEW_MODEL | {"guide": guide} for guide in GUIDE_SUPERVISION},
    **{f"guide-{guide}-shipped": FROM_SHIPPED | {"guide": guide} for guide in GUIDE_SUPERVISION},
    "variants-accumulated": NEW_MODEL | {"variants": 1, "batch": 4, "at_once": 1},
    "emjem": EMJEM,
    "process": EMJEM | {"process": "examples.arm:Arm"},
}
ADAPTATION = "guide-none-shipped"


@pytest.fixture(scope="module")
def corpus_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("modes")
    write_ema_corpus(directory / "speaker")
    np.save(directory / "strokes.npy", draw_strokes(20, seed=0))
    return directory


@pytest.fixture
def make_mode_config(corpus_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(encoder, "encode_waveforms", encode_spectrogram)
    monkeypatch.setattr("learner.labelers.regression.STEP_COUNT_RANGE", (25, 25))
    paths = sorted((corpus_directory / "speaker").glob("*.wav"))

    def make_config(mode, **settings):
        data = {"data": paths[:4], "valid": paths[4:6]}
        if "process" in MODES[mode]:
            data = {"data": [corpus_directory / "strokes.npy"]}
        return config_from_settings(MODES[mode] | data | {"out": tmp_path / "run"} | settings)

    return make_config


@pytest.fixture(scope="module")
def second_rank():
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
            yield executor


@pytest.mark.skipif(sys.platform == "win32", reason="Windows trains on one rank")
@pytest.mark.parametrize("mode", MODES)
def test_mode_trains_and_resumes_on_two_ranks(mode, make_mode_config, second_rank, tmp_path):
    def train(**settings):
        store_path = tmp_path / f"store-{settings['iters']}"
        config = make_mode_config(mode, **settings)
        return run_training(config, lambda *_: open_two_ranks(second_rank, store_path))

    first, resumed = train(iters=1), train(iters=2, resume=True)
    assert resumed.history[:2] == first.history
    step_counts = [row["steps"] for row in resumed.history[1:]]
    assert resumed.training_state["step"] == sum(step_counts)
    assert min(step_counts) >= 2
    assert resumed.history[2]["valid_snr"] != resumed.history[1]["valid_snr"]


class InterruptionCallback(TrainingCallback):
    """Keeps the workers as they are at the end of iteration 1, whether trained or restored."""

    def on_training_start(self, run, workers):
        self.workers = workers
        if run.history:
            examples = run.load_training_examples()
            workers.start_workers(run.config, run.model, examples, [], run.training_state)
            raise KeyboardInterrupt

    def on_iteration_end(self, run, metrics):
        if metrics["iteration"] == 1:
            raise KeyboardInterrupt


def take_next_round(config):
    """Interrupt the run after iteration 1, and return its weights after one more round."""
    callback = InterruptionCallback()
    with pytest.raises(KeyboardInterrupt):
        run_training(config, open_inline_workers, [callback])
    workers, trainer = callback.workers, callback.workers.trainer
    # A checkpoint has neither the random state nor the replay buffer, so both are made equal.
    trainer.method.reseed(trainer.step)
    torch.manual_seed(0)
    results = workers.submit_synthesis()[0].result().results
    trainer.sample_replay = lambda *_: decode_results(results)
    assert trainer.train_round(len(results)).step_count >= 2
    return trainer.model.get_weights()


@pytest.mark.parametrize("mode", ["guide-none", "guide-ema", ADAPTATION, "emjem", "process"])
def test_resumed_steps_equal_uninterrupted_steps(mode, make_mode_config):
    expected = take_next_round(make_mode_config(mode, iters=3))
    # The stored run, and not the resuming command, says whether it is an adaptation.
    resumed = take_next_round(make_mode_config(mode, iters=3, resume=True, start_from=None))
    np.testing.assert_equal(resumed, expected)
