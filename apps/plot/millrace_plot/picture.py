"""The look that all pictures share, and saving them safely."""

from __future__ import annotations

import io
import os
import re
import warnings
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .errors import InputError, RunError

# What each format's files start with.
FORMATS = {"png": rb"\x89PNG", "pdf": rb"%PDF-", "svg": rb"(?s)(\xef\xbb\xbf)?\s*(<[?!].*)?<svg"}
LONGEST_TEXT = 110


def plain(text: str) -> str:
    """One printable line that matplotlib will not take for mathematics."""
    line = "".join(character if character.isprintable() else " " for character in text)
    return (line if len(line) <= LONGEST_TEXT else line[: LONGEST_TEXT - 1] + "…").replace("$", r"\$")


def new_figure(heading: list[str], rows: int = 1, columns: int = 1) -> tuple[Figure, list[Axes]]:
    """The heading's parts, those that are not empty, stand above the panels."""
    matplotlib.rcdefaults()
    matplotlib.rcParams.update(
        {"font.size": 9, "axes.titlesize": 10.5, "axes.formatter.useoffset": False, "svg.fonttype": "none"}
    )
    size = (9.0, 4.9) if rows * columns == 1 else (6.6 * columns, 3.45 * rows + 0.4)
    figure = Figure(figsize=size, dpi=130, constrained_layout={"h_pad": 0.1, "w_pad": 0.12})
    figure.suptitle(plain("  ·  ".join(part for part in heading if part)), fontsize=13, fontweight="bold")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def is_drawn_pdf(path: Path) -> bool:
    """A paper that includes a drawing holds its creator too, but not as the last."""
    creators = re.findall(rb"/Creator ?\((.{10})", path.read_bytes())
    return creators[-1:] == [b"Matplotlib"]


def check_destination(path: Path, source: Path) -> None:
    if path.suffix[1:].lower() not in FORMATS:
        raise InputError(f"{path}: the name must end in one of .{', .'.join(FORMATS)}")
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: it is not a regular file")
    if path.exists() and source.exists() and path.samefile(source):
        raise InputError(f"{path}: the picture would replace its own data")
    if path.exists():
        kind = path.suffix[1:].lower()
        with path.open("rb") as file:
            start = file.read(4096)
        if start and not re.match(FORMATS[kind], start):
            raise InputError(f"{path}: it exists and is no {kind.upper()} picture; choose another name")
        if kind == "pdf" and start and not is_drawn_pdf(path):
            raise InputError(f"{path}: it exists and is a document that matplotlib did not draw; choose another name")
    folder = path.resolve().parent
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{path}: its folder does not exist or is not writable")


def save(figure: Figure, path: Path) -> None:
    """The picture takes its name only when it is complete."""
    picture = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(picture, format=path.suffix[1:].lower(), bbox_inches="tight", pad_inches=0.15)
    target = path.resolve()
    partial = target.with_name(f".millrace-plot.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(picture.getvalue())
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)
