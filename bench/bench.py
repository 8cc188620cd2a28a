"""Runs the benchmarks in the folders beside this file, from the build tree: see README.md."""

from __future__ import annotations

import argparse
import os
import platform
import re
import subprocess
import sys
import time
from pathlib import Path

from results import Results

BENCH = Path(__file__).resolve().parent
BUILD = Path.cwd()


def say(message: str) -> None:
    print(f"bench: {message}", file=sys.stderr, flush=True)


def own_python(folders: list[Path], results: Results) -> str:
    """An interpreter with what the benchmarks require, as far as that can be installed."""
    lists = [path for folder in folders if (path := folder / "requirements.txt").exists()]
    home = BUILD / "bench" / "venv"
    if not lists:
        return sys.executable
    create = [sys.executable, "-m", "venv", str(home)]
    if not (home / "bin" / "pip").exists() and subprocess.run(create, check=False).returncode:
        results.skips.append("Python peers: no virtual environment (Debian: python3-venv)")
        return sys.executable
    for path in lists:
        say(f"installing the packages of {path.parent.name}")
        install = [str(home / "bin" / "pip"), "install", "--quiet", "--requirement", str(path)]
        if subprocess.run(install, check=False, stdout=sys.stderr).returncode:
            results.skips.append(f"{path.parent.name}: pip could not install its packages")
    return str(home / "bin" / "python")


def environment(python: str) -> dict[str, str]:
    binding = [BUILD / "python", BENCH.parent / "python", os.environ.get("PYTHONPATH")]
    return {
        "CC": "cc",
        "CXX": "c++",
        **os.environ,
        "STITCH_BUILD_DIR": str(BUILD),
        "STITCH_SOURCE_DIR": str(BENCH.parent),
        "STITCH_PLUGIN_PATH": str(BUILD / "plugins" / "bundled"),
        "STITCH_PYTHON": python,
        "PYTHONPATH": os.pathsep.join(str(path) for path in binding if path),
    }


def run(folder: Path, env: dict[str, str], results: Results) -> bool:
    say(f"running {folder.name}")
    start = time.monotonic()
    done = subprocess.run([folder / "run"], env=env, stdout=subprocess.PIPE, text=True, check=False)
    say(f"{folder.name} took {time.monotonic() - start:.0f} s")
    try:
        if done.returncode:
            raise ValueError(f"exit status {done.returncode}")
        Results().read(done.stdout)  # all of its rows, or none
    except ValueError as error:
        results.skips.append(f"{folder.name} **failed**: {error}")
        return False
    results.read(done.stdout)
    return True


def machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    cpus = len(os.sched_getaffinity(0))
    return f"{model[1] if model else platform.machine()}, {cpus} CPUs, Linux {platform.release()}"


def main() -> int:
    known = {path.parent.name: path.parent for path in sorted(BENCH.glob("*/run"))}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: {' '.join(known)}")
    parser.add_argument("--python", help="an interpreter that has the peers already")
    options = parser.parse_args()
    for name in set(options.names) - set(known):
        parser.error(f"there is no benchmark {name!r}; there are {', '.join(known)}")
    folders = [known[name] for name in options.names or known]

    results = Results()
    env = environment(os.path.expanduser(options.python or own_python(folders, results)))
    succeeded = [run(folder, env, results) for folder in folders]
    report = f"Measured on {machine()}.\n\n{results.markdown()}"
    (BUILD / "bench").mkdir(exist_ok=True)
    (BUILD / "bench" / "results.md").write_text(report)
    (BUILD / "bench" / "results.svg").write_text(results.svg())
    print(report)
    say("wrote bench/results.md and bench/results.svg")
    return 0 if all(succeeded) else 1


if __name__ == "__main__":
    sys.exit(main())
