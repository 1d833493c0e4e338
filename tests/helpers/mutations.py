"""Seeded random damage to files, for property tests of readers."""

import random

from trm.errors import InputError

SEPARATORS = (b"", b" ", b"\n", b"\r", b"\t", b",", b";", b"|", b"#", b"!", b'"', b"\\")
NUMBERS = (b"-", b"0", b"-1", b"1e999", b"nan", b"inf", b"9" * 30)
INSERTIONS = (*SEPARATORS, b"\0", b"\xff\xfe", *NUMBERS, "²ʃ".encode())


def mutate_bytes(content, rng):
    """Truncate `content`, overwrite a byte, or replace, delete or duplicate up to three spans."""
    draw, index = rng.random(), rng.randrange(len(content))
    if draw < 0.15:
        return content[:index]
    if draw < 0.4:  # keeps the offsets of a binary format valid
        return content[:index] + rng.randbytes(1) + content[index + 1 :]
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice([0, 1, 1, 4, 30])
        replacements = [rng.choice(INSERTIONS), rng.randbytes(1), 2 * content[start:end]]
        content = content[:start] + rng.choice(replacements) + content[end:]
    return content


def check_reader_on_mutations(path, read, mutation_count=300):
    """Assert that `read()` returns, or raises an InputError naming `path`, for damaged copies."""
    content, rng = path.read_bytes(), random.Random(0)
    read()
    error_count = 0
    for _ in range(mutation_count):
        path.write_bytes(mutate_bytes(content, rng))
        try:
            read()
        except InputError as error:
            assert str(path) in str(error)
            error_count += 1
    assert error_count > 0
