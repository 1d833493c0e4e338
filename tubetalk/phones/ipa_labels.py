"""IPA phones in any language, aligned or recognized from a model's phonological features."""

from collections.abc import Iterable, Sequence

import numpy as np

from learner.alignment.feature_alignment import compute_log_likelihoods
from learner.alignment.forced_alignment import Alignment
from learner.alignment.ipa_alignment import align_ipa_utterances, check_pronunciations
from learner.alignment.user_dictionary import UserDictionary
from learner.alignment.utterances import Utterance
from learner.audio.mel import SAMPLE_RATE
from learner.labels.intervals import Interval
from trm.phonological_features import FEATURE_NAMES, get_feature_vector
from tubetalk.phones.recognition import PhoneRecognizer, decode_blocks, iterate_segments

# The pause, and phones that many languages have. With every IPA symbol, an uncertain frame would
# be labeled with whichever rare phone lies between the candidates.
RECOGNIZED_PHONES = (
    "",
    *"i y ɨ ɯ u ɪ ʊ e ø o ə ɛ œ ɔ æ a ɑ ɚ ĩ ẽ ɛ̃ ɐ̃ ɑ̃ ɔ̃ õ ũ".split(),
    *"p b t d ʈ ɖ k ɡ q ʔ t͡s t͡ʃ d͡ʒ t͡ɕ m n ɲ ŋ r ɾ".split(),
    *"f v θ ð s z ʃ ʒ ʂ ɕ ç x ɣ ʁ h ɹ j w l ʎ".split(),
)
# Features are correlated, so the sum of their log likelihoods overstates the evidence.
LIKELIHOOD_SCALE = 0.5


def align_ipa_blocks(
    recognizer: PhoneRecognizer,
    blocks: Iterable[np.ndarray],
    dictionary: UserDictionary,
    utterances: Sequence[Utterance],
) -> Alignment:
    """Align `utterances`, in `dictionary.language`, with (samples,) blocks at 16 kHz."""
    check_pronunciations(utterances, dictionary)  # first, so that `blocks` can still be recognized
    probabilities = [np.zeros((0, len(FEATURE_NAMES)), np.float32)]
    sample_count = 0
    for start_index, samples in iterate_segments(blocks):
        probabilities.append(recognizer.predict_features(samples))
        sample_count = start_index + len(samples)
    return align_ipa_utterances(
        np.concatenate(probabilities), sample_count / SAMPLE_RATE, utterances, dictionary
    )


def recognize_ipa_blocks(
    recognizer: PhoneRecognizer, blocks: Iterable[np.ndarray]
) -> list[Interval]:
    """Return the RECOGNIZED_PHONES of consecutive (samples,) blocks at 16 kHz."""
    vectors = np.array(list(map(get_feature_vector, RECOGNIZED_PHONES)))

    def score_frames(samples: np.ndarray) -> np.ndarray:
        probabilities = recognizer.predict_features(samples)
        return LIKELIHOOD_SCALE * compute_log_likelihoods(probabilities, vectors)

    phones = decode_blocks(blocks, RECOGNIZED_PHONES, score_frames)
    return [phone._replace(alphabet="ipa") for phone in phones]
