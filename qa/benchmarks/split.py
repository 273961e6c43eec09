#!/usr/bin/env python3
"""What the rules and the argument scan add to a kernel launch on split devices.

usage: split.py [BUILD_DIR]

The kernel takes 11 pointers, and 1,000 allocations are live. The launch goes to a stand-in runtime
that does no work, which measures gpurig's own code. gpu.py measures it over the real one.
"""

import os
import subprocess
import sys
from pathlib import Path

TARGET_MICROSECONDS = 5


def microseconds(program: Path, env: dict[str, str]) -> float:
    runs = [subprocess.run([program], env={**os.environ, **env}, check=True, capture_output=True)
            for _ in range(3)]
    return min(int(run.stdout) for run in runs) / 1000


def main() -> None:
    default = os.environ.get("GPURIG_BUILD_DIR", Path(__file__).resolve().parents[2] / "build")
    build = Path(sys.argv[1] if len(sys.argv) > 1 else default).resolve()
    program = build / "subjects" / "split_launch_loop"
    bare = microseconds(program, {})
    checked = microseconds(program, {"LD_PRELOAD": str(build / "lib" / "libgpurig_virtual.so"),
                                     "GPURIG_VIRTUAL_KIND": "split", "GPURIG_VIRTUAL_COUNT": "2"})
    print(f"stand-in runtime {bare:.2f} us, split {checked:.2f} us: "
          f"adds {checked - bare:.2f} us a launch (target: under {TARGET_MICROSECONDS})")


if __name__ == "__main__":
    main()
