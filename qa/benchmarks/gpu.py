#!/usr/bin/env python3
"""The benchmark rows that need a GPU. qa/TL1_hardware/test.sh builds their programs, and runs this.

Usage: gpu.py BUILD_DIR [--stand-in]

--stand-in runs a few of the tests on emulated devices. That only tests this script.
"""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BUILD = Path(sys.argv[1]).resolve()
STAND_IN = "--stand-in" in sys.argv
LAUNCHER = str(BUILD / "bin/gpurig")
EMULATE = [LAUNCHER, "exec", "--virtual=emulated", "--"] if STAND_IN else []


def output(command: list[str]) -> str:
    with tempfile.TemporaryDirectory() as state:  # Each run is a first one.
        run = subprocess.run(command, env={**os.environ, "GPURIG_STATE_DIR": state}, check=False,
                             capture_output=True, errors="replace")
    if run.returncode != 0:
        sys.exit(f"{command} exited with {run.returncode}:\n{run.stdout[-2000:]}{run.stderr}")
    return run.stdout


def seconds(command: list[str]) -> float:
    start = time.perf_counter()
    output(command)
    return time.perf_counter() - start


def show(what: str, figure: str, target: str) -> None:
    print(f"{what:<58}{'not measured: stand-in' if STAND_IN else figure:<26}{target}", flush=True)


def short_tests() -> None:
    binary = [str(BUILD / "subjects/short_gpu_tests")]
    if STAND_IN:
        binary.append("--gtest_filter=*/?")
    ours = [LAUNCHER, "run", "--config=", f"--virtual={'emulated' if STAND_IN else 'off'}"]
    commands = [[*EMULATE, *binary], [*ours, *binary], [*ours, "--jobs-per-gpu=4", *binary]]
    rounds = [[seconds(command) for command in commands] for _ in range(3)]
    bare, alone, shared = (statistics.median(one[i] for one in rounds) for i in range(3))
    show("2,000 short GPU tests on one GPU: against bare",
         f"{alone / bare:.2f}x ({bare:.1f} s bare)", "at most 1.15x")
    show("  with --jobs-per-gpu 4", f"{shared / bare:.2f}x", "at most 0.7x")


def launches() -> None:
    program = str(BUILD / "subjects/split_launch_loop_gpu")
    split = EMULATE or [LAUNCHER, "exec", "--virtual=split", "--"]
    bare, checked = (min(int(output([*prefix, program])) for _ in range(3)) / 1000
                     for prefix in (EMULATE, split))
    show("What split devices add to a launch with 11 pointers",
         f"{checked - bare:.2f} us ({bare:.2f} us bare)", "under 5 us")


def main() -> None:
    if not STAND_IN:
        gpus = json.loads(output([LAUNCHER, "devices", "--format=json"]))["devices"]
        if not gpus:
            sys.exit("not measured: this machine has no GPU")
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus[0]["uuid"]
    short_tests()
    launches()


if __name__ == "__main__":
    main()
