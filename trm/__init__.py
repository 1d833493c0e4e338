"""The Tube Resonance Model: named parameters, `.trm` files and synthesis."""

from trm.errors import InputError
from trm.file_format import read, write
from trm.parameters import CONTROLS, VOICE
from trm.synthesis import run_tube, synthesize
from trm.utterance import Utterance, make_controls, make_voice

__all__ = [
    "CONTROLS",
    "VOICE",
    "InputError",
    "Utterance",
    "make_controls",
    "make_voice",
    "read",
    "run_tube",
    "synthesize",
    "write",
]
