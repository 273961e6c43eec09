"""Starts programs on this machine's devices, all within one time limit."""

from __future__ import annotations

import json
import os
import platform
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Sequence

SECONDS_IN_ALL = 450
SECONDS_FOR_A_TEST = 60
SECONDS_TO_STOP = 10

Json = Any


class StepFailed(Exception):
    """A step cannot go on. The next one still runs."""


class Machine:
    """With `stand_in`, two emulated devices take the place of real and of split ones."""

    def __init__(self, build: Path, scratch: Path, stand_in: bool) -> None:
        self.build = build
        self.launcher = build / "bin/gpurig"
        self.scratch = scratch
        self.stand_in = stand_in
        self.deadline = time.monotonic() + SECONDS_IN_ALL
        # The user's settings for gpurig and GoogleTest would change what runs.
        self.env = {name: value for name, value in os.environ.items()
                    if name == "GPURIG_LOCK_DIR" or not name.startswith(("GPURIG_", "GTEST_"))}
        self.env["GPURIG_STATE_DIR"] = str(scratch / "state")
        self.gpus: list[Json] = []

    def probe(self) -> str:
        """Finds the GPUs, or says why there are none."""
        if self.stand_in:
            self.gpus = [{"name": "emulated stand-in", "compute_capability": "9.0", "peers": [peer]}
                         for peer in (1, 0)]
            return ""
        answer = json.loads(self.start([self.launcher, "devices", "--format=json"]).stdout)
        self.gpus = answer["devices"]
        return answer["reason"]

    def start(self, command: Sequence[str | Path], seconds: float = SECONDS_IN_ALL,
              env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
        seconds = min(seconds, self.deadline - time.monotonic())
        if seconds <= 0:
            raise StepFailed(f"the {SECONDS_IN_ALL} s for all the steps were up")
        with subprocess.Popen(command, cwd=self.scratch, env={**self.env, **(env or {})},
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.PIPE, errors="replace") as process:
            try:
                output, errors = process.communicate(timeout=seconds)
            except subprocess.TimeoutExpired:
                process.terminate()  # The launcher then ends its workers, and writes its report.
                try:
                    output, errors = process.communicate(timeout=SECONDS_TO_STOP)
                except subprocess.TimeoutExpired:
                    process.kill()
                    output, errors = "", ""
                output += f"[stopped after {seconds:.0f} s]"
        return subprocess.CompletedProcess(command, process.returncode, output, errors)

    def kind(self, wanted: str) -> str:
        """The kind of device that serves for "real", "split" or "emulated"."""
        return "emulated" if self.stand_in else wanted

    def run_tests(self, kind: str, arguments: Sequence[str | Path],
                  env: dict[str, str] | None = None) -> Json:
        """The JSON report of `gpurig run` on that kind of device, with its exit code."""
        path = self.scratch / "report.json"
        path.unlink(missing_ok=True)
        mode = "off" if self.kind(kind) == "real" else self.kind(kind)
        run = self.start([self.launcher, "run", "--config=", f"--json={path}", *arguments,
                          f"--timeout={SECONDS_FOR_A_TEST}", f"--virtual={mode}"], env=env)
        if not path.exists():
            raise StepFailed(f"gpurig exited with {run.returncode} and no report: {run.stderr}")
        return {**json.loads(path.read_text(encoding="utf-8")), "exit_code": run.returncode}

    def mask(self, count: int) -> dict[str, str]:
        """The environment that shows the first `count` GPUs."""
        if self.stand_in:
            return {}
        return {"CUDA_VISIBLE_DEVICES": ",".join(gpu["uuid"] for gpu in self.gpus[:count])}

    def describe(self) -> Json:
        """Without UUIDs and host names, so that the file can be published."""
        kernel_module = Path("/proc/driver/nvidia/version")
        driver = re.search(r"\d+\.\d+(\.\d+)?",
                           kernel_module.read_text() if kernel_module.exists() else "")
        suites = self.build / "suites"
        return {
            "gpus": [{key: value for key, value in gpu.items() if key != "uuid"}
                     for gpu in self.gpus],
            "cores": len(os.sched_getaffinity(0)),
            "system": platform.platform(),
            "gpurig": self.start([self.launcher, "--version"]).stdout.split()[-1],
            "driver": driver and driver[0],
            "cuda_runtime": self.version(suites / "single_gpu_test", "cudaRuntimeGetVersion"),
            "nccl": self.version(suites / "nccl_test", "ncclGetVersion")}

    def version(self, program: Path, function: str) -> int | None:
        """As the library that `program` loads for `function` gives it."""
        library = "libnccl" if function.startswith("nccl") else "libcudart"
        path = re.search(rf"{library}\S* => (/.*) \(", self.start(["ldd", program]).stdout)
        if not path:
            return None
        ask = ("import ctypes, sys; version = ctypes.c_int(); "
               "ctypes.CDLL(sys.argv[1])[sys.argv[2]](ctypes.byref(version)); print(version.value)")
        answer = self.start([sys.executable, "-c", ask, path[1], function], SECONDS_FOR_A_TEST)
        return (int(answer.stdout) or None) if answer.returncode == 0 else None
