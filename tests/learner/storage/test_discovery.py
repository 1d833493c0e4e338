from learner.storage.discovery import find_recordings


def test_discovery_skips_hidden_files_and_the_excluded_directory(tmp_path):
    for name in ("a.WAV", "._a.wav", ".git/b.wav", "deep/c.flac", "out/a.wav", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    input_files = find_recordings(
        [tmp_path, tmp_path / "a.WAV"], excluded_directory=tmp_path / "out"
    )
    assert [file.relative_path.as_posix() for file in input_files] == ["a.WAV", "deep/c.flac"]


def test_discovery_finds_the_formats_of_phones_and_camcorders(tmp_path):
    names = ["a.3gp", "a.amr", "a.m4b", "a.mts", "a.oga", "a.ts", "a.w64"]
    for name in names:
        (tmp_path / name).write_bytes(b"G".ljust(188) * 2)
    (tmp_path / "source.ts").write_text("const a = 1;\n" * 50)
    assert [file.path.name for file in find_recordings([tmp_path])] == names
