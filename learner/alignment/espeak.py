"""The eSpeak NG library, which converts text to phonemes."""

import ctypes
import ctypes.util
import functools
import threading
from pathlib import PurePosixPath

from trm.errors import MissingExtraError

PHONEME_SEPARATOR = "_"
# From speak_lib.h.
_AUDIO_OUTPUT_SYNCHRONOUS = 2
_INITIALIZE_DONT_EXIT = 0x8000
_CHARS_UTF8 = 1
_PHONEMES_IPA = 2

_LOCK = threading.Lock()  # the library has one current voice, and one output buffer


class _Voice(ctypes.Structure):
    """The first fields of espeak_VOICE. `languages` starts with one byte of priority."""

    _fields_ = [(name, ctypes.c_char_p) for name in ("name", "languages", "identifier")]


@functools.cache
def _load_library() -> ctypes.CDLL:
    if (library_name := ctypes.util.find_library("espeak-ng")) is None:
        raise MissingExtraError(
            "converting transcripts to IPA needs eSpeak NG: install your system's package espeak-ng"
        )
    library = ctypes.CDLL(library_name)
    library.espeak_TextToPhonemes.restype = ctypes.c_char_p
    library.espeak_ListVoices.restype = ctypes.POINTER(ctypes.POINTER(_Voice))
    if library.espeak_Initialize(_AUDIO_OUTPUT_SYNCHRONOUS, 0, None, _INITIALIZE_DONT_EXIT) <= 0:
        raise MissingExtraError(f"eSpeak NG ({library_name}) cannot load its data")
    return library


@functools.cache
def list_voices() -> dict[str, str]:
    """Return the identifier of the voice for each lower-case language code."""
    identifiers: dict[str, str] = {}
    with _LOCK:
        voices = _load_library().espeak_ListVoices(None)
        index = 0
        while voices[index]:
            identifier = voices[index].contents.identifier.decode()
            identifiers.setdefault(
                voices[index].contents.languages[1:].decode().lower(), identifier
            )
            identifiers[PurePosixPath(identifier).name.lower()] = identifier
            index += 1
    return identifiers


@functools.lru_cache(1)  # loading a voice reads its dictionary
def _select_voice(identifier: str) -> None:
    if status := _load_library().espeak_SetVoiceByName(identifier.encode()):
        raise MissingExtraError(f"eSpeak NG cannot load the voice {identifier}: status {status}")


def convert_to_phonemes(text: str, voice: str) -> list[str]:
    """Return the spoken words of `text`, each as phonemes joined by PHONEME_SEPARATOR.

    `voice` is a key of `list_voices()`. The phonemes are mostly, but not all, IPA.
    """
    identifier = list_voices()[voice]
    buffer = ctypes.create_string_buffer(text.replace("\0", " ").encode(errors="replace"))
    position = ctypes.c_void_p(ctypes.addressof(buffer))
    phoneme_mode = _PHONEMES_IPA | ord(PHONEME_SEPARATOR) << 8
    words: list[str] = []
    with _LOCK:
        _select_voice(identifier)
        while position.value:  # each call converts one clause, and advances the position
            clause = _load_library().espeak_TextToPhonemes(
                ctypes.byref(position), _CHARS_UTF8, phoneme_mode
            )
            words += (clause or b"").decode(errors="replace").split()
    return words
