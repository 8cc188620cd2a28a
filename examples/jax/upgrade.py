"""Exports a JAX function with one release of a plugin, and runs it with another.

    STITCH_PLUGIN_PATH=../migration/v1 python upgrade.py save mix.jaxexport
    STITCH_PLUGIN_PATH=../migration/v3 python upgrade.py load mix.jaxexport

docs/migration.md says how to build the plugins. Serializing needs the package flatbuffers.
"""

import argparse
from pathlib import Path

import jax
import jax.export
import numpy as np

import stitch_ffi.jax

VOICE, ECHO = np.arange(1, 5, dtype=np.float32), np.ones(4, np.float32)


def export_with_release_1() -> jax.export.Exported:
    """Release 3 has no tone.invert, and its tone.mix has other attributes and operand order."""
    invert, mix = stitch_ffi.jax.function("tone.invert"), stitch_ffi.jax.function("tone.mix")

    def cancel_echo(voice: jax.Array, echo: jax.Array) -> object:
        return mix(invert(echo), voice, percent=25)

    return stitch_ffi.jax.export(jax.jit(cancel_echo))(VOICE, ECHO)


def main() -> None:
    parser = argparse.ArgumentParser(description="Saves or loads an exported JAX function.")
    parser.add_argument("action", choices=["save", "load"])
    parser.add_argument("file", type=Path)
    options = parser.parse_args()
    if options.action == "save":
        options.file.write_bytes(export_with_release_1().serialize())
    exported = jax.export.deserialize(bytearray(options.file.read_bytes()))
    version = stitch_ffi.default_registry().handler("tone.mix").version
    print(f"tone.mix version {version}: {exported.call(VOICE, ECHO).tolist()}")


if __name__ == "__main__":
    main()
