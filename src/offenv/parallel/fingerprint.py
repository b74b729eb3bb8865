"""Tells this very code from any other offenv, whatever its version number says."""

import hashlib
from functools import cache
from pathlib import Path


@cache
def fingerprint() -> str:
    sources = sorted(path for path in Path(__file__).parents[1].rglob("*") if path.suffix in (".py", ".json"))
    return hashlib.sha256("".join(path.read_text(encoding="utf-8") for path in sources).encode()).hexdigest()[
        :10
    ]
