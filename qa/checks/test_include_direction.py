"""The check of includes refuses what it should."""

import subprocess
import sys

import pytest

from support import SOURCE


@pytest.mark.parametrize("file, header, allowed", [
    ("launcher/run/a.cpp", "launcher/model/events.h", True),
    ("launcher/process/a.cpp", "boost/process/v2.hpp", True),
    ("launcher/model/a.h", "launcher/process/process.h", False),
    ("launcher/run/a.cpp", "launcher/cli/commands.h", False),
    ("launcher/run/a.cpp", "../cli/commands.h", False),
    ("launcher/execute/a.cpp", "boost/asio.hpp", False),
    ("launcher/stray.cpp", "vector", False),
    ("virtual/a.cpp", "launcher/model/events.h", False),
    ("virtual/check/a.cpp", "virtual/model/machine.h", True),
    ("virtual/model/a.cpp", "virtual/check/clock.h", False),
    ("virtual/backend/split/a.cpp", "virtual/check/rules.h", False),
    ("virtual/backend/split/a.cpp", "virtual/backend/emulated/storage.h", False),
    ("virtual/front/a.cpp", "virtual/interpose/process.h", False),
])
def test_includes_go_one_way(tmp_path, file, header, allowed):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f'#include "{header}"\n')
    result = subprocess.run([sys.executable, SOURCE / "ci/include_direction.py", tmp_path],
                            capture_output=True, text=True)
    assert (result.returncode == 0, file in result.stdout) == (allowed, not allowed)
