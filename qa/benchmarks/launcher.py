#!/usr/bin/env python3
"""What the launcher costs, beside the bare binary, CTest and gtest-parallel.

Usage: qa/benchmarks/launcher.py [BUILD_DIR]    (after scripts/test.sh)
"""

import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple, Optional, Sequence, Union

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(sys.argv[1] if len(sys.argv) > 1 else ROOT / "build").resolve()
LAUNCHER = BUILD / "bin/gpurig"
SUBJECT = BUILD / "subjects/scripted_tests"
CORES = len(os.sched_getaffinity(0))
SAMPLE = 100  # Runners that start a process for each test are timed on this many.
PREFIX = "S." + "n" * 93

Command = Sequence[Union[str, Path]]


class Cost(NamedTuple):
    seconds: float
    mebibytes: float  # Of the largest process.


def run(command: Command, expected_code: int, env: Optional[dict[str, str]] = None) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                          env={**os.environ, **(env or {})}) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != expected_code:
        sys.exit(f"{command} exited with {process.returncode}, not {expected_code}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024)


def median_of(times: int, commands: Sequence[Command], code: int) -> list[Cost]:
    """The commands take turns, so that a busy moment hits them alike."""
    costs: list[list[Cost]] = [[] for _ in commands]
    for _ in range(times):
        for command, results in zip(commands, costs):
            forget_timings()
            results.append(run(command, code))
    return [Cost(statistics.median(c.seconds for c in results), max(c.mebibytes for c in results))
            for results in costs]


def forget_timings() -> None:
    shutil.rmtree("state", ignore_errors=True)


def script(*lines: str) -> None:
    Path("script").write_text("".join(line + "\n" for line in lines))


def show(what: str, figure: str, target: str = "") -> None:
    print(f"{what:<58}{figure:<34}{target}", flush=True)


def per_process_runners(our_rate: float) -> None:
    names = [f"{PREFIX}{i}" for i in range(SAMPLE)]
    Path("CTestTestfile.cmake").write_text("".join(
        f'add_test(t{i} "{SUBJECT}" --gtest_filter={name})\n' for i, name in enumerate(names)))
    peers: dict[str, Command] = {"ctest": ["ctest", f"-j{CORES}"], "gtest-parallel": [
        "gtest-parallel", SUBJECT, f"--workers={CORES}", "--gtest_filter=" + ":".join(names)]}
    for name, command in peers.items():
        if not shutil.which(name):
            show(f"  rate against {name}", "not on PATH")
            continue
        rate = SAMPLE / run(command, 0, {"XDG_CACHE_HOME": os.getcwd()}).seconds
        show(f"  rate against {name}", f"{our_rate / rate:.0f}x ({rate:.0f} tests/s)",
             "at least 100x" if name == "ctest" else "")


def many_tests() -> None:
    ours: Command = [LAUNCHER, "run", "--json=ours.json", SUBJECT]
    script("S.First", "S.Fails\tfail", f"@many {PREFIX} 19998")
    remembering: Command = ["env", "GPURIG_STATE_DIR=kept", *ours]
    run(remembering, 1)
    bare, small, warm, serial = median_of(
        7, [[SUBJECT, "--gtest_output=json:bare.json"], ours, remembering, [*ours, "--jobs=1"]], 1)
    show("20,000 empty tests, one failing early: against bare",
         f"{small.seconds / bare.seconds:.2f}x ({small.seconds:.2f} s, {bare.seconds:.2f} s)",
         "at most 2x")
    show("  with timings known", f"{warm.seconds / bare.seconds:.2f}x", "at most 2x")
    show("  with --jobs=1", f"{serial.seconds / bare.seconds:.2f}x")
    per_process_runners(20_000 / small.seconds)
    script("S.First", "S.Fails\tfail", f"@many {PREFIX} 199998")
    [large] = median_of(3, [ours], 1)
    show("200,000 empty tests: against 20,000", f"{large.seconds / small.seconds:.1f}x",
         "at most 12x")
    show("  largest process", f"{large.mebibytes:.0f} MiB", "under 500 MiB")


def flood() -> None:
    script("S.Floods\tflood 200\tfail")
    cost = run([LAUNCHER, "run", "--json=ours.json", "--junit=ours.xml", SUBJECT], 1)
    show("200 MB of output from one test: largest process", f"{cost.mebibytes:.0f} MiB",
         "under 50 MiB")


def with_fake_gpus(count: int) -> dict[str, str]:
    return {"LD_LIBRARY_PATH": str(BUILD / "subjects/fake_driver"), "FAKE_GPUS": str(count)}


def first_and_later_run(gpus: int) -> list[float]:
    forget_timings()
    return [run([LAUNCHER, "run", SUBJECT], 0, with_fake_gpus(gpus)).seconds for _ in range(2)]


def slow_start() -> None:
    for what, count, hook, action in [("a lazy start", 20, "", "\tstart_lazily 1"),
                                      ("SetUpTestSuite", 20, "\tsleep 1", ""),
                                      ("a lazy start", 2000, "", "\tstart_lazily 1")]:
        print(f"{count:,} empty tests, 1 s in {what}: against bare, first and later run")
        for gpus in (0, 1, 2, 8):
            script(f"@set_up S{hook}", f"@many S.{'SingleGpu' if gpus else 'Cpu'} {count}{action}")
            bare = run([SUBJECT], 0).seconds
            show(f"  on {gpus} fake GPUs" if gpus else "  on CPUs",
                 ", ".join(f"{ours / bare:.2f}x" for ours in first_and_later_run(gpus)),
                 "at most 1.3x")


def uneven_suite() -> None:
    print("Uneven tests, a lazy start of 0.3 s: against ideal, first and later run")
    for gpus, count in ((2, 30), (8, 120)):
        dice = random.Random(1)
        seconds = [round(dice.expovariate(2.5) + 0.02, 3) for _ in range(count)]
        script(*(f"S.SingleGpu{i}\tstart_lazily 0.3\tsleep {s}" for i, s in enumerate(seconds)))
        ideal = 0.3 + max(sum(seconds) / gpus, *seconds)
        show(f"  {count} on {gpus} fake GPUs",
             ", ".join(f"{ours / ideal:.2f}x" for ours in first_and_later_run(gpus)),
             "at most 1.15x")


def many_failures() -> None:
    script(*(f"S.T{i}" + ["\tfail", "", "\tfail", "\tskip why"][i % 4] for i in range(2000)))
    bare, ours = median_of(
        5, [[SUBJECT, "--gtest_output=json:bare.json"], [LAUNCHER, "run", SUBJECT]], 1)
    show("1,000 failures in 2,000 tests: against bare",
         f"{ours.seconds / bare.seconds:.1f}x ({ours.seconds:.2f} s)")


def fake_gpus() -> None:
    dice = random.Random(1)
    tests = [(f"S.{tier}{i}", width, round(min(dice.expovariate(2.5), 2) + 0.02, 3))
             for tier, width, count in [("SingleGpu", 1, 64), ("MultiDevice", 2, 16),
                                        ("CpuOnly", 0, 8)] for i in range(count)]
    dice.shuffle(tests)
    script(*(f"{name}\tsleep {seconds}" for name, _, seconds in tests))
    # No schedule can beat the GPU time spread evenly, nor the longest test.
    ideal = max(sum(width * seconds for _, width, seconds in tests) / 8,
                max(seconds for _, _, seconds in tests))
    Path("pairs.toml").write_text('[[rule]]\nmatch = "*MultiDevice*"\ndevices = 2\n')
    command: Command = [LAUNCHER, "run", "--no-skips", "--config=pairs.toml", SUBJECT]
    forget_timings()
    for when in ("first run", "timings known"):
        seconds = run(command, 0, with_fake_gpus(8)).seconds
        show(f"8 fake GPUs, mixed tiers, {when}: against ideal",
             f"{seconds / ideal:.2f}x ({ideal:.2f} s ideal)", "at most 1.15x")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(SCRIPT=f"{folder}/script", GPURIG_STATE_DIR=f"{folder}/state")
        print(f"{CORES} cores")
        many_tests()
        flood()
        many_failures()
        slow_start()
        uneven_suite()
        fake_gpus()


if __name__ == "__main__":
    main()
