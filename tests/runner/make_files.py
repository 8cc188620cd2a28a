"""Writes files/ with NumPy, ml_dtypes and safetensors, so the tests meet what those write."""

import struct
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors.numpy import save

FILES = Path(__file__).parent / "files"
PLAIN = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def write_npy_files() -> None:
    arrays = {
        "plain": PLAIN,
        "fortran": np.asfortranarray(PLAIN),
        "big-endian": PLAIN.astype(">f4"),
        "fortran-big-endian": np.asfortranarray(PLAIN.astype(">f4")),
        "f64": PLAIN.astype(np.float64),
        "f16": np.array([1, -2, 0.5, 65504], np.float16),
        "bf16": np.array([1, -2, 0.5], ml_dtypes.bfloat16),
        "bool": np.array([True, False, True]),
        "i64-big-endian": np.array([-1, 2**53 + 1], ">i8"),
        "complex-big-endian": np.array([1 + 2j, 3 - 4j], ">c8"),
        "scalar": np.array(2.5, np.float32),
        "empty": np.zeros((0, 3, 4), np.float32),
        "special": np.array([np.nan, -np.inf, 1, 3], np.float32),
        "rank-9": np.zeros((1,) * 9, np.float32),
        "object": np.array([{}, None]),
        "string": np.array(["a", "bc"]),
        "structured": np.zeros(2, [("x", "f4"), ("y", "i4")]),
        "dates": np.array(["2020-01-01"], "datetime64[D]"),
    }
    for name, array in arrays.items():
        np.save(FILES / f"{name}.npy", array)
    for major in (2, 3):
        with (FILES / f"format-{major}.npy").open("wb") as file:
            np.lib.format.write_array(file, PLAIN, version=(major, 0))
    np.savez(FILES / "archive.npz", x=PLAIN)


def write_safetensors_files() -> None:
    tensors = {
        "x": PLAIN,
        "half": np.array([1, -2, 0.5], ml_dtypes.bfloat16),
        "mask": np.array([True, False, True]),
        "scalar": np.array(2.5, np.float32),
        "empty": np.zeros((0, 3, 4), np.float32),
        "rank-9": np.zeros((1,) * 9, np.float32),
    }
    data = save(tensors, metadata={"format": "np"})
    (FILES / "mixed.safetensors").write_bytes(data)

    # Early releases did not pad the header, which leaves the tensors at odd addresses.
    (size,) = struct.unpack("<Q", data[:8])
    header = data[8 : 8 + size].rstrip()
    header += b" " * (1 - len(header) % 2)
    (FILES / "unaligned.safetensors").write_bytes(
        struct.pack("<Q", len(header)) + header + data[8 + size :]
    )


if __name__ == "__main__":
    write_npy_files()
    write_safetensors_files()
