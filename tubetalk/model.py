"""A trained model, ready to invert recordings."""

import dataclasses
import functools
import itertools
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

import trm
from learner.audio.fit import compute_fit_scores
from learner.audio.frontend import (
    SPEAKER_STATISTICS_SIZE,
    AudioFeatures,
    SegmentAnalysis,
    pool_speaker_statistics,
)
from learner.audio.levels import compute_rms_gain
from learner.audio.mel import FRAME_RATE, compute_log_mel, count_frames
from learner.audio.pitch import semitones_to_hz
from learner.audio.recording_model import fit_recording_model
from learner.audio.segmentation import analyze_segments
from learner.audio.voice_activity import detect_speech
from learner.inference.base import Inversion
from learner.inference.loading import load_inverter
from learner.parallel.scheduling import (
    count_threads,
    map_in_batches,
    map_in_threads,
    use_one_blas_thread,
)
from learner.storage.model_file import compute_weights_digest, read_model_file
from trm.errors import InputError
from trm.parameters import VoiceColumn
from trm.simd import LANE_COUNT
from trm.synthesis import compute_volume_for_peak, scale_to_output_level
from tubetalk.audio_input import Audio, Recording, is_audio_list, load_recording
from tubetalk.formats.tables import DECIMALS
from tubetalk.phones.recognition import PhoneRecognizer
from tubetalk.result import Result
from tubetalk.shipped import GRAPH_DIRECTORY, SHIPPED_MODEL, STREAMING_MODEL
from tubetalk.tracks.recording_columns import encode_recording_model
from tubetalk.tracks.sensors import AVERAGE_SPEAKER, SensorStatistics, move_sensors, stack_radii

if TYPE_CHECKING:
    import torch

    from learner.inference.streaming import CausalStep
    from learner.nn.forward_model import ForwardModel
    from learner.nn.inverse import InverseNetwork
    from tubetalk.streaming import Stream

BATCH_FRAMES = 240 * FRAME_RATE  # bounds the features and waveforms that are held at once

# Added to frame counts that weight an average, so that the average of silent segments is defined.
VOICED_COUNT_EPSILON = 1e-6
SPEECH_COUNT_EPSILON = 1e-9


class _Segment(NamedTuple):
    analysis: SegmentAnalysis
    is_whole_recording: bool
    """If not, its waveform is dropped and synthesized again on demand, which bounds memory."""


class Model:
    """Inverts recordings. `card` holds the model's settings, data and validation metrics."""

    def __init__(self, path: str | os.PathLike[str], device: "str | torch.device" = "cpu") -> None:
        self.path = Path(path)
        self.inverter, self.model_file = load_inverter(self.path, device, GRAPH_DIRECTORY)
        self.card = self.model_file.card
        self.config = self.model_file.model_config
        self.phone_recognizer = PhoneRecognizer(self.inverter, self.config.phones, self.path)
        sensors = self.config.sensors
        self.sensor_statistics = (
            SensorStatistics.from_config(sensors) if sensors else AVERAGE_SPEAKER
        )

    @property
    def device(self) -> "torch.device":
        import torch

        return torch.device(self.inverter.device)

    @functools.cached_property
    def weights_digest(self) -> str:
        """A SHA-256 digest that identifies the model in cache keys."""
        return compute_weights_digest(self.model_file)

    def speaker(
        self,
        recordings: Iterable[Audio],
        sample_rate: float | None = None,
        channel: int | None = None,
    ) -> np.ndarray:
        """Return one person's long-term spectrum and median pitch, for `invert(speaker=...)`."""
        statistics, weights = [], []
        for audio in recordings:
            samples = load_recording(audio, sample_rate, channel).samples
            for analysis in analyze_segments(samples):
                features = analysis.features
                statistics.append(self.describe_voice(features))
                weights.append(features.is_voiced.sum() + VOICED_COUNT_EPSILON)
        if not statistics:
            raise InputError("speaker statistics need at least one recording, but got none")
        return pool_speaker_statistics(statistics, weights)

    def describe_voice(self, features: AudioFeatures) -> np.ndarray:
        """Return a segment's speaker statistics, and its length in cm if frames estimate that."""
        if self.config.frame_length is None:
            return features.speaker_statistics
        (inversion,) = self.inverter.invert_batch([features])
        return np.append(features.speaker_statistics, inversion.utterance.voice[VoiceColumn.LENGTH])

    @overload
    def invert(
        self,
        audio: Audio,
        sample_rate: float | None = None,
        *,
        refine: bool = False,
        speaker: np.ndarray | None = None,
        channel: int | None = None,
    ) -> Result: ...

    @overload
    def invert(
        self,
        audio: list[Any] | tuple[Audio, ...],
        sample_rate: float | None = None,
        *,
        refine: bool = False,
        speaker: np.ndarray | None = None,
        channel: int | None = None,
    ) -> list[Result]: ...

    def invert(
        self,
        audio: Audio | Sequence[Audio],
        sample_rate: float | None = None,
        *,
        refine: bool = False,
        speaker: np.ndarray | None = None,
        channel: int | None = None,
    ) -> Result | list[Result]:
        """Invert an audio file, an array or tensor at `sample_rate` Hz, or a list of these.

        An array is (samples,), (samples, channels) or (channels, samples). A list is inverted in
        batches, and gives a list.

        Args:
            refine: optimize the controls further, and keep them if the tube's SNR improves.
            speaker: statistics from `Model.speaker`, which fix the voice across clips.
            channel: the channel that holds the speech, counted from 1.
        """
        if is_audio_list(audio):
            return list(
                self.invert_iter(
                    audio, sample_rate, refine=refine, speaker=speaker, channel=channel
                )
            )
        recording = load_recording(audio, sample_rate, channel)
        return self.invert_recordings([recording], refine, speaker)[0]

    def invert_iter(
        self,
        recordings: Iterable[Audio],
        sample_rate: float | None = None,
        *,
        refine: bool = False,
        speaker: np.ndarray | None = None,
        channel: int | None = None,
    ) -> Iterator[Result]:
        """Yield `invert`'s result for each recording in order, holding one batch at a time."""
        batch, frame_count = [], 0
        for index, audio in enumerate(recordings):
            batch.append(load_recording(audio, sample_rate, channel, index))
            frame_count += count_frames(len(batch[-1].samples))
            if frame_count >= BATCH_FRAMES:
                yield from self.invert_recordings(batch, refine, speaker)
                batch, frame_count = [], 0
        yield from self.invert_recordings(batch, refine, speaker)

    def stream(self, sample_rate: float, channel: int | None = None) -> "Stream":
        """Return a stream that inverts chunks of audio at `sample_rate` Hz, on the CPU.

        The shipped model streams through its causal copy. Any other model must be causal itself.
        """
        from tubetalk.streaming import Stream  # deferred: its resampler needs FFmpeg

        return Stream(self._causal_step, sample_rate, channel)

    @functools.cached_property
    def _causal_step(self) -> "CausalStep":
        from learner.inference.streaming import CausalStep  # deferred: it needs ONNX Runtime

        if self.config.supports_streaming:
            return CausalStep(self.model_file, self.path, GRAPH_DIRECTORY)
        if not self.config.has_onnx_graph:
            raise InputError(f"{self.path}: an {self.model_file.method} model cannot stream")
        if self.path != SHIPPED_MODEL and self.weights_digest != compute_weights_digest(
            read_model_file(SHIPPED_MODEL)
        ):
            raise InputError(
                f"{self.path}: this model is not causal, so it cannot stream. "
                "Train a causal copy of it with tubetalk distill"
            )
        return CausalStep(read_model_file(STREAMING_MODEL), STREAMING_MODEL, GRAPH_DIRECTORY)

    @use_one_blas_thread()
    def invert_recordings(
        self,
        recordings: Sequence[Recording],
        refine: bool,
        speaker: np.ndarray | None,
        thread_count: int | None = None,
        analyses: Sequence[Sequence[SegmentAnalysis]] | None = None,
    ) -> list[Result]:
        """Invert the segments of all `recordings`, in batches of similar lengths.

        By default the batches share the cores, unless torch runs, which has its own threads.
        `analyses` holds each recording's segments, if the caller has already analyzed them.
        """
        if (refine and not self.config.supports_refinement) or (
            speaker is not None and not self.config.supports_speaker_statistics
        ):
            raise InputError(
                f"{self.path}: an {self.model_file.method} model supports neither refinement nor "
                "a fixed speaker"
            )
        if thread_count is None:
            uses_torch = refine or not self.inverter.is_single_threaded
            thread_count = 1 if uses_torch else count_threads()
        if analyses is None:
            analyses = map_in_threads(_analyze_recording, recordings, thread_count)
        recording_segments = [
            [_Segment(analysis, is_whole_recording=len(parts) == 1) for analysis in parts]
            for parts in analyses
        ]
        segments = list(itertools.chain.from_iterable(recording_segments))
        batch_size = math.ceil(len(segments) / thread_count)
        if self.inverter.is_single_threaded:  # only torch gains from larger batches
            batch_size = min(batch_size, LANE_COUNT)
        results = iter(
            map_in_batches(
                functools.partial(self._invert_segments, refine=refine, speaker=speaker),
                segments,
                [len(segment.analysis.features) for segment in segments],
                BATCH_FRAMES,
                batch_size,
                thread_count,
            )
        )
        return [
            _concatenate_results([next(results) for _ in parts], recording, self.sensor_statistics)
            for recording, parts in zip(recordings, recording_segments, strict=True)
        ]

    def _invert_segments(
        self, segments: Sequence[_Segment], refine: bool, speaker: np.ndarray | None
    ) -> list[Result]:
        clips = [segment.analysis.features for segment in segments]
        voices = [clip.speaker_statistics if speaker is None else speaker for clip in clips]
        clips = [
            dataclasses.replace(clip, speaker_statistics=voice[:SPEAKER_STATISTICS_SIZE])
            for clip, voice in zip(clips, voices, strict=True)
        ]
        inversions = list(map(_apply_speaker_length, self.inverter.invert_batch(clips), voices))
        if refine:
            inversions = self._refine(inversions, clips)
        # Rounded as in the output files, so that those reproduce the waveforms exactly.
        utterances = [
            inversion.utterance.round_values(DECIMALS).replace({"control_rate": FRAME_RATE})
            for inversion in inversions
        ]
        waveforms = trm.synthesize(utterances, scale=False)
        has_recording_model = self.config.has_recording_model
        return [
            _build_result(
                inversion._replace(utterance=utterance), waveform, segment, has_recording_model
            )
            for utterance, inversion, waveform, segment in zip(
                utterances, inversions, waveforms, segments, strict=True
            )
        ]

    @functools.cached_property
    def _refinement_networks(self) -> "tuple[InverseNetwork, ForwardModel]":
        from learner.inference.networks import load_forward_model, load_inverse_network

        return (
            load_inverse_network(self.model_file, self.path).to(self.device),
            load_forward_model(self.model_file, self.path).to(self.device),
        )

    def _refine(
        self, inversions: Sequence[Inversion], clips: Sequence[AudioFeatures]
    ) -> list[Inversion]:
        """Optimize the controls, and move the sensors of `inversions` with the radii."""
        from learner.refinement import refine_controls  # deferred: it needs torch

        lengths_cm = None
        if self.config.frame_length is not None:
            lengths_cm = [item.utterance.voice[VoiceColumn.LENGTH] for item in inversions]
        parameters = refine_controls(*self._refinement_networks, clips, lengths_cm)
        refined = []
        for inversion, (voice, controls) in zip(inversions, parameters, strict=True):
            utterance = trm.Utterance(voice, controls)
            sensors = inversion.sensors
            if sensors is not None:
                radius_changes = stack_radii(utterance) - stack_radii(inversion.utterance)
                sensors = move_sensors(sensors, self.sensor_statistics, radius_changes)
            refined.append(Inversion(utterance, sensors))
        return refined


def _apply_speaker_length(inversion: Inversion, voice: np.ndarray) -> Inversion:
    """Set the tract length that `voice`, from `Model.describe_voice`, has after its statistics."""
    if len(voice) == SPEAKER_STATISTICS_SIZE:
        return inversion
    return inversion._replace(utterance=inversion.utterance.replace({"length": voice[-1]}))


def _analyze_recording(recording: Recording) -> list[SegmentAnalysis]:
    return list(analyze_segments(recording.samples))


def _build_result(
    inversion: Inversion, waveform: np.ndarray, segment: _Segment, has_recording_model: bool
) -> Result:
    """Bring the tube's raw `waveform` to the level of the recorded `segment`, and score it."""
    utterance, sensors = inversion.utterance, inversion.sensors
    samples, samples_without_hum, recorded_power, frame_classes, features = segment.analysis
    # Matched over the speech alone, so that a cough or a noisy pause does not raise the level.
    recorded_rms = np.sqrt(recorded_power[frame_classes.is_speaker].mean())
    gain = compute_rms_gain(recorded_rms, waveform[: len(samples)], frame_classes.is_speaker)
    volume_db = round(compute_volume_for_peak(gain * abs(waveform).max()), DECIMALS)
    utterance = utterance.replace({"volume": volume_db})

    normalized_waveform = waveform[: len(samples)] * (gain * features.gain)
    is_speech = detect_speech(normalized_waveform, features.is_voiced, frame_classes)
    imitation_mel = compute_log_mel(normalized_waveform)
    frame_fit, clip_fit = compute_fit_scores(
        features.input_mel, imitation_mel, is_speech, features.is_voiced
    )
    recording_models = None
    if has_recording_model:
        recording_model = fit_recording_model(features.input_mel, imitation_mel, features.is_voiced)
        peak = abs(waveform).max() * gain * features.gain
        recording_models = encode_recording_model(recording_model, peak)[None].round(DECIMALS)
    return Result(
        stretches=(utterance,),
        f0_hz=np.where(features.is_voiced, semitones_to_hz(features.pitch.astype(float)), np.nan),
        is_speech=is_speech,
        fit=frame_fit,
        clip_fit=clip_fit,
        sensors=None if sensors is None else sensors.astype(float).round(DECIMALS),
        recording_models=recording_models,
        may_have_hum=samples_without_hum is not samples,
        cached_waveform=(
            scale_to_output_level(waveform, utterance) if segment.is_whole_recording else None
        ),
    )


def _concatenate_results(
    results: list[Result], recording: Recording, sensor_statistics: SensorStatistics
) -> Result:
    """Join the results of a recording's consecutive segments."""
    weights = [result.is_speech.sum() + SPEECH_COUNT_EPSILON for result in results]
    sensors = [result.sensors for result in results if result.sensors is not None]
    models = [result.recording_models for result in results if result.recording_models is not None]
    return Result(
        stretches=tuple(result.stretches[0] for result in results),
        f0_hz=np.concatenate([result.f0_hz for result in results]),
        is_speech=np.concatenate([result.is_speech for result in results]),
        fit=np.concatenate([result.fit for result in results]),
        clip_fit=float(np.average([result.clip_fit for result in results], weights=weights)),
        recording=recording.samples,
        recording_path=recording.path,
        input_audio=recording.native_audio,
        may_have_hum=any(result.may_have_hum for result in results),
        name=recording.name,
        sensors=np.concatenate(sensors) if sensors else None,
        sensor_statistics=sensor_statistics,
        recording_models=np.concatenate(models) if models else None,
        cached_waveform=results[0].cached_waveform if len(results) == 1 else None,
    )
