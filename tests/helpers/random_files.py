"""Random valid files in every format that tubetalk parses, each with its reader and content.

A generator takes a directory and a NumPy random generator, and returns a `RandomFile`.
"""

import csv
import io
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import parselmouth
import soundfile
from parselmouth.praat import call

import trm
from learner.alignment import corpus_tables, layouts
from learner.audio.io.codec import read_recording
from learner.ema.readers import MOCHA_CHANNELS, read_ema
from learner.labels import formats as label_formats
from learner.labels import text_formats
from learner.labels.intervals import Interval, label_frames
from learner.labels.textgrid import encode_textgrid, read_textgrid
from learner.storage.delimited import read_rows
from tests.helpers import synthetic_ema
from tests.helpers.random_utterances import sample_utterance
from tubetalk.formats import tables, trajectories

TEXT_FRAGMENTS = [*"abT1 ,;\t\"'=-!#|<>\\ʃ\u2028\n", "NA", "1.0", "true", "3/4", "\U0001d11e"]
WORDS = ["tea", "I'll", "café", "1455", "$3.50", "2nd", "yes,", "ʃi", "[noise]", "to"]
PHONE_LABELS = ["AA1", "IY0", "T", "SH", "M", "K"]


class RandomFile(NamedTuple):
    path: Path
    read: Callable[[], Any]
    expected: Any
    """What `read` returns: nested lists of text, numbers and arrays."""


def sample_text(rng):
    fragments = rng.choice(TEXT_FRAGMENTS, rng.integers(1, 5))
    return "".join(fragments).strip() or "a"


def sample_intervals(rng, labels):
    """Return adjacent [start, end, label] rows from time 0, in whole milliseconds."""
    boundaries = np.cumsum([0, *rng.integers(10, 300, len(labels))]) / 1000
    return [list(row) for row in zip(boundaries.tolist(), boundaries[1:].tolist(), labels)]


def write_text(path, text, rng):
    """Write `text` with a random encoding and line terminator."""
    text = text.replace("\n", rng.choice(["\n", "\r\n", "\r"]))
    path.write_bytes(text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))
    return path


def generate_delimited_table(directory, rng):
    rows = [[sample_text(rng) for _ in range(3)] for _ in range(4)]
    text = io.StringIO()
    csv.writer(text, delimiter=rng.choice([*",;\t"])).writerows([["A", "b", "c"], *rows])
    path = directory / "a.csv"
    path.write_bytes(text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))
    return RandomFile(path, lambda: [cells for _, cells in read_rows(path, [*"abc"])], rows)


def generate_trm_file(directory, rng):
    utterance, path = sample_utterance(rng, 3), directory / "a.trm"
    trm.write(utterance, path)

    def read_parameters():
        result = trm.read(path)
        return [result.voice, result.controls]

    return RandomFile(path, read_parameters, [utterance.voice, utterance.controls])


def generate_trajectory_table(name, encode, directory, rng):
    utterance, path = sample_utterance(rng, 3), directory / name
    columns = {
        tables.TIME_COLUMN: np.arange(3) / utterance["control_rate"],
        trajectories.SEGMENT_COLUMN: np.ones(3),
    }
    for parameter_name, column_name in trajectories.TUBE_COLUMNS.items():
        columns[column_name] = np.broadcast_to(utterance[parameter_name], 3)
    path.write_bytes(encode(columns))

    def read_parameters():
        trajectories.find_table_columns(path, ["fit"])
        utterances, _ = trajectories.read_table(path)
        return [[each.voice, each.controls] for each in utterances]

    return RandomFile(path, read_parameters, [[utterance.voice, utterance.controls]])


def generate_token_file(name, directory, rng):
    labels, path = [sample_text(rng) for _ in range(4)], directory / name
    values = np.where(rng.random(4) < 0.3, np.nan, rng.normal(size=4))
    columns = {"phone": np.array(labels, object), "value": values}
    tables.write_table(path, lambda: iter([columns]))

    def read_columns():
        header = tables.read_header(path, columns)
        numbers, _ = tables.read_numbers(path, ["value"])
        return [header, list(tables.read_texts(path, ["phone"])[:, 0]), numbers[:, 0]]

    return RandomFile(path, read_columns, [list(columns), labels, values])


def generate_textgrid(save_command, directory, rng):
    """Write a TextGrid, and let Praat save it again with `save_command`, if there is one."""
    rows, tier_name = sample_intervals(rng, [sample_text(rng) for _ in range(4)]), sample_text(rng)
    path = directory / "a.TextGrid"
    path.write_bytes(encode_textgrid({tier_name: [Interval(*row) for row in rows]}, rows[-1][1]))
    if save_command:
        call(parselmouth.read(str(path)), save_command, str(path))

    def read_tiers():
        tiers = read_textgrid(path).tiers
        return [[name, [list(each[:3]) for each in tier]] for name, tier in tiers.items()]

    return RandomFile(path, read_tiers, [[tier_name, rows]])


def generate_label_file(name, header, line_template, units_per_second, directory, rng):
    rows = sample_intervals(rng, rng.choice(PHONE_LABELS, 4).tolist())
    lines = [
        line_template.format(start * units_per_second, end * units_per_second, label)
        for start, end, label in rows
    ]
    path = write_text(directory / name, header + "\n".join(lines), rng)

    def read_intervals():
        text_formats._read_phone_table.cache_clear()  # the file changes within one clock tick
        if name.endswith(".wrd"):
            intervals = label_formats.find_words(directory / "a.wav") or []
        else:
            intervals = label_formats.find_phones(directory / "a.wav", rows[-1][1]) or []
        label_frames(intervals, 40)
        return [list(interval[:3]) for interval in intervals]

    return RandomFile(path, read_intervals, rows)


def generate_transcript(name, template, directory, rng):
    transcript, other_transcript = (" ".join(rng.choice(WORDS, 4)) + "." for _ in range(2))
    path = directory / name
    path.parent.mkdir(exist_ok=True)
    write_text(path, template.format(transcript, other_transcript), rng)

    def read_transcript():
        corpus_tables.load_table_version.cache_clear()  # the file changes within one clock tick
        return layouts.find_transcript(directory / "a-1.wav")

    return RandomFile(path, read_transcript, transcript)


def write_headerless_track(path, positions):
    """Write the rows of an EST track with MOCHA's channels."""
    rows = np.ones((len(positions), 2 + len(MOCHA_CHANNELS)))
    rows[:, 0] = np.arange(len(positions)) / 100
    for index, name in enumerate(["li", *synthetic_ema.SENSOR_NAMES[1:]]):
        columns = [2 + MOCHA_CHANNELS.index(f"{name}_{axis}") for axis in "xy"]
        rows[:, columns] = positions[:, index]
    np.savetxt(path, rows, "%.5f")
    return path


def generate_ema_file(name, write, directory, rng):
    _, positions = synthetic_ema.make_synthetic_ema(4, seed=rng.integers(1000))
    path = write(directory / name, positions)
    return RandomFile(path, lambda: list(read_ema(path)[:2]), [np.arange(4) / 100, positions])


def sample_waveform(rng):
    """Return 16 kHz samples that 16 bits hold exactly, without a DC offset."""
    half = rng.integers(-9000, 9000, 24) / 2**15
    return np.column_stack([half, -half]).ravel()


def generate_mview_file(do_compression, directory, rng):
    _, positions = synthetic_ema.make_synthetic_ema(4, seed=rng.integers(1000))
    samples, phones = sample_waveform(rng), sample_intervals(rng, PHONE_LABELS[:2])
    path = directory / "a.mat"
    synthetic_ema.write_mview_file(path, positions, do_compression, samples, phones)

    def read_content():
        ema = read_ema(path)
        label_frames(ema.phones or [], 40)
        return [ema.positions, ema.samples, [list(phone[:3]) for phone in ema.phones or []]]

    return RandomFile(path, read_content, [positions, samples, phones])


def generate_audio_file(name, endian, directory, rng):
    samples, path = sample_waveform(rng), directory / name
    soundfile.write(path, samples, 16000, rng.choice(["PCM_16", "PCM_24", "FLOAT"]), endian)
    return RandomFile(path, lambda: read_recording(path), samples)


def _bind_est_writer(*header_lines, dtype=None):
    return partial(synthetic_ema.write_est_track, header_lines=header_lines, dtype=dtype)


PHONE_TABLE_HEADER = "clip\tstart\tend\tphone\n"
GENERATORS = {
    "delimited table": generate_delimited_table,
    "trm": generate_trm_file,
    "trajectory csv": partial(generate_trajectory_table, "a.csv", tables.encode_csv),
    "trajectory parquet": partial(generate_trajectory_table, "a.parquet", tables.encode_parquet),
    "token csv": partial(generate_token_file, "a.csv"),
    "token parquet": partial(generate_token_file, "a.parquet"),
    "our textgrid": partial(generate_textgrid, None),
    **{
        f"praat {kind}": partial(generate_textgrid, f"Save as {kind} file")
        for kind in ("text", "short text", "chronological text", "binary")
    },
    "timit phones": partial(generate_label_file, "a.phn", "", "{:.0f} {:.0f} {}", 16000),
    "timit words": partial(generate_label_file, "a.wrd", "", "{:.0f} {:.0f} {}", 16000),
    "lab in seconds": partial(generate_label_file, "a.lab", "", "{} {} {}", 1),
    "htk": partial(generate_label_file, "a.lab", "", "{:.0f} {:.0f} {} -3.5", 1e7),
    "hts": partial(generate_label_file, "a.lab", "", "{:.0f} {:.0f} x^t-{}+x=x@1", 1e7),
    "esps": partial(generate_label_file, "a.lab", "nfields 1\n#\n", " {1} 26 {2}", 1),
    "phone table": partial(
        generate_label_file, "phones.tsv", PHONE_TABLE_HEADER, "a\t{}\t{}\t{}", 1
    ),
    "text transcript": partial(generate_transcript, "a-1.txt", "{}\n"),
    "lab transcript": partial(generate_transcript, "a-1.lab", "{}\n"),
    "ljspeech list": partial(generate_transcript, "metadata.csv", "a-1|{}\nb|{}\n"),
    "transcript table": partial(generate_transcript, "metadata.csv", 'id,text\na-1,"{}"\nb,"{}"'),
    "librispeech list": partial(generate_transcript, "a.trans.txt", "a-1 {}\na-2 {}\n"),
    "arctic list": partial(generate_transcript, "etc/txt.done.data", '( a-1 "{}" )\n( b "{}" )'),
    "ema table": partial(generate_ema_file, "a.csv", synthetic_ema.write_ema_table),
    "est text": partial(generate_ema_file, "a.ema", _bind_est_writer("BreaksPresent true")),
    "est binary": partial(
        generate_ema_file, "a.est", _bind_est_writer("BreaksPresent 1", dtype="<f4")
    ),
    "est without header": partial(generate_ema_file, "a.ema", write_headerless_track),
    "mview": partial(generate_mview_file, False),
    "compressed mview": partial(generate_mview_file, True),
    "wav": partial(generate_audio_file, "a.wav", "LITTLE"),
    "big-endian wav": partial(generate_audio_file, "a.wav", "BIG"),
    "aiff": partial(generate_audio_file, "a.aiff", "FILE"),
}
