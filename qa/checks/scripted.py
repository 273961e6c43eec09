"""Writes scripts for the subject `scripted_tests`, and reads what it logs."""

import time
from collections import namedtuple
from pathlib import Path
from urllib.parse import quote

from support import SUBJECTS

BINARY = SUBJECTS / "scripted_tests"
Entry = namedtuple("Entry", "label test time pid devices seed")
Span = namedtuple("Span", "test start end pid devices")


def script(rig, *lines):
    """Each line is a target, or a tuple of a target and its actions. Returns the binary."""
    rows = [(line,) if isinstance(line, str) else line for line in lines]
    path = rig.folder / "script"
    path.write_text("".join("\t".join(quote(field) for field in row) + "\n" for row in rows))
    rig.env.update(SCRIPT=str(path), LOG=str(rig.folder / "log"))
    return BINARY


def timed(name, seconds):
    return (name, "log start", f"sleep {seconds}", "log end")


def log(rig):
    path = rig.folder / "log"
    rows = [line.split("\t") for line in path.read_text().splitlines()] if path.exists() else []
    return [Entry(label, test, float(at), int(pid), devices, seed)
            for label, test, at, pid, devices, seed in rows]


def spans(rig):
    """When each `timed` test ran, and where."""
    entries = log(rig)
    ends = {(e.test, e.pid): e.time for e in entries if e.label == "end"}
    return [Span(e.test, e.time, ends[e.test, e.pid], e.pid, set(e.devices.split(",")))
            for e in entries if e.label == "start"]


def most_at_once(all_spans):
    return max(sum(other.start <= span.start < other.end for other in all_spans)
               for span in all_spans)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0] != "Z"
    except OSError:
        return False


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def rules(rig, **by_pattern):
    (rig.folder / "gpurig.toml").write_text("".join(
        f'[[rule]]\nmatch = "*{pattern}*"\n{body}\n' for pattern, body in by_pattern.items()))
