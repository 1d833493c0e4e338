"""The tube as a forward process: requests in, spectrograms out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

import trm
from learner.audio.levels import compute_gain, compute_rms
from learner.audio.mel import FRAME_RATE, HOP_LENGTH, REFERENCE_RMS, SAMPLE_RATE, compute_log_mel
from learner.audio.snr import compute_sentence_snr
from learner.model_config import EMJEM_SAMPLING_GAIN, EmJEmModelConfig
from learner.simulation.protocol import ParameterSpec
from learner.simulation.records import (
    BabbleRequest,
    FixedGain,
    Level,
    Request,
    SynthesisRequest,
    SynthesisResult,
    SynthesisShard,
    TargetPeak,
    TargetRms,
    decode_requests,
    encode_results,
)
from trm.babble import generate_utterance, sample_phones
from trm.errors import InputError
from trm.parameters import VOICE

# Below the reference level of active speech, because the RMS of babble includes its pauses.
BABBLE_LEVEL = TargetRms(0.7 * REFERENCE_RMS)
BABBLE_SEED_RANGE = (1, 2**24)
# Negative draws become 0, so a third of the babble keeps the unperturbed posture targets.
PERTURBATION_SCALE_RANGE = (-0.5, 1.0)
WARM_UP_FRAME_COUNT = 8


class TubeProcess:
    """The tube as a `ForwardProcess`, whose observations are log-mel spectrograms.

    Training on recordings calls `synthesize_requests` in place of `simulate`, to synthesize
    several clips at once, and to validate at each recording's level.
    """

    def __init__(self) -> None:
        config = EmJEmModelConfig()
        self.parameter_spec = ParameterSpec(config.control_ranges, config.voice_ranges)
        self._fixed_voice = config.fixed_voice
        self._level = FixedGain(EMJEM_SAMPLING_GAIN)

    def simulate(self, controls: np.ndarray, constants: np.ndarray) -> np.ndarray:
        values = self._fixed_voice | dict(zip(self.parameter_spec.constants, constants))
        voice = np.array([values[parameter.name] for parameter in VOICE])
        (result,) = synthesize_results([SynthesisRequest(voice, controls, self._level)])
        return result.mel

    def score(self, observation: np.ndarray, simulation: np.ndarray) -> float:
        return compute_sentence_snr(observation, simulation)


@dataclass(frozen=True)
class _Trajectory:
    """A request whose babble, if any, has been generated."""

    voice: np.ndarray
    controls: np.ndarray
    level: Level
    phones: np.ndarray | None = None


def build_utterance(voice: np.ndarray, controls: np.ndarray) -> trm.Utterance:
    """Return `controls` (frames, 16) at FRAME_RATE, whatever control rate `voice` has.

    Inversion does the same, so validation scores the audio that users get.
    """
    return trm.Utterance(voice, controls).replace({"control_rate": FRAME_RATE})


def make_babble_requests(
    rng: np.random.Generator, count: int, frame_count: int
) -> list[BabbleRequest]:
    """Return seeds only: synthesis workers generate the babble, which offloads the trainer."""
    seeds = rng.integers(*BABBLE_SEED_RANGE, count).tolist()
    return [BabbleRequest(seed, frame_count, BABBLE_LEVEL) for seed in seeds]


def synthesize_requests(requests: pa.Table) -> SynthesisShard:
    """Call `synthesize_results` on the rows of a table."""
    results = synthesize_results(decode_requests(requests))
    return SynthesisShard(
        results=encode_results(results),
        skipped_count=len(requests) - len(results),
        duration_seconds=sum(len(result.mel) for result in results) / FRAME_RATE,
    )


def synthesize_results(requests: Sequence[Request]) -> list[SynthesisResult]:
    """Synthesize each request. Those with invalid parameters or non-finite output are skipped."""
    trajectories, utterances = [], []
    for request in requests:
        trajectory = _build_trajectory(request)
        try:
            utterance = build_utterance(trajectory.voice, trajectory.controls)
            utterance.validate()
        except InputError:
            continue
        trajectories.append(trajectory)
        utterances.append(utterance)

    results = []
    waveforms = trm.synthesize(utterances, SAMPLE_RATE, scale=False)
    for trajectory, waveform in zip(trajectories, waveforms, strict=True):
        if np.isfinite(waveform).all() and np.isfinite(trajectory.level.value):
            results.append(_build_result(trajectory, waveform))
    return results


def warm_up_kernel() -> None:
    """Compile the tube's kernel, or load it from numba's cache."""
    synthesize_results(make_babble_requests(np.random.default_rng(0), 1, WARM_UP_FRAME_COUNT))


def _build_trajectory(request: Request) -> _Trajectory:
    if not isinstance(request, BabbleRequest):
        return _Trajectory(request.voice, request.controls, request.level)
    rng = np.random.default_rng(request.seed)
    phones, phone_progress = sample_phones(rng, request.frame_count)
    perturbation_scale = max(rng.uniform(*PERTURBATION_SCALE_RANGE), 0)
    utterance = generate_utterance(rng, phones, phone_progress, perturbation_scale)
    return _Trajectory(utterance.voice, utterance.controls, request.level, phones)


def _compute_level_gain(level: Level, waveform: np.ndarray) -> float:
    match level:
        case FixedGain(gain):
            return gain
        case TargetRms(rms):
            return compute_gain(rms, compute_rms(waveform))
        case TargetPeak(peak):
            return compute_gain(peak, float(abs(waveform).max()))


def _build_result(trajectory: _Trajectory, waveform: np.ndarray) -> SynthesisResult:
    gain = _compute_level_gain(trajectory.level, waveform)
    # One hop of padding guarantees a mel frame for every control frame.
    padded_waveform = np.pad(waveform * np.float32(gain), (0, HOP_LENGTH))
    mel = compute_log_mel(padded_waveform)[: len(trajectory.controls)]
    return SynthesisResult(trajectory.voice, trajectory.controls, gain, mel, trajectory.phones)
