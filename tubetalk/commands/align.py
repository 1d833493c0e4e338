"""`tubetalk align`: a TextGrid of words and phones for each recording."""

import sys
from dataclasses import dataclass

from tubetalk.batch.config import AlignmentConfig
from tubetalk.commands.path_arguments import PositionalPaths


@dataclass(frozen=True, kw_only=True)
class AlignOptions(AlignmentConfig):
    """Write a TextGrid of words and phones for each recording, from its transcript.

    Without a transcript, the model recognizes the phones, which is less accurate. A TextGrid is
    redone if its transcript has changed, and one that you made or edited is never replaced.

    Example: tubetalk align corpus --out corpus
    """

    audio: PositionalPaths
    """Recordings, or directories of them. A transcript is NAME.txt, subtitles, an ELAN or CHAT
    file, a TextGrid of utterances, or a row of a corpus's table."""


def run_align(options: AlignOptions) -> None:
    from tubetalk.batch.alignment import align_corpus

    if align_corpus(options.audio, options):
        sys.exit(1)
