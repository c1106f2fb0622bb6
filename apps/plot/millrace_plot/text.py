"""Bytes as text."""

from __future__ import annotations

from pathlib import Path

from .errors import InputError

DEFAULT_ENCODING = "UTF-8"


def read_text(path: Path, encoding: str = DEFAULT_ENCODING) -> str:
    """Without a byte-order mark."""
    data = path.read_bytes()
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except LookupError as error:
        raise InputError(f"--encoding: {error}") from error
    except UnicodeDecodeError as error:
        line = 1 + data.count(b"\n", 0, error.start)
        raise InputError(f"{path}:{line}: this is not {encoding} text; name the file's own with --encoding") from error
