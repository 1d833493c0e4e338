import pytest

from tubetalk.evaluation.figures import plot_speaker_snr
from tubetalk.view import plotting as plots

HISTORY = [
    {"iteration": 0, "valid_snr": 9.0},
    {"iteration": 1, "valid_snr": 15.0, "jerk_loss": 1.0, "power_loss": 2.0, "steps": 64},
    {"iteration": 2, "valid_snr": 17.0, "jerk_loss": 0.5, "power_loss": 1.0, "steps": 64},
]


def test_learning_curves_plot_the_snr_with_its_baseline_and_each_loss_separately():
    snr_axes, *loss_axes = plots.plot_learning_curves(HISTORY, baseline_snr=14.5).axes
    assert snr_axes.lines[0].get_xydata().tolist() == [[0, 9], [1, 15], [2, 17]]
    assert list(snr_axes.lines[1].get_ydata()) == [14.5, 14.5]
    assert [(axes.get_title(), list(axes.lines[0].get_ydata())) for axes in loss_axes] == [
        ("power_loss", [2, 1]),
        ("jerk_loss", [1, 0.5]),
    ]


@pytest.mark.parametrize("name", [r"$\notacommand$", "not UTF-8: caf\udce9"])
def test_any_speaker_name_is_drawn(name):
    assert plots.encode_figure(plot_speaker_snr({name: [1.0, 2.0]})).startswith(b"\x89PNG")


def test_experiment_figures_plot_each_speaker_and_adaptation():
    history = [row | {"speaker_snr": {"a": 1.0, "b": 2.0}} for row in HISTORY]
    unseen = {"speakers": {"c": {"snr": 12.0, "snr_deviation": 1.0}}}
    results = {
        "models": {"many": {"history": history, "unseen": unseen}},
        "adaptation": {"adapt-1-c": {"0": {}, "20": {"history": HISTORY}}},
    }
    training_axes = plots.plot_experiment_training(results).axes[0]
    assert [line.get_label() for line in training_axes.lines] == ["all", "a", "b"]
    unseen_axes, adaptation_axes = plots.plot_experiment_transfer(results).axes
    assert list(unseen_axes.lines[0].get_ydata()) == [12.0]
    assert [line.get_label() for line in adaptation_axes.lines] == ["20 clips"]
