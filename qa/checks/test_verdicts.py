"""Binaries that misbehave as real ones do, and the right verdict for each."""

import subprocess
import xml.etree.ElementTree as ET

import pytest

from scripted import is_alive, log, script
from support import fake_gpus

SEGV = "signal 11"
ONE_OR_MANY_PROCESSES = pytest.mark.parametrize("mode", ["--jobs=1", "--isolate"])


def between_innocents(rig, *actions, name="S.X", extra=()):
    return script(rig, "S.Before", (name, *actions), "S.After", "T.Later", *extra)


def others(run, name="S.X"):
    return {status for test, status in run.statuses.items() if test != name}


@ONE_OR_MANY_PROCESSES
@pytest.mark.parametrize("actions, status, code, message", [
    ([SEGV], "crashed", 1, "SIGSEGV"),
    (["signal 9"], "crashed", 1, "SIGKILL"),
    (["exit 0"], "crashed", 1, "code 0"),
    (["_exit 9"], "crashed", 1, "code 9"),
    (["fail first", SEGV], "crashed", 1, "first"),
    (["fail why"], "failed", 1, "why"),
    (["fail_unworded odd"], "failed", 1, "odd"),
    (["throw thrown"], "failed", 1, "thrown"),
    (["fail why", "skip"], "failed", 1, "why"),
    (["say [       OK ] S.X (0 ms)\n", "fail"], "failed", 1, "Failed"),
    (["say event=TestEnd&passed=1\n", "_exit 0"], "crashed", 1, "code 0"),
    (["say [  FAILED  ] S.X (0 ms)\n"], "passed", 0, ""),
    (["succeed fine"], "passed", 0, ""),
    (["skip no device"], "skipped", 0, "no device"),
    (["skip Failed to find a GPU"], "skipped", 0, "Failed to find"),
    (["skip Expected: two GPUs"], "skipped", 0, "Expected"),
    (["skip"], "skipped", 0, ""),
    (["die fast"], "passed", 0, ""),
    (["die threadsafe", "die threadsafe"], "passed", 0, ""),
    (["fail_on_input"], "passed", 0, ""),
    (["close_descriptors"], "passed", 0, ""),
    (["close_descriptors", "fail why"], "failed", 1, "why"),
    (["close_descriptors", "skip why"], "skipped", 0, "why"),
    (["close_descriptors", "exit 0"], "crashed", 1, "code 0"),
    (["hand_over_to_copy"], "crashed", 1, "code 0"),
])
def test_one_test_is_blamed(gpurig, mode, actions, status, code, message):
    run = gpurig.run(mode, between_innocents(gpurig, *actions))
    assert (run.statuses["S.X"], run.code, others(run)) == (status, code, {"passed"})
    assert message in run.tests["S.X"]["message"]
    assert len(run.report["tests"]) == 4 and not run.errors


@pytest.mark.parametrize("hook, action", [
    ("@tear_down S", "fail"), ("@environment_tear_down", "fail"), ("@after_main", SEGV),
    ("S.Next", "fail")])
def test_a_test_that_closes_the_socket_hides_no_later_failure(gpurig, hook, action):
    run = gpurig.run("--jobs=1", script(gpurig, ("S.X", "close_descriptors"), (hook, action)))
    assert (run.code, run.statuses["S.X"]) == (1, "passed")


@pytest.mark.parametrize("actions", [[], ["ignore_signal 15"], ["signal 19"]])
def test_a_hung_test_is_ended_with_its_children(gpurig, actions):
    binary = between_innocents(gpurig, "log hung", "leave_child", *actions, "sleep 60")
    run = gpurig.run("--timeout", 2, binary)
    assert (run.statuses["S.X"], run.code, others(run)) == ("timeout", 1, {"passed"})
    assert not any(is_alive(entry.pid) for entry in log(gpurig))


def test_the_time_limit_is_for_each_test(gpurig):
    run = gpurig.run("--jobs=1", "--timeout=2", script(gpurig, ("@many S.T 6", "sleep 0.5")))
    assert run.code == 0


@pytest.mark.parametrize("kind", ["plain", "daemon"])
def test_leftover_children_neither_delay_nor_outlive_the_run(gpurig, kind):
    run = gpurig.run(between_innocents(gpurig, f"leave_child {kind}", "sleep 0.2"), timeout=40)
    assert (run.code, set(run.statuses.values())) == (0, {"passed"})
    assert [is_alive(entry.pid) for entry in log(gpurig)] == [False]


@pytest.mark.parametrize("hook, action, cause", [
    ("@after_main", SEGV, "SIGSEGV"),
    ("@after_main", "_exit 23", "code 23"),
    ("@after_main", "_exit 1", "code 1"),
    ("@after_main", "sleep 60", "timed out"),
    ("@environment_tear_down", "fail untidy", "untidy"),
    ("@environment_tear_down", "fail_unworded untidy", "untidy"),
    ("@environment_tear_down", "exit 0", "tear-down"),
    ("@environment_set_up", "fail not fatal", "not fatal"),
    ("@tear_down S", "fail untidy", "untidy"),
    ("@tear_down S", SEGV, "SIGSEGV"),
])
def test_a_process_can_fail_though_its_tests_pass(gpurig, hook, action, cause):
    run = gpurig.run("--jobs=1", "--timeout=2", between_innocents(gpurig, extra=[(hook, action)]))
    assert (run.code, set(run.statuses.values())) == (1, {"passed"})
    assert cause in run.errors and len(run.report["errors"]) == 1


@pytest.mark.parametrize("hook, action, cause", [
    ("@before_main", f"running {SEGV}", "SIGSEGV"),
    ("@main", "running exit 0", "code 0"),
    ("@main", "running sleep 60", "timed out"),
    ("@environment_set_up", "fatal no licence", "no licence"),
    ("@environment_set_up", "throw no licence", "code 1"),
    ("@environment_set_up", SEGV, "SIGSEGV"),
])
def test_nothing_passes_when_the_process_fails_first(gpurig, hook, action, cause):
    run = gpurig.run("--timeout=2", between_innocents(gpurig, extra=[(hook, action)]))
    assert (run.code, set(run.statuses.values())) == (1, {"not_run"})
    assert len(run.report["tests"]) == 4
    assert cause in run.errors or "throw" in action and run.errors


@pytest.mark.parametrize("action", [SEGV, "exit 0", "sleep 60"])
def test_a_binary_that_cannot_be_listed_is_an_error(gpurig, action):
    run = gpurig.run("--timeout=2", between_innocents(gpurig, extra=[("@before_main", action)]))
    assert run.code == 1 and run.report["errors"][0]["binary"].endswith("scripted_tests")


@ONE_OR_MANY_PROCESSES
@pytest.mark.parametrize("action", ["fatal", "fail_unworded odd", "throw x", SEGV, "sleep 60"])
def test_a_failed_suite_set_up_stops_only_its_suite(gpurig, mode, action):
    binary = script(gpurig, "A.First", ("@set_up H", action), "H.A", "H.B", "Z.Last")
    run = gpurig.run(mode, "--timeout=2", binary)
    assert run.code == 1 and "suite H" in run.errors
    assert run.statuses == {
        "A.First": "passed", "H.A": "not_run", "H.B": "not_run", "Z.Last": "passed"}


def test_an_environment_that_skips_passes_nothing(gpurig):
    binary = between_innocents(gpurig, "fail", extra=[("@environment_set_up", "skip no device")])
    run = gpurig.run(binary)
    assert (run.code, set(run.statuses.values())) == (4, {"skipped"})
    assert "no device" in run.tests["S.X"]["message"]


@pytest.mark.parametrize("failure", ["fail", "fail_unworded odd", SEGV])
@pytest.mark.parametrize("main", [[], ["no_fail_fast"]])
def test_skips_around_a_failure_stay_skips(gpurig, failure, main):
    binary = script(gpurig, ("@main", *main), ("S.A", "skip why"), ("S.B", "skip"),
                    ("S.C", failure), ("S.D", "skip"), "S.E", ("T.F", "skip"))
    run = gpurig.run("--jobs=1", binary)
    assert run.code == 1
    assert [run.statuses[name] for name in ("S.A", "S.B", "S.D", "S.E", "T.F")] == [
        "skipped", "skipped", "skipped", "passed", "skipped"]
    assert run.statuses["S.C"] in ("failed", "crashed")


@pytest.mark.parametrize("action, status", [("skip why", "skipped"), ("fail", "failed")])
@pytest.mark.parametrize("tear_down", ["fail", SEGV])
def test_a_failed_tear_down_does_not_change_the_last_test(gpurig, action, status, tear_down):
    run = gpurig.run(script(gpurig, ("S.X", action), ("@tear_down S", tear_down)))
    assert (run.code, run.statuses) == (1, {"S.X": status})
    assert "suite S" in run.errors


def test_a_failure_in_custom_words_is_seen_before_a_failed_tear_down(gpurig):
    run = gpurig.run(script(gpurig, ("S.X", "fail_unworded odd"), ("@tear_down S", "fail")))
    assert run.statuses == {"S.X": "failed"} and "suite S" in run.errors


@ONE_OR_MANY_PROCESSES
@pytest.mark.parametrize("when", ["@before_main", "@main"])
def test_a_listener_can_fail_a_test(gpurig, mode, when):
    run = gpurig.run(mode, between_innocents(gpurig, "poison leak", extra=[(when, "listen")]))
    assert (run.statuses["S.X"], others(run), run.errors) == ("failed", {"passed"}, "")
    assert "leak" in run.tests["S.X"]["message"]


def test_endless_output_is_stopped(gpurig):
    run = gpurig.run(between_innocents(gpurig, "grow_output 9", "sleep 60"))
    assert "8 GiB" in run.tests["S.X"]["message"] and (run.code, others(run)) == (1, {"passed"})


def test_a_failure_on_a_gpu_does_not_spoil_later_tests(gpurig):
    binary = script(gpurig, ("SingleGpu.X", "poison a", "fail"),
                    ("SingleGpu.After", "fail_if_poisons 1"), ("T.SingleGpu", "fail_if_poisons 1"))
    run = gpurig.run("--jobs=1", binary, env=fake_gpus(1))
    assert list(run.statuses.values()).count("passed") == 2
    assert run.statuses["SingleGpu.X"] == "failed"


@ONE_OR_MANY_PROCESSES
@pytest.mark.parametrize("name", [
    "S.gemm-f16", "S.a b", "S.a:b", "S.a#b", "S.*", "S.?efore", "S.a&passed=1", "S.100%", "S.é",
    "S.NotDISABLED_Here", "S.two\nlines", "S-x.y", "S." + "n" * 200_000], ids=lambda n: n[:20])
def test_any_name_works(gpurig, mode, name):
    run = gpurig.run(mode, between_innocents(gpurig, "fail", name=name))
    assert (run.statuses[name], run.code, others(run, name)) == ("failed", 1, {"passed"})
    assert len(run.report["tests"]) == 4


@ONE_OR_MANY_PROCESSES
@pytest.mark.parametrize("first, second", [("S.a-b", "S.a:b"), ("S.Twin", "S.Twin")])
def test_names_that_no_filter_tells_apart(gpurig, mode, first, second):
    run = gpurig.run(mode, script(gpurig, (first, "fail"), second))
    assert sorted((test["name"], test["status"]) for test in run.report["tests"]) == [
        (first, "failed"), (second, "passed")]


def test_main_may_choose_its_own_filter(gpurig):
    binary = script(gpurig, ("@main", "set_filter S.*"), ("S.A", "fail"), "S.B", ("T.C", "fail"))
    assert gpurig.run(binary).statuses == {"S.A": "failed", "S.B": "passed"}


def test_a_failure_in_a_repetition_by_main_counts(gpurig):
    binary = script(gpurig, ("@main", "set_repeat 2"), ("S.A", "fail_if_poisons 1", "poison a"))
    assert gpurig.run(binary).code == 1


def test_a_listed_test_that_never_runs_is_an_error(gpurig):
    run = gpurig.run(script(gpurig, "@named_by_process"))
    assert run.code == 1 and "passed" not in run.statuses.values()


def test_a_forked_child_cannot_pass_its_parents_test(gpurig):
    assert gpurig.run(script(gpurig, ("S.X", "fork_and_return", "sleep 0.1"))).code == 1


def test_a_banner_adds_no_tests(gpurig):
    banner = ("@before_main", "say Devices found.\n  GPU0 ready\n")
    run = gpurig.run(between_innocents(gpurig, extra=[banner]))
    assert run.code == 0 and len(run.report["tests"]) == 4


def test_any_bytes_leave_the_reports_readable(gpurig):
    text = b"\xff\xfe \x1b[31m ]]> <& \x00"
    binary = between_innocents(gpurig, b"say " + text, b"fail " + text)
    run = gpurig.run("--junit=junit.xml", binary)
    assert run.statuses["S.X"] == "failed"
    assert len(ET.parse(gpurig.folder / "junit.xml").findall(".//failure")) == 1


def test_inherited_variables_do_not_reach_the_workers(gpurig):
    env = {"GTEST_OUTPUT": "xml:own.xml", "GTEST_LIST_TESTS": "1", "GTEST_THROW_ON_FAILURE": "1",
           "GTEST_FILTER": "S.*", "GTEST_BREAK_ON_FAILURE": "1"}
    run = gpurig.run(between_innocents(gpurig, "fail"), env=env)
    assert run.statuses == {"S.Before": "passed", "S.X": "failed", "S.After": "passed"}


def test_twenty_thousand_long_names(gpurig):
    many = f"@many S.{'n' * 90} 20000"
    run = gpurig.run(script(gpurig, "S.First", ("S.X", "fail"), many))
    assert (len(run.tests), run.statuses["S.X"], others(run)) == (20002, "failed", {"passed"})


def test_a_failure_shows_its_own_output_and_how_to_repeat_it(gpurig):
    binary = script(gpurig, ("S.Before", "say noise\n"),
                    ("S.it's $(x)", "say mine\n", "complain also mine\n", "fail"),
                    ("S.After", "say noise\n"))
    test = gpurig.run("--jobs=1", binary).tests["S.it's $(x)"]
    assert "mine\nalso mine\n" in test["output"] and "noise" not in test["output"]
    again = subprocess.run(test["reproduce"], shell=True, env=gpurig.env, cwd=gpurig.folder,
                           capture_output=True, text=True)
    assert again.returncode == 1 and "S.it's $(x)" in again.stdout and "S.After" not in again.stdout


def test_a_flood_of_output_is_capped(gpurig):
    run = gpurig.run(script(gpurig, ("S.X", "say head", "flood 30", "say tail\n", "fail")))
    output = run.tests["S.X"]["output"]
    assert output.startswith("head") and "tail" in output and len(output) < 100_000


def test_a_long_scattered_selection_runs_each_test_once(gpurig):
    binary = script(gpurig, f"@many S.{'n' * 90} 20000")
    run = gpurig.run("--jobs=1", "--filter=*0:*2:*4:*6:*8", binary)
    assert (run.code, len(run.report["tests"]), len(run.tests)) == (0, 10000, 10000)
