import numpy as np
import pytest

from learner import refinement
from learner.audio.snr import compute_sentence_snr
from learner.processes.tube import synthesize_results
from learner.simulation.records import SynthesisRequest
from tests.helpers.batches import build_method, load_example


@pytest.mark.parametrize("max_chunk_frames", [refinement.MAX_CHUNK_FRAMES, 80])
def test_refinement_raises_each_snr_and_keeps_the_voice(max_chunk_frames, monkeypatch):
    monkeypatch.setattr(refinement, "MAX_CHUNK_FRAMES", max_chunk_frames)
    examples = [load_example("short"), load_example("long")]
    objective = build_method(examples).objective
    clips = [example.features for example in examples]
    refined = refinement.refine_controls(objective.inverse, objective.forward_model, clips)

    for clip, (voice, controls) in zip(clips, refined, strict=True):
        initial = objective.invert(clip)
        results = synthesize_results([initial, SynthesisRequest(voice, controls, initial.level)])
        initial_snr, refined_snr = (
            compute_sentence_snr(clip.get_unnormalized_mel(), result.observation)
            for result in results
        )
        assert len(controls) == len(clip)
        assert refined_snr > initial_snr + 1
        np.testing.assert_allclose(voice, initial.constants, rtol=1e-6)


def test_chunks_cover_each_frame_once_within_the_limit():
    frame_counts = np.random.default_rng(0).geometric(1 / 700, 40).tolist()
    assert max(frame_counts) > refinement.MAX_CHUNK_FRAMES
    coverage = np.zeros((len(frame_counts), max(frame_counts)), int)
    for rows, frames in refinement._split_batch(frame_counts):
        coverage[rows, frames] += 1
        assert coverage[rows, frames].size <= refinement.MAX_CHUNK_FRAMES
    assert coverage.max() == 1
    assert all(row[:count].all() for row, count in zip(coverage, frame_counts))
