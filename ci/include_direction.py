"""Fails when a folder of the launcher, or of virtual devices, includes one that is not below it.

Usage: include_direction.py HARNESS_FOLDER
"""

import re
import sys
from pathlib import Path

# The lowest first. A folder may include those before it.
LAYERS = ["model", "process", "config", "discover", "schedule", "execute", "report", "merge",
          "slurm", "run", "cli"]
# For each folder of virtual devices, the others that it may include.
BELOW_THE_MODEL = {"base", "findings", "ptx"}
VIRTUAL: dict[str, set[str]] = {
    "base": set(),
    "findings": {"base"},
    "ptx": {"base"},
    "model": BELOW_THE_MODEL,
    "check": BELOW_THE_MODEL | {"model"},
    "backend": BELOW_THE_MODEL | {"model"},
    "front": BELOW_THE_MODEL | {"model", "check", "backend"},
    "interpose": BELOW_THE_MODEL | {"model", "check", "backend", "front"},
}
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def folder_in_launcher(path: str) -> str | None:
    parts = path.split("/")
    return parts[1] if parts[0] == "launcher" else None


def objection_in_virtual(file: str, header: str) -> str | None:
    source = file.split("/")[1]
    if source not in VIRTUAL:
        return f"virtual/{source} is not one of the layers"
    target = header.split("/")[1] if header.startswith("virtual/") else source
    if target != source and target not in VIRTUAL[source]:
        return f"{source}/ may not include {target}/"
    if source == target == "backend" and header.startswith("virtual/"):
        return None if file.split("/")[2] == header.split("/")[2] else "back ends share nothing"
    return None


def objection(file: str, header: str) -> str | None:
    """Why `file` may not include `header`. Both are relative to the harness folder."""
    source, target = folder_in_launcher(file), folder_in_launcher(header)
    if ".." in header.split("/"):
        return "name headers from the harness folder"
    if header.startswith("boost/") and source != "process":
        return "Boost belongs in launcher/process"
    if file.startswith("virtual/") and target is None:
        return objection_in_virtual(file, header)
    if source is None:
        return None if target is None else "only the launcher may include the launcher"
    if header.startswith(("virtual/", "cuda/")):
        return "the launcher shares only core/ with the other parts"
    for folder in (source, target or source):
        if folder not in LAYERS:
            return f"launcher/{folder} is not one of the layers"
    if target and LAYERS.index(target) > LAYERS.index(source):
        return f"{target}/ is above {source}/"
    return None


def main(harness: str) -> int:
    wrong = 0
    for path in sorted(Path(harness).rglob("*")):
        if path.suffix not in (".h", ".cpp", ".cu"):
            continue
        file = path.relative_to(harness).as_posix()
        for header in INCLUDE.findall(path.read_text()):
            if why := objection(file, header):
                print(f"{file} includes {header}: {why}")
                wrong += 1
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
