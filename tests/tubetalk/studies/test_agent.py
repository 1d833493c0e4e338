from tests.helpers.studies import make_linear_cepstra, parametrize_shuffling
from tubetalk.studies.agent import FrameSequence, compare_plants


@parametrize_shuffling
def test_agent_recovers_commands_only_if_they_explain_the_cepstra(is_shuffled):
    cepstra, movements = make_linear_cepstra(30_000, is_shuffled)
    train = FrameSequence(cepstra[1000:], {"articulation": movements[1000:]})
    test = FrameSequence(cepstra[:1000], {"articulation": movements[:1000]})
    metrics, _ = compare_plants(
        plant_train=train,
        plant_test=test,
        target_train=train.cepstra,
        target_test=test.cepstra,
        seed_count=2,
        step_count=120,
    )
    means = {name: row["mean"] for name, row in metrics["plants"]["articulation"].items()}
    if is_shuffled:
        assert means["agent_error"] > 0.9 * metrics["constant_error"]
        assert means["plant_error"] > 0.9 * metrics["constant_error"]
    else:
        assert means["agent_error"] < 0.4 * means["untrained_error"]
        assert means["command_correlation"] > 0.9
