"""A small causal model with random weights."""

import torch

from learner.distillation.student import DistillationConfig, build_student, export_student
from learner.model_config import ImitateModelConfig, LengthEstimatorConfig, SensorConfig
from learner.nn.inverse import InverseNetwork
from learner.storage.model_file import write_model_file


def build_random_teacher(sensors=True):
    torch.manual_seed(0)
    config = ImitateModelConfig(
        width=24,
        depth=2,
        sensors=SensorConfig() if sensors else None,
        length_estimator=LengthEstimatorConfig(width=8),
    )
    teacher = InverseNetwork(config)
    torch.nn.init.normal_(teacher.head.weight, std=0.1)
    return teacher.eval()


def build_causal_network(lookahead_frames=3, sensors=True):
    config = DistillationConfig(width=24, depth=3, lookahead_frames=lookahead_frames)
    network = build_student(build_random_teacher(sensors), config)
    torch.nn.init.normal_(network.head.weight, std=0.1)
    return network.eval()


def write_causal_model(path, **options):
    write_model_file(path, export_student(build_causal_network(**options), {}))
    return path
