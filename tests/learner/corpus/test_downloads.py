import functools
import hashlib
import http.server
import tarfile
import threading

import pytest

from learner.corpus import downloads
from trm.errors import InputError


def test_downloads_are_verified_and_unpacked(tmp_path, monkeypatch):
    (tmp_path / "00.wav").write_bytes(b"content")
    with tarfile.open(tmp_path / "corpus.tar.bz2", "w:bz2") as archive:
        archive.add(tmp_path / "00.wav", "speaker/00.wav")
    checksum = hashlib.sha256((tmp_path / "corpus.tar.bz2").read_bytes()).hexdigest()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/corpus.tar.bz2"
        corpora = {"arctic": {url: checksum}, "ljspeech": {url: "0" * 64}}
        monkeypatch.setattr(downloads, "CORPORA", corpora)
        with pytest.raises(InputError, match="SHA256"):
            downloads.download_corpora(["arctic", "ljspeech"], tmp_path / "out")
        server.shutdown()
    assert (tmp_path / "out/arctic/speaker/00.wav").read_bytes() == b"content"
    assert not (tmp_path / "out/ljspeech").exists()
