"""Draws noisy seven-segment digits, trains three binary perceptrons on them, and writes apps/bnn/cases/digits."""

import gzip
import io
from pathlib import Path

import numpy as np
from bnn_runs import write_perceptron

SIDE, HIDDEN = 12, 32
SEGMENTS = {
    "a": np.s_[0, 0:6],
    "b": np.s_[0:5, 5],
    "c": np.s_[4:9, 5],
    "d": np.s_[8, 0:6],
    "e": np.s_[4:9, 0],
    "f": np.s_[0:5, 0],
    "g": np.s_[4, 0:6],
}
DIGITS = ["abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg"]


def draw(count, rng):
    labels = rng.integers(10, size=count)
    lit = np.zeros((count, SIDE, SIDE), bool)
    for image, label in zip(lit, labels):
        digit = image[rng.integers(1, 3) :, rng.integers(2, 5) :]
        for segment in DIGITS[label]:
            digit[SEGMENTS[segment]] = True
    return 255 * (lit ^ (rng.random(lit.shape) < 0.04)).astype(np.uint8), labels


def signs(values):
    return np.where(values >= 0, 1.0, -1.0)


def train(rng, steps=1500, batch=128, scale=0.25, width=8):
    """Adam on real weights whose signs are used, with gradients passed straight through each sign."""
    weights = [rng.normal(0, 0.1, shape) for shape in [(SIDE * SIDE, HIDDEN), (HIDDEN,), (HIDDEN, 10)]]
    means, squares = [0.0] * 3, [0.0] * 3
    for step in range(steps):
        images, labels = draw(batch, rng)
        inputs = signs(images.reshape(batch, -1) - 128.0)
        sums = inputs @ signs(weights[0]) - SIDE**2 * weights[1]
        odds = np.exp(scale * signs(sums) @ signs(weights[2]))
        error = odds / odds.sum(1, keepdims=True) - np.eye(10)[labels]
        back = error @ signs(weights[2]).T / (1 + (sums / width) ** 2)
        for index, gradient in enumerate([inputs.T @ back, -back.sum(0), signs(sums).T @ error]):
            means[index] = 0.9 * means[index] + 0.1 * gradient
            squares[index] = 0.99 * squares[index] + 0.01 * gradient**2
            rate = (0.003 if index == 1 else 0.03) * (1 - step / steps)
            weights[index] = np.clip(weights[index] - rate * means[index] / np.sqrt(squares[index] + 1e-12), -1, 1)
    return signs(weights[0]), np.ceil(SIDE**2 * weights[1]), signs(weights[2]), scale, np.zeros(10)


if __name__ == "__main__":
    folder = Path(__file__).resolve().parents[2] / "apps/bnn/cases/digits"
    for seed in (1, 2, 3):
        write_perceptron(folder / f"member{seed}.onnx", (1, SIDE, SIDE), *train(np.random.default_rng(seed)))
    pictures, classes = draw(1000, np.random.default_rng(0))
    np.save(stored := io.BytesIO(), pictures)
    (folder / "images.npy.gz").write_bytes(gzip.compress(stored.getvalue(), mtime=0))
    np.save(folder / "labels.npy", classes.astype(np.uint8))
