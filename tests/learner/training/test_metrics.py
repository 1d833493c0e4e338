from learner.training.metrics import StepMetrics, average_over_ranks


def test_losses_are_averaged_over_applied_steps_and_counters_are_summed():
    totals = (
        StepMetrics({"power": -3.0}, {"steps": 1})
        + StepMetrics(counters={"skipped_steps": 1})
        + StepMetrics({"power": 1.0, "jerk": 4.0}, {"steps": 1})
    )
    expected = {"steps": 2, "skipped_steps": 1, "power_loss": -1.0, "jerk_loss": 2.0}
    assert totals.to_metrics() == expected


def test_average_over_ranks_counts_each_step_once():
    ranks = [StepMetrics({"power": 8.0}, {"steps": 4}), StepMetrics({"power": 16.0}, {"steps": 4})]
    assert average_over_ranks(ranks).to_metrics() == {"steps": 4, "power_loss": 3.0}
