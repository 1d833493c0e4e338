"""Tiny configs, a trainer in this process, and batches to step it with."""

from learner.config import HardwareResources, config_from_settings
from learner.corpus.dataset import load_dataset
from learner.methods.registry import build_objective
from learner.simulation.pool import InlineSynthesisPool
from learner.training.settings import resolve_default_sizes
from learner.training.trainer import read_step_records
from learner.training.workers import LocalWorkerGroup

TINY_SETTINGS = {"iters": 1, "width": 32, "depth": 2, "steps": 8, "batch": 4}


def make_config(data_directory, **settings):
    """Return a tiny config. `settings` are keys of settings.json."""
    return config_from_settings(TINY_SETTINGS | {"data": [data_directory]} | settings)


def start_worker_group(config, gpu_count=0, examples=None):
    """Return workers with a new model, and the replay size after their first round."""
    dataset = load_dataset(config.data, config.seed)
    workers = LocalWorkerGroup(InlineSynthesisPool(), HardwareResources(gpu_count))
    config = resolve_default_sizes(config, workers.hardware, dataset)
    examples = examples or dataset.load_training_examples(config.data.corpus_megabytes)
    validation_examples = dataset.load_validation_examples()
    workers.start_workers(config, build_objective(config), examples, validation_examples, {})
    return workers, workers.update_replay_buffer(workers.submit_synthesis()).row_count


def take_step(trainer, *micro_batches):
    """Take one optimizer step, and return its metrics."""
    return read_step_records([trainer.train_step(*micro_batches)])


def make_imitation_batches(workers, replay_size):
    """Return the trainer and the micro-batches of the first round's last step.

    With 8 steps per iteration, that step is past babble pretraining.
    """
    trainer = workers.trainer
    *_, micro_batches = trainer.method.iterate_batches(0, trainer.sample_replay, replay_size)
    return trainer, micro_batches
