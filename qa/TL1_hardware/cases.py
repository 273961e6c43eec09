"""Asks GPUs and emulated devices the same questions. cases.txt lists the programs that ask."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from machine import SECONDS_FOR_A_TEST, Json, Machine, StepFailed

NOT_FOUND = "[no such case]"


class Program(NamedTuple):
    name: str
    gpus: int
    capability: float
    kind: str
    selection: list[str]

    def obstacle(self, gpus: list[Json]) -> str:
        """Why it cannot run on these GPUs, if it cannot."""
        if len(gpus) < self.gpus:
            return f"needs {self.gpus} GPUs"
        if any(float(gpu["compute_capability"]) < self.capability for gpu in gpus[:self.gpus]):
            return f"needs compute capability {self.capability}"
        return ""


def read_programs() -> list[Program]:
    programs = []
    for line in Path(__file__).with_name("cases.txt").read_text(encoding="utf-8").splitlines():
        words = line.partition("#")[0].split()
        if not words:
            continue
        if len(words) < 4 or words[3] not in ("answers", "googletest"):
            raise ValueError(f"cases.txt: '{line}' is not PROGRAM GPUS CAPABILITY KIND")
        programs.append(Program(words[0], int(words[1]), float(words[2]), words[3], words[4:]))
    return programs


def emulation_of(gpus: list[Json], count: int) -> list[str]:
    """The options for emulated devices like the first `count` of these GPUs."""
    are_peers = count == 1 or 1 in gpus[0]["peers"]
    return [f"--virtual-devices={count}", f"--topology={'all' if are_peers else 'none'}"]


def ask(machine: Machine, program: Program, kind: str, gpus: list[Json]) -> dict[str, Json]:
    """Each case's answer on "real" devices, or on "emulated" ones that resemble `gpus`."""
    path = machine.build / "subjects" / program.name
    emulated = machine.kind(kind) == "emulated"
    options = emulation_of(gpus, program.gpus) if emulated else []
    mask = {} if emulated else machine.mask(program.gpus)
    if program.kind == "googletest":
        filters = [f"--filter={pattern}" for pattern in program.selection]
        report = machine.run_tests(kind, [*options, *filters, path], mask)
        if report["errors"] or not report["tests"]:
            raise StepFailed("; ".join(error["message"] for error in report["errors"]) or "no test")
        return {test["name"]: {"answer": test["status"], "message": test["message"]}
                for test in report["tests"]}

    prefix = [str(machine.launcher), "exec", "--virtual=emulated", *options, "--"]
    command = [*(prefix if emulated else []), str(path)]
    cases = program.selection
    if not cases:
        listing = machine.start(command, SECONDS_FOR_A_TEST, mask)
        cases = listing.stdout.split()
        if listing.returncode != 0 or not cases:
            raise StepFailed(f"it listed no cases: {listing.stderr}")
    runs = {case: machine.start([*command, case], SECONDS_FOR_A_TEST, mask) for case in cases}
    return {case: {"answer": run.stdout.strip(), "message": run.stderr}
            for case, run in runs.items()}


def differences(expected: dict[str, str], emulated: dict[str, Json]) -> list[str]:
    """Where emulated devices do not give the GPU's answer, or where neither has a good one."""
    found = []
    for case, answer in expected.items():
        ours = emulated.get(case, {"answer": NOT_FOUND})["answer"]
        if ours != answer:
            found.append(f"{case}: the GPU gives '{answer}', and emulated devices give '{ours}'")
        elif answer in ("", "failed", "crashed", "timeout", "not_run"):
            found.append(f"{case}: both give '{answer}'")
    return found
