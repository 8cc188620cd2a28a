"""Writes digits.safetensors: three trained networks, eight test images, and NumPy's answer."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

Array = NDArray[np.float64]

FONT = """
.###. ..#.. .###. ####. #...# ##### .###. ##### .###. .###.
#...# .##.. #...# ....# #...# #.... #.... ....# #...# #...#
#...# ..#.. ....# ....# #...# ####. #.... ...#. #...# #...#
#...# ..#.. ...#. .###. ##### ....# ####. ..#.. .###. .####
#...# ..#.. ..#.. ....# ....# ....# #...# .#... #...# ....#
#...# ..#.. .#... ....# ....# #...# #...# .#... #...# ....#
.###. .###. ##### ####. ....# .###. .###. .#... .###. .###.
"""
ROWS = [line.split() for line in FONT.strip().splitlines()]
GLYPHS = np.array([[dot == "#" for row in ROWS for dot in row[d]] for d in range(10)], float)
HIDDEN = 16
rng = np.random.default_rng(0)


def smudge(digits: NDArray[np.int64], noise: float) -> Array:
    images: Array = GLYPHS[digits] + rng.normal(0, noise, (len(digits), GLYPHS.shape[1]))
    return images.clip(0, 1)


def forward(net: dict[str, Array], images: Array) -> tuple[Array, Array]:
    hidden = np.maximum(images @ net["w1"].T + net["b1"], 0)
    odds = np.exp(hidden @ net["w2"].T + net["b2"])
    return hidden, odds / odds.sum(axis=1, keepdims=True)


def train() -> dict[str, Array]:
    shapes = {"w1": (HIDDEN, GLYPHS.shape[1]), "b1": (HIDDEN,), "w2": (10, HIDDEN), "b2": (10,)}
    net = {name: rng.normal(0, 0.2, shape) for name, shape in shapes.items()}
    for _ in range(2000):
        digits = rng.integers(0, 10, 64)
        images = smudge(digits, 0.4)
        hidden, probabilities = forward(net, images)
        d_logits = (probabilities - np.eye(10)[digits]) / len(digits)
        d_hidden = (d_logits @ net["w2"]) * (hidden > 0)
        for layer, gradient, layer_input in ("1", d_hidden, images), ("2", d_logits, hidden):
            net["w" + layer] -= 0.1 * gradient.T @ layer_input
            net["b" + layer] -= 0.1 * gradient.sum(axis=0)
    return net


def main() -> None:
    nets = {member: train() for member in "abc"}
    images = smudge(np.array([3, 1, 4, 1, 5, 9, 2, 6]), 0.2)
    tensors = {f"{m}.{name}": array for m, net in nets.items() for name, array in net.items()}
    tensors["images"] = images
    tensors["expected_votes"] = np.mean([forward(net, images)[1] for net in nets.values()], axis=0)
    single = {name: array.astype(np.float32) for name, array in tensors.items()}
    save_file(single, Path(__file__).with_name("digits.safetensors"))


if __name__ == "__main__":
    main()
