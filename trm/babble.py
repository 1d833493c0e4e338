"""Rule-based utterances: random syllables in a random human voice, with known movements."""

import numpy as np

from trm.parameters import FULL_VOLUME_DB, ControlColumn
from trm.phone_features import PAUSE
from trm.postures import (
    IS_CRITICAL,
    MANNERS,
    ONSET_POSTURES,
    PAUSE_INDEX,
    PHONES,
    STOP_RELEASE_FRACTION,
    TRACT_RADIUS_NAMES,
    VOWELS,
    compute_tract_targets,
)
from trm.utterance import Utterance, make_controls, make_voice

CONTROL_RATE_HZ = 80

# Median pitches in semitones from middle C, and the tract lengths that typically go with them.
REFERENCE_PITCHES = (-20, -14, -5, 0, 5, 12)
REFERENCE_LENGTHS_CM = (18.2, 17.3, 14.8, 13.2, 11, 8.5)
# The median pitch of a man, a woman, a child and an infant, and how often each is sampled.
SPEAKER_PITCHES = (-14.0, -4.5, 1.5, 7.0)
SPEAKER_PROBABILITIES = (0.43, 0.41, 0.1, 0.06)
PITCH_STD_SEMITONES = 2

PAUSE_PROBABILITY = 0.12  # before each syllable
CLUSTER_PROBABILITY = 0.4  # of a second consonant in a syllable
MEAN_PAUSE_FRAMES = 10.0
MEAN_CONSONANT_FRAMES = 6.5
MEAN_VOWEL_FRAMES = 8.0
UTTERANCE_DURATION_SCALES = (0.7, 1.25)
PHONE_DURATION_SCALES = (0.65, 1.4)

VOICING_DB_BY_MANNER = {"vowel": 54, "glide": 52, "nasal": 53, "fricative": 42, "stop": 42}
ASPIRATION_DB = 26
VOICED_FRICATION_ATTENUATION_DB = 8
INACTIVE_VOLUME_DB = -3
VOLUME_DRIFT_DB = 2.5
VOLUME_OFFSET_STD_DB = 2
MAX_FRICATION_CENTRE_HZ = 7500
MAX_FRICATION_BANDWIDTH_HZ = 6000

CONTACT_RADIUS_CM = 0.02
MAX_RADIUS_CM = 3.0
COARTICULATION_WEIGHT = 0.65  # of the neighbors' targets, in a region that is not critical
MIN_COARTICULATED_RADIUS_CM = 0.6  # a neighbor's closure does not spread
PHARYNX_COLUMNS = slice(0, 3)  # r2-r4, among TRACT_RADIUS_NAMES
NOISE_HOLD_FRAMES = 8

# Standard deviations of the natural logarithm of a factor.
POSTURE_PERTURBATION_STD = 0.4  # at a perturbation_scale of 1
SPEAKER_RADIUS_STD = 0.1
RADIUS_DRIFT_STD = 0.16
FRICATION_CENTER_DRIFT_STD = 0.15
FRICATION_BANDWIDTH_DRIFT_STD = 0.3

# Phones that are frequent in English are listed more than once.
_VOWEL_CHOICES = [PHONES.index(phone) for phone in (*VOWELS, "ax", "ax", "ih")]
_CONSONANT_CHOICES = [PHONES.index(phone) for phone in PHONES if phone not in (PAUSE, *VOWELS)]
_CONSONANT_CHOICES += [PHONES.index(phone) for phone in "t d n n m s l r".split()]
_IS_VOICED = np.array([posture.is_voiced for posture in ONSET_POSTURES])
_FRICATION = np.array([posture.frication for posture in ONSET_POSTURES], float)
_VOICING_DB = np.where(_IS_VOICED, [VOICING_DB_BY_MANNER.get(name, 0) for name in MANNERS], 0)


def sample_voice(
    rng: np.random.Generator, pitch: float, perturbation_scale: float = 0
) -> np.ndarray:
    """Return (25,) voice parameters with a tract length that suits the median `pitch`."""
    pulse_fall = rng.uniform(14, 36)
    typical_length_cm = np.interp(pitch, REFERENCE_PITCHES, REFERENCE_LENGTHS_CM)
    return make_voice(
        control_rate=CONTROL_RATE_HZ,
        length=typical_length_cm * rng.uniform(0.9 - 0.4 * perturbation_scale, 1.1),
        pulse_rise=rng.uniform(30, 48),
        pulse_fall_min=pulse_fall * rng.uniform(0.6, 1),
        pulse_fall_max=pulse_fall,
        breathiness=rng.uniform(0.3, 5),
        loss=rng.uniform(0.7, 2.5),
        aperture=rng.uniform(2.5, 4),
        mouth_coefficient=rng.uniform(3500, 5500),
        throat_volume=rng.uniform(3, 12),
        nose_r2=rng.uniform(1.4, 2.5),
        nose_r3=rng.uniform(1.4, 2.5),
        # Narrow nostrils produce the low-frequency murmur of human nasals.
        nose_r5=0.25 * 3 ** rng.random(),
    )


def _sample_syllable(rng: np.random.Generator) -> list[tuple[int, float]]:
    """Return the index into PHONES and the mean frame count of each phone of one syllable."""
    syllable = []
    if rng.random() < PAUSE_PROBABILITY:
        syllable.append((PAUSE_INDEX, MEAN_PAUSE_FRAMES))
    consonant_count = 2 if rng.random() < CLUSTER_PROBABILITY else 1
    for choice in rng.integers(len(_CONSONANT_CHOICES), size=consonant_count):
        syllable.append((_CONSONANT_CHOICES[choice], MEAN_CONSONANT_FRAMES))
    syllable.append((_VOWEL_CHOICES[rng.integers(len(_VOWEL_CHOICES))], MEAN_VOWEL_FRAMES))
    return syllable


def sample_phones(rng: np.random.Generator, frame_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's index into PHONES, and its progress from 0 to 1 through that phone."""
    phones: list[int] = []
    phone_progress: list[float] = []
    duration_scale = rng.uniform(*UTTERANCE_DURATION_SCALES)
    while len(phones) < frame_count:
        for phone, mean_frames in _sample_syllable(rng):
            duration = round(mean_frames * duration_scale * rng.uniform(*PHONE_DURATION_SCALES))
            phones += [phone] * duration
            phone_progress += [(frame + 0.5) / duration for frame in range(duration)]
    return np.array(phones[:frame_count]), np.array(phone_progress[:frame_count])


def smooth_tracks(tracks: np.ndarray, pass_count: int) -> np.ndarray:
    """Apply the binomial filter (1, 2, 1) / 4 along the first axis, `pass_count` times."""
    for _ in range(pass_count):
        padded = np.concatenate([tracks[:1], tracks, tracks[-1:]])
        tracks = (padded[:-2] + 2 * padded[1:-1] + padded[2:]) / 4
    return tracks


def _sample_smooth_noise(
    rng: np.random.Generator, frame_count: int, track_count: int
) -> np.ndarray:
    """Return (frame_count, track_count) low-pass noise with a standard deviation near 1."""
    noise = rng.normal(size=(frame_count // NOISE_HOLD_FRAMES + 1, track_count))
    return smooth_tracks(noise.repeat(NOISE_HOLD_FRAMES, axis=0)[:frame_count], pass_count=5)


def _apply_coarticulation(targets: np.ndarray, is_critical: np.ndarray) -> np.ndarray:
    """Move each region that is not critical toward the critical targets of nearby frames."""
    weights = is_critical + 1e-3
    weighted_targets = np.maximum(targets, MIN_COARTICULATED_RADIUS_CM) * weights
    neighbor_targets = smooth_tracks(weighted_targets, 12) / smooth_tracks(weights, 12)
    blended = (1 - COARTICULATION_WEIGHT) * targets + COARTICULATION_WEIGHT * neighbor_targets
    return np.where(is_critical, targets, blended)


def _generate_tract_radii(
    rng: np.random.Generator,
    phones: np.ndarray,
    phone_progress: np.ndarray,
    perturbation_scale: float,
) -> np.ndarray:
    """Return (frames, 8) radii in cm, in the order of TRACT_RADIUS_NAMES."""
    radius_count = len(TRACT_RADIUS_NAMES)
    targets = compute_tract_targets(phones, phone_progress)
    if perturbation_scale > 0:
        std = POSTURE_PERTURBATION_STD * perturbation_scale
        targets *= np.exp(rng.normal(0, std, (len(PHONES), radius_count)))[phones]
    targets = _apply_coarticulation(targets, IS_CRITICAL[phones])
    speaker_offset = SPEAKER_RADIUS_STD * rng.normal(size=radius_count)
    drift = RADIUS_DRIFT_STD * _sample_smooth_noise(rng, len(phones), radius_count)
    targets = targets * np.exp(speaker_offset + drift)
    # The pharynx moves more slowly than the tongue tip and the lips.
    targets[:, PHARYNX_COLUMNS] = smooth_tracks(targets[:, PHARYNX_COLUMNS], pass_count=3)
    return np.clip(smooth_tracks(targets, pass_count=2), CONTACT_RADIUS_CM, MAX_RADIUS_CM)


def _compute_target_volumes(
    phones: np.ndarray, phone_progress: np.ndarray, perturbation_scale: float
) -> np.ndarray:
    """Return (frames, 3) glottal, aspiration and frication volumes in dB; 0 is inactive."""
    manners, is_voiced = MANNERS[phones], _IS_VOICED[phones]
    is_burst = (manners == "stop") & (phone_progress > STOP_RELEASE_FRACTION)
    is_aspirated = (manners == "breath") | (is_burst & ~is_voiced)
    *_, frication_db = _FRICATION[phones].T
    frication_db = frication_db - np.where(is_voiced, VOICED_FRICATION_ATTENUATION_DB, 0)
    frication_db = np.where(is_burst | (manners == "fricative"), frication_db, 0)
    frication_db *= 1 - 0.95 * perturbation_scale
    aspiration_db = np.where(is_aspirated, ASPIRATION_DB, 0)
    return np.stack([_VOICING_DB[phones], aspiration_db, frication_db], axis=1)


def generate_utterance(
    rng: np.random.Generator,
    phones: np.ndarray,
    phone_progress: np.ndarray,
    perturbation_scale: float = 0,
) -> Utterance:
    """Return an utterance at CONTROL_RATE_HZ that realizes each frame's phone in a random voice.

    As `perturbation_scale` goes from 0 to 1, postures, frication volume and tract length deviate
    further from their typical values.
    """
    frame_count = len(phones)
    median_pitch = rng.choice(SPEAKER_PITCHES, p=SPEAKER_PROBABILITIES)
    median_pitch += rng.normal(0, PITCH_STD_SEMITONES)
    drift = _sample_smooth_noise(rng, frame_count, track_count=6)
    volume_drift = drift[:, :3]
    pitch_drift, center_drift, bandwidth_drift = drift[:, 3:].T

    volumes = _compute_target_volumes(phones, phone_progress, perturbation_scale)
    volume_offsets = rng.normal(0, VOLUME_OFFSET_STD_DB, 3)
    varied_volumes = volumes + VOLUME_DRIFT_DB * volume_drift + volume_offsets
    volumes = np.where(volumes > 0, varied_volumes, INACTIVE_VOLUME_DB)
    volumes = 0.4 * volumes + 0.6 * smooth_tracks(volumes, pass_count=1)

    position, center_hz, bandwidth_hz, _ = _FRICATION[phones].T
    center_hz = center_hz * np.exp(FRICATION_CENTER_DRIFT_STD * center_drift)
    bandwidth_hz = bandwidth_hz * np.exp(FRICATION_BANDWIDTH_DRIFT_STD * bandwidth_drift)
    controls = make_controls(
        frame_count,
        pitch=median_pitch + PITCH_STD_SEMITONES * smooth_tracks(pitch_drift, pass_count=12),
        frication_position=position,
        frication_centre=np.minimum(center_hz, MAX_FRICATION_CENTRE_HZ),
        frication_bandwidth=np.minimum(bandwidth_hz, MAX_FRICATION_BANDWIDTH_HZ),
    )
    controls[:, ControlColumn.VOLUMES] = np.minimum(volumes, FULL_VOLUME_DB)
    controls[:, ControlColumn.TRACT_RADII] = _generate_tract_radii(
        rng, phones, phone_progress, perturbation_scale
    )
    return Utterance(sample_voice(rng, median_pitch, perturbation_scale), controls)


def generate_babble(rng: np.random.Generator, frame_count: int) -> Utterance:
    """Return `frame_count` frames of random syllables in a random voice."""
    return generate_utterance(rng, *sample_phones(rng, frame_count))


def say(phones: str, rng: np.random.Generator, frames_each: int = 9) -> Utterance:
    """Return an utterance of names from PHONES, such as "m aa m aa", in a random voice."""
    indices = np.repeat([PHONES.index(phone) for phone in phones.split()], frames_each)
    phone_progress = (np.arange(len(indices)) % frames_each + 0.5) / frames_each
    return generate_utterance(rng, indices, phone_progress)
