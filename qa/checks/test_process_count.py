"""A slow start is paid once for each lane, and a failure costs a process only on a real GPU."""

import pytest

from scripted import log, script
from support import fake_gpus


def processes(rig, *arguments, **keywords):
    (rig.folder / "log").unlink(missing_ok=True)
    run = rig.run(*arguments, **keywords)
    return run, len({entry.pid for entry in log(rig)})


@pytest.mark.parametrize("gpus", [0, 1, 2, 8])
@pytest.mark.parametrize("lazily", [True, False])
def test_a_slow_start_needs_one_round_of_processes(gpurig, gpus, lazily):
    prefix = "S.SingleGpu" if gpus else "S.CpuOnly"
    tests = [(f"@many {prefix} 20", "start_lazily 0.6", "log ran")] if lazily else [
        ("@set_up S", "sleep 0.6"), (f"@many {prefix} 20", "log ran")]
    arguments = [script(gpurig, *tests), f"--jobs={gpus or 2}"]
    counts = [processes(gpurig, *arguments, env=fake_gpus(gpus))[1] for _ in range(3)]
    assert max(counts) <= (gpus or 2) and len(log(gpurig)) == 20


def test_the_start_is_not_remembered_as_a_tests_time(gpurig):
    binary = script(gpurig, ("@many S.SingleGpu 20", "start_lazily 1", "log ran"))
    gpurig.run(binary, env=fake_gpus(2))
    assert processes(gpurig, binary, env=fake_gpus(8))[1] <= 3
    assert processes(gpurig, binary, env=fake_gpus(8))[1] == 1


def mixed_suite(count, prefix, skip):
    kinds = [("failed", "fail"), ("passed",), ("failed", "fail_unworded why"), ("skipped", skip),
             ("failed", "fatal"), ("skipped", "skip"), ("failed", "throw up"), ("passed",)]
    tests = {f"{prefix}{i // 500}.T{i}": kinds[i % len(kinds)] for i in range(count)}
    lines = [(name, *kind[1:]) for name, kind in tests.items()]
    return lines + [("@environment_set_up", "log start")], {n: kind[0] for n, kind in tests.items()}


@pytest.mark.parametrize("count, prefix, options", [
    (2000, "S", ["--jobs=1"]), (2000, "S", ["--jobs=4"]), (12000, "S", ["--jobs=2"]),
    pytest.param(2000, "SingleGpu", ["--jobs=2", "--virtual=emulated"], marks=pytest.mark.cuda)])
def test_failures_do_not_cost_processes(gpurig, count, prefix, options):
    # A batch of over 1,000 runs fail-fast with no report of its own, and then only words tell a
    # skip. With several jobs, such a batch may begin at one.
    skip = "skip Failed" if options == ["--jobs=1"] else "skip why"
    lines, expected = mixed_suite(count, prefix, skip)
    run, started = processes(gpurig, *options, script(gpurig, *lines))
    assert run.statuses == expected and not run.errors
    assert started <= 20


@pytest.mark.parametrize("options", [[], ["--max-fail=5"]], ids=["going on", "fail-fast"])
def test_a_skip_may_be_worded_like_a_failure(gpurig, options):
    binary = script(gpurig, ("S.A", "skip Failed"), ("S.B", "fail"), "S.C")
    assert gpurig.run("--jobs=1", *options, binary).statuses == {
        "S.A": "skipped", "S.B": "failed", "S.C": "passed"}


def test_a_failure_on_a_real_gpu_ends_its_process(gpurig):
    binary = script(gpurig, ("@many S.SingleGpu 3", "log ran", "fail"))
    assert processes(gpurig, binary, env=fake_gpus(1))[1] == 3


def test_a_crash_does_not_blur_earlier_failures_and_skips(gpurig):
    binary = script(gpurig, ("S.A", "fail_unworded why"), ("S.B", "skip why"), ("S.C", "signal 11"),
                    ("T.A", "skip why"), ("T.B", "fail_unworded why"), "T.C")
    run = gpurig.run("--jobs=1", binary)
    assert run.statuses == {"S.A": "failed", "S.B": "skipped", "S.C": "crashed", "T.A": "skipped",
                            "T.B": "failed", "T.C": "passed"}
