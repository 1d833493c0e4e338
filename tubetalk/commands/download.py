"""`tubetalk download`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tyro.conf import Positional


@dataclass(frozen=True, kw_only=True)
class DownloadOptions:
    """Download the paper's corpora: LJSpeech, seven ARCTIC speakers and LibriTTS test-clean.

    Example: tubetalk download arctic --out corpora
    """

    corpora: Positional[tuple[Literal["ljspeech", "arctic", "libritts"], ...]]
    """The corpora to download. Default: all three."""
    out: Path
    """The output directory, which gets a subdirectory for each corpus."""


def run_download(options: DownloadOptions) -> None:
    from learner.corpus import downloads

    downloads.download_corpora(options.corpora or list(downloads.CORPORA), options.out)
