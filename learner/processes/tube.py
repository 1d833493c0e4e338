"""The tube as a forward process: requests in, spectrograms out."""

from collections.abc import Sequence

import numpy as np

import trm
from learner.audio.levels import compute_gain, compute_rms_gain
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
    TargetPeak,
    TargetRms,
)
from trm.babble import generate_utterance, sample_phones
from trm.errors import InputError
from trm.parameters import VOICE

# Below the reference level of active speech, because the RMS of babble includes its pauses.
BABBLE_LEVEL = TargetRms(0.7 * REFERENCE_RMS)
BABBLE_SEED_RANGE = (1, 2**24)
# Negative draws become 0, so a third of the babble keeps the unperturbed posture targets.
PERTURBATION_SCALE_RANGE = (-0.5, 1.0)


class TubeProcess:
    """The tube as a `ForwardProcess`, in EmJEm's ranges. Observations are log-mel spectrograms."""

    def __init__(self) -> None:
        config = EmJEmModelConfig()
        self.parameter_spec = ParameterSpec(config.control_ranges, config.voice_ranges)
        self._fixed_voice = config.fixed_voice

    def simulate(self, controls: np.ndarray, constants: np.ndarray) -> np.ndarray:
        values = self._fixed_voice | dict(zip(self.parameter_spec.constants, constants))
        voice = np.array([values[parameter.name] for parameter in VOICE])
        request = SynthesisRequest(voice, controls, FixedGain(EMJEM_SAMPLING_GAIN))
        return synthesize_results([request])[0].observation

    def score(self, observation: np.ndarray, simulation: np.ndarray) -> float:
        return compute_sentence_snr(observation, simulation)


class SpeechProcess(TubeProcess):
    """The tube as a `BatchProcess`, which training on recordings uses.

    A request's constants are all 25 voice parameters, and a result's labels are phone indices.
    """

    frame_rate = FRAME_RATE
    observation_dtype = np.float16

    def simulate_batch(self, requests: Sequence[Request]) -> list[SynthesisResult]:
        return synthesize_results(requests)


def make_babble_requests(
    rng: np.random.Generator, count: int, frame_count: int
) -> list[BabbleRequest]:
    """Return seeds only: synthesis workers generate the babble, which offloads the trainer."""
    seeds = rng.integers(*BABBLE_SEED_RANGE, count).tolist()
    return [BabbleRequest(seed, frame_count, BABBLE_LEVEL) for seed in seeds]


def synthesize_results(requests: Sequence[Request]) -> list[SynthesisResult]:
    """Synthesize each request. Those with invalid parameters or non-finite output are skipped."""
    valid_requests, utterances = [], []
    for request, phones in map(_expand_babble, requests):
        utterance = trm.Utterance(request.constants, request.controls)
        try:
            # Inversion also overrides the rate, so validation scores the audio that users get.
            utterance = utterance.replace({"control_rate": FRAME_RATE})
            utterance.validate()
        except InputError:
            continue
        valid_requests.append((request, phones))
        utterances.append(utterance)

    results = []
    waveforms = trm.synthesize(utterances, SAMPLE_RATE, scale=False)
    for (request, phones), waveform in zip(valid_requests, waveforms, strict=True):
        if np.isfinite(waveform).all() and np.isfinite(request.level.value):
            gain = _compute_level_gain(request.level, waveform)
            # One hop of padding guarantees a mel frame for every control frame.
            padded_waveform = np.pad(waveform * np.float32(gain), (0, HOP_LENGTH))
            mel = compute_log_mel(padded_waveform)[: len(request.controls)]
            results.append(SynthesisResult(request.constants, request.controls, gain, mel, phones))
    return results


def _expand_babble(request: Request) -> tuple[SynthesisRequest, np.ndarray | None]:
    """Return the request with explicit parameters and, for babble, each frame's phone index."""
    if not isinstance(request, BabbleRequest):
        return request, None
    rng = np.random.default_rng(request.seed)
    phones, phone_progress = sample_phones(rng, request.frame_count)
    perturbation_scale = max(rng.uniform(*PERTURBATION_SCALE_RANGE), 0)
    utterance = generate_utterance(rng, phones, phone_progress, perturbation_scale)
    return SynthesisRequest(utterance.voice, utterance.controls, request.level), phones


def _compute_level_gain(level: Level, waveform: np.ndarray) -> float:
    match level:
        case FixedGain(gain):
            return gain
        case TargetRms(rms):
            return compute_rms_gain(rms, waveform)
        case TargetPeak(peak):
            return compute_gain(peak, float(abs(waveform).max()))
