"""The picture of millrace-nnp fit: the network over the truth, and its errors."""

from __future__ import annotations

import csv
import io
import json
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from . import picture
from .errors import InputError
from .field import Array
from .text import read_text
from .training import COLOURS

MODEL_VERSION = 1
MOST_POINTS = 100_000
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
}


@dataclass
class Fit:
    """`x` is the only input, or None if there are several. `sets` says what each row was used for."""

    x_name: str
    x: Array | None
    name: str
    truth: Array
    predicted: Array
    sets: list[str]


def evaluate(model: Any, x: Array) -> Array:
    (variable,) = model["inputs"]
    values = ((x - variable["mean"]) / variable["scale"])[:, None]
    for index, layer in enumerate(model["layers"]):
        values = ACTIVATIONS[model["activation"]](values) if index else values
        values = values @ np.array(layer["weights"]) + np.array(layer["biases"])
    predicted: Array = model["target"]["mean"] + model["target"]["scale"] * values[:, 0]
    return predicted


def read_morse_model(path: Path, text: str) -> Fit:
    model = json.loads(text)
    if (model.get("format"), model.get("version")) != ("millrace-mlp", MODEL_VERSION):
        raise InputError(f"{path}: this is not version {MODEL_VERSION} of a model written by fit")
    if "morse" not in model:
        raise InputError(f"{path}: a model does not hold its data; draw the file of output.table, or of apply")
    curve = model["morse"]
    r = np.linspace(curve["range"][0], curve["range"][1], 2001)
    truth = curve["depth"] * np.expm1(-curve["stiffness"] * (r - curve["equilibrium"])) ** 2
    return Fit("r", r, "energy", truth, evaluate(model, r), [""] * r.size)


def is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def read_table(path: Path, text: str) -> Fit:
    names, *rows = (row for row in csv.reader(io.StringIO(text, newline="")) if row)
    has_sets = names[-1].rstrip("_") == "set"
    count = len(names) - has_sets
    # A row that lacks a value has no error to draw.
    rows = [row for row in rows if row[count - 1] and row[count - 2]]
    rows = rows[:: 1 + len(rows) // MOST_POINTS]
    # Ids and other text stand before the inputs.
    first = 1 + max((i for i in range(count - 2) if not all(is_number(row[i]) for row in rows)), default=-1)
    if count - first < 3 or names[count - 1].rstrip("_") != "predicted" or not rows:
        raise InputError(f"{path}: expected inputs, the target and the column predicted, as fit and apply write them")
    x, truth, predicted = (np.array([float(row[column]) for row in rows]) for column in (first, count - 2, count - 1))
    sets = [row[-1] if has_sets else "" for row in rows]
    return Fit(names[first], x if count - first == 3 else None, names[count - 2], truth, predicted, sets)


def read_fit(path: Path, encoding: str) -> Fit:
    text = read_text(path, encoding)
    try:
        return read_morse_model(path, text) if text[:100].lstrip().startswith("{") else read_table(path, text)
    except (ValueError, LookupError, TypeError, csv.Error) as error:
        raise InputError(f"{path}: this is not a model or a table written by fit ({error})") from error


def draw_fit(arguments: Namespace) -> Figure:
    fit = read_fit(arguments.file, arguments.encoding)
    figure, (upper, lower) = picture.new_figure([arguments.file.name], 2, 1)
    name = picture.plain(fit.name)
    x, x_name = (fit.truth, f"true {name}") if fit.x is None else (fit.x, picture.plain(fit.x_name))
    order = np.argsort(x)
    if fit.x is None:
        upper.plot(x[order[[0, -1]]], x[order[[0, -1]]], color="0.75", linewidth=4, label="exact")
        upper.plot(x, fit.predicted, ".", color="tab:red", markersize=2, label="fit")
    else:
        upper.plot(x, fit.truth, "o", color="0.75", markersize=4, label="truth")
        upper.plot(x[order], fit.predicted[order], color="tab:red", linewidth=1.2, label="fit")
    errors = fit.predicted - fit.truth
    sets = np.array(fit.sets)
    for kind in ("", *COLOURS):
        chosen = sets == kind
        if chosen.any():
            label = f"{kind} RMSE {np.sqrt(np.mean(errors[chosen] ** 2)):.2g}".strip()
            lower.plot(x[chosen], errors[chosen], ".", color=COLOURS.get(kind, "tab:red"), markersize=3, label=label)
    for axes, y_name in ((upper, name), (lower, "fit less truth")):
        axes.set(xlabel=x_name, ylabel=y_name)
        axes.grid(alpha=0.3)
        axes.legend(loc="upper center")
    return figure
