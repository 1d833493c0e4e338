"""The type of a positional argument that takes one or more paths."""

from pathlib import Path
from typing import Annotated

import tyro


def _parse_paths(arguments: list[str]) -> tuple[Path, ...]:
    if not arguments:
        raise ValueError("name at least one file or directory")
    return tuple(Path(argument) for argument in arguments)


PositionalPaths = Annotated[
    tuple[Path, ...],
    tyro.conf.Positional,
    tyro.constructors.PrimitiveConstructorSpec(
        nargs="*",
        metavar="PATH [PATH ...]",
        instance_from_str=_parse_paths,
        is_instance=lambda value: isinstance(value, tuple),
        str_from_instance=lambda paths: [str(path) for path in paths],
    ),
]
