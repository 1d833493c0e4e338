"""Approximate phoneme times for languages other than English, for benchmarks/ema.py.

eSpeak NG (the `espeak-ng` program) transcribes the text. PocketSphinx's English model aligns the
nearest English phone of each phoneme. /i/ and /y/ share one phone, and so do a nasal vowel and its
oral counterpart, so the aligner cannot favor either side of a contrast.
"""

import re
import subprocess

import numpy as np
import pocketsphinx

ALIGNER_FRAME_RATE = 100
PCM_PEAK = 32000
BEAM = 1e-120  # wider than the default, which prunes the path of many foreign sentences
IPA_SYMBOLS_BY_ENGLISH_PHONE = {
    "IY": "iy", "IH": "ɪʏɯ", "EY": "eø", "EH": "ɛ", "AE": "æ", "AA": "aɑ", "AO": "ɔ", "OW": "o",
    "UH": "ʊ", "UW": "u", "AH": "əœɐɜʌ", "P": "p", "B": "b", "T": "t", "D": "dɾ", "K": "kc",
    "G": "ɡgɟ", "F": "f", "V": "v", "S": "s", "Z": "z", "SH": "ʃç", "ZH": "ʒ", "HH": "hxʁχ",
    "M": "m", "N": "nɲ", "NG": "ŋ", "L": "lɫ", "R": "r", "Y": "jɥ", "W": "w",
}  # fmt: skip
ENGLISH_PHONE_BY_SYMBOL = {
    symbol: phone for phone, symbols in IPA_SYMBOLS_BY_ENGLISH_PHONE.items() for symbol in symbols
}
NASALIZATION_MARK = "\N{COMBINING TILDE}"
PHONEME_PATTERN = re.compile(f"[{''.join(ENGLISH_PHONE_BY_SYMBOL)}]{NASALIZATION_MARK}?")


class PhonemeAligner:
    """Each English phone is a word of its own, so that one pass gives the phones' times."""

    def __init__(self):
        self.decoder = pocketsphinx.Decoder(
            lm=None, bestpath=False, beam=BEAM, wbeam=BEAM, pbeam=BEAM, loglevel="FATAL"
        )
        for phone in IPA_SYMBOLS_BY_ENGLISH_PHONE:
            self.decoder.add_word(f"_{phone}", phone, update=False)

    def align_text(self, samples, text, language):
        """Return (midpoint in seconds, IPA phoneme) pairs, or none if the alignment fails."""
        command = ["espeak-ng", "-q", "--ipa", "-v", language, "--stdin"]
        ipa = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", check=True)
        if "(" in ipa.stdout:  # eSpeak NG read a word in another language
            return []
        phonemes = PHONEME_PATTERN.findall(ipa.stdout)
        words = [f"_{ENGLISH_PHONE_BY_SYMBOL[phoneme[0]]}" for phoneme in phonemes]
        self.decoder.set_align_text(" ".join(words))
        self.decoder.start_utt()
        pcm = (samples * (PCM_PEAK / abs(samples).max())).astype(np.int16)
        self.decoder.process_raw(pcm.tobytes(), full_utt=True)
        self.decoder.end_utt()
        midpoints = [
            (segment.start_frame + segment.end_frame + 1) / 2 / ALIGNER_FRAME_RATE
            for segment in self.decoder.seg() or ()
            if segment.word.startswith("_")
        ]
        return list(zip(midpoints, phonemes)) if len(midpoints) == len(phonemes) else []
