"""Whether a race is found does not depend on luck, and only a suspicion makes a test run again."""

import json

import pytest

from ctest_support import entry, write_build, write_script
from support import SUBJECTS, Rig

pytestmark = pytest.mark.cuda

LUCK = SUBJECTS / "virtual_luck"
PAUSE = "LuckMultiDevice.PauseInPlaceOfAWait"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return Rig(tmp_path_factory.mktemp("luck")).run("--virtual=emulated", "--repeat", 3, LUCK)


def test_every_bug_is_a_race_on_every_run(run):
    bugs = {name: test for name, test in run.tests.items() if name.endswith("/Bug")}
    assert len(bugs) == 24
    assert {name: test["message"] for name, test in bugs.items()
            if test["failures"] != 3 or "finding (race)" not in test["message"]} == {}


def test_every_correction_passes(run):
    assert {name: test["message"] for name, test in run.tests.items() if not name.endswith("/Bug")
            and (test["status"], test["message"]) != ("passed", "")} == {}
    assert run.errors == ""


def test_the_report_says_which_tests_ran_again(run):
    again = {name for name, test in run.tests.items() if test.get("ran_again")}
    assert {f"{PAUSE}/Fixed", "LuckMultiDevice.TwoHostThreads/Fixed"} <= again
    assert not [name for name in again if name.startswith("Once") or "Fence" in name]
    assert f"{PAUSE}/Fixed" in run.stdout.split("Ran again")[1]
    assert run.tests[f"{PAUSE}/Fixed"]["attempts"] == 3


def test_a_merged_report_says_so_too(gpurig):
    gpurig.run("--virtual=emulated", "--filter", f"{PAUSE}/Fixed", LUCK)
    assert gpurig("merge", "--json", "all.json", "report.json").code == 0
    assert json.loads((gpurig.folder / "all.json").read_text())["tests"][0]["ran_again"]


def test_under_exec_a_suspicion_is_a_note(gpurig):
    run = gpurig("exec", "--virtual=emulated", "--", LUCK, f"--gtest_filter={PAUSE}/Fixed")
    assert run.code == 0 and "finding" not in run.stderr
    assert "note: kernel subject::Fill" in run.stderr and "kernel subject::CopyInts" in run.stderr


def test_a_command_runs_again_too(gpurig):
    write_build(gpurig, *(
        entry(name, write_script(gpurig.folder / name, f"{LUCK} --gtest_filter={PAUSE}/{name}"))
        for name in ("Bug", "Fixed")))
    assert gpurig.run("--virtual", "build").statuses == {"Bug": "failed", "Fixed": "passed"}


def test_a_suspicion_that_cannot_be_checked_is_named(gpurig):
    (gpurig.folder / "gpurig.toml").write_text('[[rule]]\nmatch = "*"\nserial = true\n')
    run = gpurig.run("--virtual=emulated", "--filter", f"{PAUSE}/Fixed", LUCK)
    assert run.code == 0 and "a suspected race was not checked, since a serial test" in run.stdout
