"""On virtual devices, a test is green only if it ran there, and all that follows it ran too."""

import json
import shutil

import pytest

from ctest_support import entry, write_build, write_script
from support import LAUNCHER, SUBJECTS

pytestmark = pytest.mark.cuda

LIFE = SUBJECTS / "virtual_process_life"
SEEN = ("--virtual", "--filter", "Seen.*")


def run_life(rig, pattern, *options):
    return rig.run("--virtual", "--jobs=1", "--filter", pattern, *options, LIFE)


@pytest.mark.parametrize("later, status", [("Texture", "not_run"), ("ProvokesATrap", "passed")])
@pytest.mark.parametrize("earlier, code", [("Leaks", 1), ("Clean", 0)])
def test_a_tear_down_is_not_lost_when_a_later_test_ends_the_process(
        gpurig, earlier, code, later, status):
    run = run_life(gpurig, f"Pool.{earlier}:Pool.{later}:Pool.Last")
    assert run.statuses == {f"Pool.{earlier}": "passed", f"Pool.{later}": status,
                            "Pool.Last": "passed"}
    assert (run.code, "a handle was leaked" in run.errors) == (code, code == 1)


def test_an_error_that_nobody_received_fails_its_test(gpurig):
    run = run_life(gpurig, "Dropped.*")
    assert run.statuses == {
        "Dropped.Assert": "failed", "Dropped.Trap": "failed", "Dropped.Next": "passed"}
    assert "finding (dropped-error)" in run.tests["Dropped.Trap"]["message"]
    assert "Assertion `value == 0` failed" in run.tests["Dropped.Assert"]["message"]
    alone = gpurig("exec", "--", LIFE, "--gtest_filter=Dropped.Assert")
    assert alone.code == 1 and "dropped-error" in alone.stderr


def test_what_a_child_does_goes_to_its_test(gpurig):
    run = run_life(gpurig, "Child.*")
    assert (run.errors, run.statuses) == ("", {
        "Child.Races": "failed", "Child.RacesAfterExec": "failed", "Child.Texture": "not_run",
        "Child.FailsBeforeATexture": "failed", "Child.Innocent": "passed"})
    assert run.tests["Child.RacesAfterExec"]["message"].count("finding (race)") == 1


@pytest.mark.parametrize("pattern, statuses", [
    ("Served.First", ["passed"]), ("HandOver.*", ["passed"] * 2), ("Served.Traps", ["failed"])])
def test_a_kernel_may_live_across_tests(gpurig, pattern, statuses):
    run = run_life(gpurig, pattern, "--timeout=20")
    assert (list(run.statuses.values()), run.errors) == (statuses, "")


def test_a_script_gets_virtual_devices(gpurig):
    wrapper = write_script(gpurig.folder / "run.sh", f'exec {LIFE} "$@"')
    [test] = gpurig.run(*SEEN, wrapper).report["tests"]
    assert (test["status"], test["device_kind"]) == ("failed", "emulated")
    write_script(wrapper, f'exec {SUBJECTS / "discover_names"} "$@"')
    assert {(test["status"], test["device_kind"])
            for test in gpurig.run("--virtual", wrapper).report["tests"]} == {("passed", "none")}


def test_a_process_that_the_library_did_not_serve_is_not_run(gpurig):
    [test] = gpurig.run(*SEEN, "--wrapper", "env -i", LIFE).report["tests"]
    assert (test["status"], test["device_kind"]) == ("not_run", "none")
    assert "LD_PRELOAD" in test["message"]
    assert gpurig("exec", "--", "env", "-i", LIFE, "--gtest_filter=Seen.*").code == 4


def test_a_launcher_in_a_folder_that_cannot_be_preloaded(gpurig, monkeypatch):
    for folder in ("bin", "lib"):
        shutil.copytree(SUBJECTS.parent / folder, gpurig.folder / "a:b" / folder)
    monkeypatch.setattr("support.LAUNCHER", gpurig.folder / "a:b/bin" / LAUNCHER.name)
    assert list(gpurig.run(*SEEN, LIFE).statuses.values()) == ["not_run"]


def test_entries_get_virtual_devices_and_findings(gpurig):
    def hidden(name, command):
        return entry(name, write_script(gpurig.folder / name, command))
    write_build(
        gpurig, hidden("races", f"{LIFE} --gtest_filter=Inner.Races || true"),
        hidden("clean", f"{LIFE} --gtest_filter=Pool.Clean"), hidden("no_cuda", "true"),
        hidden("texture", f"{LIFE} --gtest_filter=Pool.Texture"),
        hidden("static", f"LD_LIBRARY_PATH=/none {SUBJECTS / 'virtual_program_static'} sum; true"),
        entry("unserved", f"env -i {LIFE} --gtest_filter=Seen.FailsOnADevice"))
    run = gpurig.run("--virtual", "build")
    assert {name: (test["status"], test["device_kind"]) for name, test in run.tests.items()} == {
        "races": ("failed", "emulated"), "clean": ("passed", "emulated"),
        "no_cuda": ("passed", "none"), "texture": ("not_run", "none"),
        "static": ("passed", "emulated"), "unserved": ("not_run", "none")}


def test_unrun_tests_are_stated_plainly_and_can_be_gated(gpurig):
    pattern = "Pool.Clean:Pool.Texture:Child.Texture"
    run = gpurig.run("--virtual", "--filter", pattern, LIFE, env={"GITHUB_ACTIONS": "true"})
    assert run.code == 0 and "INCOMPLETE: 2 of 3 tests did not run" in run.stdout.splitlines()[-1]
    assert "::warning title=gpurig::2 of 3 tests did not run" in run.stdout
    assert "  2 not run: emulated devices do not support cudaDestroyTextureObject" in run.stdout
    assert [run_life(gpurig, pattern, "--max-not-run", most).code for most in (2, 1)] == [0, 1]

    (gpurig.folder / "gpurig.toml").write_text('[[rule]]\nmatch = "Child.*"\nmay_not_run = true\n')
    assert run_life(gpurig, pattern, "--max-not-run", 1).code == 0
    assert [gpurig("merge", "--max-not-run", most, "--json", "all.json", "report.json").code
            for most in (1, 0)] == [0, 1]
    assert json.loads((gpurig.folder / "all.json").read_text())["summary"]["incomplete"]
