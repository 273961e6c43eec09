"""Proves gpurig on real hardware; test_body.sh says how to run it."""

from __future__ import annotations

import argparse
import collections
import datetime
import functools
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable

import cases
from machine import Json, Machine, StepFailed

NO_GPU = 3
BENCHMARKS = Path(__file__).resolve().parents[1] / "benchmarks/gpu.py"
# Split devices track no races, so whether these fail there is luck.
RACES = ("MissingCrossDeviceWait", "FreedWhileAnotherDeviceReads")


def describe(test: Json) -> str:
    return f"{test['binary']} {test['name']}: {test['status']}: {test['message']}"


def run_problems(report: Json) -> list[str]:
    problems = [error["message"] for error in report["errors"]]
    if report["exit_code"] not in (0, 1):
        problems.append(f"gpurig exited with {report['exit_code']}")
    return problems


def is_sound(test: Json) -> bool:
    """A test may need more than the machine has, or NCCL ranks that one process cannot split."""
    if test["status"] == "not_run":
        return test["message"].startswith("needs ") or "nccl" in Path(test["binary"]).name
    return test["status"] in ("passed", "skipped", "disabled")


def run_suites(machine: Machine, kind: str) -> Json:
    report = machine.run_tests(kind, [machine.build / "suites"])
    tests = report["tests"]
    problems = run_problems(report) + [describe(test) for test in tests if not is_sound(test)]
    passed = [test for test in tests
              if test["status"] == "passed" and test["device_kind"] == machine.kind(kind)]
    if not passed:
        problems.append(f"no test passed on {machine.kind(kind)} devices")
    has_nccl_ranks = kind == "split" or len(machine.gpus) > 1
    if has_nccl_ranks and not any("nccl" in Path(test["binary"]).name for test in passed):
        problems.append("no NCCL test passed; build with NCCL, and have libnccl.so.2 on "
                        "LD_LIBRARY_PATH")
    return {"problems": problems,
            "counts": dict(collections.Counter(test["status"] for test in tests)),
            "not_passed": [describe(test) for test in tests if test["status"] != "passed"]}


def run_planted_bugs(machine: Machine) -> Json:
    report = machine.run_tests("split", [machine.build / "subjects/virtual_device_bugs"])
    problems = run_problems(report)
    for test in report["tests"]:
        name = test["name"]
        allowed = {"failed"} if name.endswith("/Bug") else {"passed"}
        if name.endswith("/Bug") and any(race in name for race in RACES):
            allowed.add("passed")
        if test["status"] not in allowed:
            problems.append(describe(test))
    return {"problems": problems,
            "statuses": {test["name"]: test["status"] for test in report["tests"]}}


def compare(machine: Machine, program: cases.Program, answers: Json) -> Json:
    """Adds the GPU's answers to `answers`."""
    obstacle = program.obstacle(machine.gpus)
    if obstacle:
        return {"status": "not_run", "reason": obstacle, "problems": []}
    real = cases.ask(machine, program, "real", machine.gpus)
    answers[program.name] = {case: one["answer"] for case, one in real.items()}
    emulated = cases.ask(machine, program, "emulated", machine.gpus)
    problems = cases.differences(answers[program.name], emulated)
    return {"problems": problems, "cases": len(real), "messages": {
        case: {"gpu": one["message"], "emulated": emulated.get(case, {}).get("message")}
        for case, one in real.items() if any(text.startswith(f"{case}: ") for text in problems)}}


def measure(machine: Machine) -> Json:
    """A missed target is recorded, and is no failure."""
    stand_in = ["--stand-in"] if machine.stand_in else []
    run = machine.start([sys.executable, "-B", BENCHMARKS, machine.build, *stand_in])
    return {"problems": [run.stdout + run.stderr] if run.returncode != 0 else [],
            "rows": run.stdout.splitlines()}


def take_step(name: str, step: Callable[[], Json]) -> Json:
    start = time.monotonic()
    try:
        outcome = step()
    except (StepFailed, OSError) as error:
        outcome = {"problems": [str(error)]}
    result: Json = {"name": name, "status": "failed" if outcome["problems"] else "passed",
                    "seconds": round(time.monotonic() - start, 1), **outcome}
    print(f"{result['status']:<8}{result['seconds']:>6} s  {name}", flush=True)
    for line in [*result["problems"], *result.get("rows", []), result.get("reason")]:
        if line:
            print("    " + line.rstrip().replace("\n", "\n      "), flush=True)
    return result


def prove(machine: Machine, path: Path) -> int:
    results: Json = {"format": 1, "stand_in": machine.stand_in, "complete": False,
                     "date": datetime.date.today().isoformat(), "machine": machine.describe(),
                     "steps": [], "answers": {}}
    steps: dict[str, Callable[[], Json]] = {
        "suites on real devices": lambda: run_suites(machine, "real"),
        "suites on split devices": lambda: run_suites(machine, "split"),
        "planted bugs on split devices": lambda: run_planted_bugs(machine)}
    for program in cases.read_programs():
        steps[f"{program.name} on the GPU and on emulated devices"] = functools.partial(
            compare, machine, program, results["answers"])
    steps["benchmarks"] = lambda: measure(machine)

    path.parent.mkdir(parents=True, exist_ok=True)
    for name, step in steps.items():
        results["steps"].append(take_step(name, step))
        # After every step, since a GPU can take the whole machine down.
        results["complete"] = len(results["steps"]) == len(steps)
        path.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")

    counts = collections.Counter(step["status"] for step in results["steps"])
    where = ("emulated devices in the GPU's place, which proves nothing about hardware"
             if machine.stand_in else ", ".join(gpu["name"] for gpu in machine.gpus))
    print(f"{'FAILED' if counts['failed'] else 'PASSED'}: {counts['passed']} steps passed, "
          f"{counts['failed']} failed, {counts['not_run']} not run, on {where}\nResults: {path}")
    return 1 if counts["failed"] else 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="test.sh", allow_abbrev=False)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--results", type=Path, metavar="FILE", help="where the results go")
    parser.add_argument("--stand-in", action="store_true",
                        help="put emulated devices in the GPU's place, to test this script")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        machine = Machine(options.build.resolve(), Path(scratch), options.stand_in)
        reason = machine.probe()
        if not machine.gpus:
            print(f"This test needs a GPU, and found none: {reason}", file=sys.stderr)
            return NO_GPU
        try:
            return prove(machine, options.results)
        except (OSError, ValueError) as error:
            parser.exit(2, f"test.sh: {error}\n")


if __name__ == "__main__":
    sys.exit(main())
