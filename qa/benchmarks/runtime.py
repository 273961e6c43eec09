#!/usr/bin/env python3
"""What emulated devices add to a program's start, and how race tracking grows with its length.

Usage: qa/benchmarks/runtime.py [BUILD_DIR]
"""

import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

START_UP_TARGET_MS = 50
SHORT, LONG = 10_000, 100_000
SCENARIOS = {
    "disjoint": "kernels in 4 streams, one element each",
    "readers": "copies in 4 streams from one source",
    "ping-pong": "kernels in 2 streams, chained by events",
    "new-streams": "the same, each in a new stream",
    "snapshots": "1-byte sets between copies of 64 KiB",
}


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    mebibytes: float


def run_once(command: list[str], env: dict[str, str], expected: str) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          text=True) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status != 0 or output != expected:
        sys.exit(f"{' '.join(command)} did not run cleanly:\n{output}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def measure(command: list[str], env: dict[str, str], expected: str, runs: int) -> Cost:
    costs = [run_once(command, env, expected) for _ in range(runs)]
    return Cost(statistics.median(cost.seconds for cost in costs),
                statistics.median(cost.cpu_seconds for cost in costs),
                statistics.median(cost.mebibytes for cost in costs))


def report_start_up(program: str, launcher: str, emulated: dict[str, str]) -> None:
    bare = measure([program], dict(os.environ), "", 21).seconds
    sums = "cudaSuccess: 40 41\n"
    print(f"Start-up, over {bare * 1000:.1f} ms for the bare program "
          f"(target: under {START_UP_TARGET_MS} ms)")
    for title, command, env, expected in (
            ("loading the library", [program], emulated, ""),
            ("and a kernel on each of 2 devices", [program, "sum"], emulated, sums),
            ("and gpurig exec", [launcher, "exec", "--virtual=emulated", "--", program, "sum"],
             dict(os.environ), sums)):
        added = measure(command, env, expected, 21).seconds - bare
        print(f"  {title:<42}{added * 1000:+6.1f} ms")


def report_growth(program: str, emulated: dict[str, str]) -> None:
    print(f"\nFrom {SHORT:,} to {LONG:,} operations (linear: {LONG // SHORT}x or less)")
    for scenario, title in SCENARIOS.items():
        short, long = (measure([program, scenario, str(count)], emulated, f"{count}\n", 3)
                       for count in (SHORT, LONG))
        print(f"  {title:<42}time {long.seconds / short.seconds:4.1f}x ({long.seconds:.2f} s), "
              f"CPU {long.cpu_seconds / short.cpu_seconds:4.1f}x ({long.cpu_seconds:.2f} s), "
              f"memory {long.mebibytes / short.mebibytes:4.1f}x ({long.mebibytes:.0f} MiB)")


def report_memory(program: str, emulated: dict[str, str]) -> None:
    print("\nMemory")
    for title, arguments, expected, target in (
            ("a kernel writes every other byte of 32 MiB", ["strided"], "1\n", 100),
            ("500,000 allocations of 256 bytes", ["allocations", "500000"], "500000\n", 400)):
        cost = run_once([program, *arguments], emulated, expected)
        print(f"  {title:<44}{cost.mebibytes:4.0f} MiB (target: under {target})")
    for scenario in ("waits", "threaded-waits"):
        short, long = (run_once([program, scenario, str(count)], emulated, f"{count}\n").mebibytes
                       for count in (SHORT, LONG))
        print(f"  {scenario:<44}{short:4.0f} MiB after {SHORT:,}, {long:.0f} MiB after {LONG:,}")


def main() -> None:
    default = os.environ.get("GPURIG_BUILD_DIR", Path(__file__).resolve().parents[2] / "build")
    build = Path(sys.argv[1] if len(sys.argv) > 1 else default).resolve()
    program = build / "subjects" / "virtual_program"
    if not program.exists():
        sys.exit(f"{program} is missing; build with CUDA and the tests")
    emulated = {**os.environ, "GPURIG_VIRTUAL_KIND": "emulated",
                "LD_PRELOAD": str(build / "lib" / "libgpurig_virtual.so")}
    report_start_up(str(program), str(build / "bin" / "gpurig"), emulated)
    report_growth(str(program), emulated)
    report_memory(str(program), emulated)


if __name__ == "__main__":
    main()
