"""The HTML, CSS and JavaScript files that are inlined into pages."""

import json
from importlib import resources
from typing import Any


def read_asset(file_name: str) -> str:
    return resources.files(__name__).joinpath(file_name).read_text(encoding="utf-8")


def encode_script_json(value: Any) -> str:
    """Return JSON without "<", so that no string in it can close its script element."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
