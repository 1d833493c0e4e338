"""`tubetalk synth`. It never imports torch."""

import sys
from dataclasses import dataclass
from pathlib import Path

from tubetalk.batch.runner import process_files
from tubetalk.commands.path_arguments import PositionalPaths


@dataclass(frozen=True, kw_only=True)
class SynthOptions:
    """Synthesize .trm files, or tables that invert wrote, with the tube.

    Example: tubetalk synth out/speech.trm --out sounds
    """

    files: PositionalPaths
    """.trm files, .csv or .parquet tables, or directories of .trm files."""
    out: Path
    """The output directory for the .wav files."""
    overwrite: bool = False
    """Replace earlier results."""


def run_synth(options: SynthOptions) -> None:
    from learner.storage.discovery import find_recordings
    from learner.storage.generated_files import hash_file
    from tubetalk.batch.manifest import ManifestEntry
    from tubetalk.formats.output_paths import check_output_paths, make_output_stems

    inputs = find_recordings(options.files, suffixes={".trm"}, description=".trm files")
    input_paths = [input_file.path for input_file in inputs]
    stems = dict(zip(input_paths, make_output_stems(inputs)))
    output_paths = {path: options.out / f"{stem}.wav" for path, stem in stems.items()}
    check_output_paths(output_paths.values(), input_paths, options.overwrite)

    def process_file(input_path: Path) -> None:
        output_path = output_paths[input_path]
        _synthesize_file(input_path, output_path)
        # The entry marks the file as generated. No stem of `invert` starts with a slash.
        entry = ManifestEntry(options.out, f"/synth/{stems[input_path]}", cache_key=None)
        entry.write_entry({output_path: hash_file(output_path)}, summary={})

    if process_files(input_paths, process_file, options.out):
        sys.exit(1)


def _synthesize_file(input_path: Path, output_path: Path) -> None:
    import trm
    from learner.storage.atomic import open_atomically
    from tubetalk.formats.tables import TABLE_SUFFIXES, read_table
    from tubetalk.formats.wav import write_synthesized_wav

    if input_path.suffix.lower() in TABLE_SUFFIXES:
        utterances, _ = read_table(input_path)
    else:
        utterances = [trm.read(input_path)]
    with open_atomically(output_path, durable=False) as file:
        write_synthesized_wav(file, utterances)
