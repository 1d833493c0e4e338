"""Checked downloads of freely available speech corpora."""

import logging
import shutil
import tarfile
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from trm.errors import InputError

logger = logging.getLogger(__name__)

_ARCTIC_CHECKSUMS = {
    "awb": "d74a950c9739a65f7bfc4dfa6187f2730fa03de5b8eb3f2da97a51b74df64d3c",
    "bdl": "26b91aaf48b2799b2956792b4632c2f926cd0542f402b5452d5adecb60942904",
    "clb": "3f16dc3f3b97955ea22623efb33b444341013fc660677b2e170efdcc959fa7c6",
    "jmk": "3a37c0e1dfc91e734fdbc88b562d9e2ebca621772402cdc693bbc9b09b211d73",
    "ksp": "8029cafce8296f9bed3022c44ef1e7953332b6bf6943c14b929f468122532717",
    "rms": "c6dc11235629c58441c071a7ba8a2d067903dfefbaabc4056d87da35b72ecda4",
    "slt": "7c173297916acf3cc7fcab2713be4c60b27312316765a90934651d367226b4ea",
}
# Each archive's URL and SHA-256.
CORPORA = {
    "ljspeech": {
        "https://data.keithito.com/data/speech/LJSpeech-1.1.tar.bz2": (
            "be1a30453f28eb8dd26af4101ae40cbf2c50413b1bb21936cbcdc6fae3de8aa5"
        ),
    },
    "arctic": {
        f"http://festvox.org/cmu_arctic/packed/cmu_us_{speaker}_arctic.tar.bz2": checksum
        for speaker, checksum in _ARCTIC_CHECKSUMS.items()
    },
    "libritts": {
        "https://www.openslr.org/resources/60/test-clean.tar.gz": (
            "234ea5b25859102a87024a4b9b86641f5b5aaaf1197335c95090cde04fe9a4f5"
        ),
    },
}


def download_corpora(names: Sequence[str], output_directory: Path) -> None:
    """Download, verify and unpack each corpus into `output_directory/<name>`, unless it exists."""
    for name in names:
        corpus_directory = output_directory / name
        if corpus_directory.exists():
            logger.info("%s already exists", corpus_directory)
            continue
        staging_directory = output_directory / f".{name}.partial"
        for url, checksum in CORPORA[name].items():
            _download_archive(url, checksum, staging_directory, staging_directory / name)
        (staging_directory / name).rename(corpus_directory)
        shutil.rmtree(staging_directory)
        logger.info("%s is ready", corpus_directory)


def _download_archive(
    url: str, checksum: str, archive_directory: Path, unpack_directory: Path
) -> None:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    try:
        archive_path = pooch.retrieve(url, checksum, path=archive_directory, progressbar=True)
        with tarfile.open(archive_path) as archive:
            members = tqdm(archive, "Unpacking", unit="file", leave=False, disable=None)
            # Python before 3.11.4 has no filters. The checksum has already pinned the content.
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(unpack_directory, members)
    except (OSError, ValueError, tarfile.TarError) as error:
        raise InputError(f"{url}: {error}") from None
