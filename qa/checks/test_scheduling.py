"""Placement on fake GPUs, sharing, other launchers, vanishing GPUs and ranks."""

import itertools

import pytest

from scripted import is_alive, log, most_at_once, rules, script, spans, timed, wait_until
from support import fake_gpus

TIERS = ("S.A_CpuOnly", "S.B_SingleGpu", "S.C_MultiDevice")


def assert_no_gpu_is_shared(all_spans):
    for a, b in itertools.combinations(all_spans, 2):
        assert not (a.devices & b.devices and a.start < b.end and b.start < a.end), (a, b)


@pytest.mark.parametrize("gpus", [0, 1, 2, 8])
def test_each_tier_runs_where_it_fits(gpurig, gpus):
    run = gpurig.run(script(gpurig, *[(name, "log ran") for name in TIERS]), env=fake_gpus(gpus))
    masks = {entry.test: entry.devices for entry in log(gpurig)}
    for need, name in enumerate(TIERS):
        test = run.tests[name]
        if need > gpus:
            assert test["status"] == "not_run" and "needs" in test["message"]
        else:
            count = gpus if "Multi" in name else need
            assert (test["status"], len(set(test["devices"]))) == ("passed", count)
            assert test["device_kind"] == ("real" if need else "none")
            assert masks[name[2:]] == ",".join(test["devices"])
    assert run.code == 0


def test_exit_codes_for_missing_gpus(gpurig):
    binary = script(gpurig, *TIERS)
    assert gpurig.run("--tier=multi-device", binary, env=fake_gpus(1)).code == 4
    assert gpurig.run("--no-skips", binary, env=fake_gpus(1)).code == 1
    run = gpurig.run("--require-gpus=2", "--virtual", binary, env=fake_gpus(1))
    assert (run.code, set(run.statuses.values())) == (3, {"not_run"})


def test_workers_stay_inside_the_inherited_mask(gpurig):
    binary = script(gpurig, ("@many S.SingleGpu 12", "log ran", "sleep 0.05"))
    gpurig.run(binary, env={**fake_gpus(8), "CUDA_VISIBLE_DEVICES": "2,5"})
    assert {entry.devices[:12] for entry in log(gpurig)} == {"GPU-00000002", "GPU-00000005"}


def test_an_untagged_cpu_test_keeps_its_view_of_the_gpus(gpurig):
    gpurig.run(script(gpurig, ("S.Plain", "log ran")), env=fake_gpus(2))
    assert log(gpurig)[0].devices == "unset"


def test_all_gpus_work_and_none_is_shared(gpurig):
    rules(gpurig, MultiDevice="devices = 2")
    binary = script(gpurig, *[timed(f"S.MultiDevice{i}", 0.3) for i in range(5)],
                    *[timed(f"S.SingleGpu{i}", 0.5 + i % 3 / 10) for i in range(24)])
    assert gpurig.run(binary, env=fake_gpus(8)).code == 0
    ran = spans(gpurig)
    assert len(ran) == 29 and len(set().union(*(span.devices for span in ran))) == 8
    assert_no_gpu_is_shared(ran)


def test_the_longest_test_goes_first_once_it_is_known(gpurig):
    binary = script(gpurig, *[timed(f"S.SingleGpu{i}", 0.1) for i in range(8)],
                    timed("S.SingleGpuLong", 1))
    gpurig.run(binary, env=fake_gpus(2))
    (gpurig.folder / "log").unlink()
    gpurig.run(binary, env=fake_gpus(2))
    ran = spans(gpurig)
    longest = next(span for span in ran if span.test == "SingleGpuLong")
    assert not any(span.devices == longest.devices and span.start < longest.start for span in ran)


@pytest.mark.parametrize("rule, options, env, at_once", [
    ("", [], {}, 1),
    ("", ["--jobs-per-gpu=3"], {}, 3),
    ('memory = "7 GiB"', [], {}, 2),
    ('memory = "7 GiB"', ["--jobs-per-gpu=3"], {}, 3),
    ("exclusive = true", ["--jobs-per-gpu=3"], {}, 1),
    ("", ["--jobs-per-gpu=3"], {"FAKE_EXCLUSIVE": "1"}, 1),
])
def test_sharing_a_gpu(gpurig, rule, options, env, at_once):
    rules(gpurig, SingleGpu=f"devices = 1\n{rule}")
    seconds = 1 if at_once > 1 else 0.2
    binary = script(gpurig, *[timed(f"S.SingleGpu{i}", seconds) for i in range(4)])
    env = {**fake_gpus(1), **env}
    assert gpurig.run("--isolate", *options, binary, env=env).code == 0
    assert most_at_once(spans(gpurig)) == at_once


def test_peers_come_from_one_island(gpurig):
    rules(gpurig, MultiDevice="devices = 2\npeer_access = true")
    binary = script(gpurig, *[timed(f"S.MultiDevice{i}", 0.1) for i in range(4)])
    gpurig.run(binary, env={**fake_gpus(4), "FAKE_ISLANDS": "0,1,1,2"})
    assert {uuid[:12] for span in spans(gpurig) for uuid in span.devices} == {
        "GPU-00000001", "GPU-00000002"}


def test_launchers_take_turns(gpurig):
    binary = script(gpurig, *[timed(f"S.MultiDevice{i}", 0.15) for i in range(4)],
                    *[timed(f"S.SingleGpu{i}", 0.1) for i in range(4)])
    launchers = [gpurig.start("run", "--isolate", binary,
                              env={**fake_gpus(3), "CUDA_VISIBLE_DEVICES": mask})
                 for mask in ("0,1", "1,0", "2,1")]
    texts = ["".join(launcher.communicate(timeout=120)) for launcher in launchers]
    assert [launcher.returncode for launcher in launchers] == [0, 0, 0]
    assert any("waiting for GPU-" in text for text in texts)
    assert len(spans(gpurig)) == 24
    assert_no_gpu_is_shared(spans(gpurig))


def test_a_waiting_launcher_can_be_interrupted_and_a_killed_one_frees_its_gpu(gpurig):
    binary = script(gpurig, ("S.SingleGpuHog", "log hog", "sleep 60"), "S.SingleGpuQuick")
    env = {**fake_gpus(1), "TMPDIR": str(gpurig.folder)}
    with gpurig.start("run", "--filter=*Hog", binary, env=env) as hog:
        wait_until(lambda: log(gpurig))
        with gpurig.start("run", "--filter=*Quick", binary, env=env) as waiter:
            assert any("waiting" in line for line in waiter.stdout)
            waiter.terminate()
            waiter.communicate(timeout=30)
        hog.kill()
    assert waiter.returncode == 143
    assert gpurig.run("--filter=*Quick", binary, env=env, timeout=30).code == 0


def test_a_vanished_gpu_is_the_machines_fault(gpurig):
    (gpurig.folder / "gpus").write_text("1")
    binary = script(gpurig, "S.SingleGpuA", ("S.SingleGpuB", "write_gpus 0", "fail"),
                    ("S.SingleGpuC", "fail"))
    run = gpurig.run(binary, env={**fake_gpus(1), "FAKE_GPUS_FILE": str(gpurig.folder / "gpus")})
    assert run.code == 3 and "vanished" in run.text
    assert sorted(run.statuses.values()) == ["not_run", "not_run", "passed"]


def run_ranks(rig, *actions, options=(), gpus=3):
    rules(rig, Ranks="ranks = 3")
    run = rig.run(*options, script(rig, ("S.Ranks", "log rank", *actions)), env=fake_gpus(gpus),
                  timeout=40)
    assert not any(is_alive(entry.pid) for entry in log(rig))
    return run.tests["S.Ranks"]


def test_each_rank_has_its_own_process_and_gpu(gpurig):
    test = run_ranks(gpurig)
    assert test["status"] == "passed"
    masks = [entry.devices.split(",") for entry in log(gpurig)]
    assert sorted(mask[0] for mask in masks) == sorted(set(test["devices"]))
    # NCCL takes peer access for granted between GPUs that it cannot see together.
    assert [sorted(mask) for mask in masks] == [sorted(test["devices"])] * 3


@pytest.mark.parametrize("gpus, mig, hosts", [(3, "0", 0), (3, "1", 3), (1, "0", 3)])
def test_ranks_on_one_card_pose_as_hosts(gpurig, gpus, mig, hosts):
    gpurig.env["FAKE_MIG"] = mig
    names = ("NCCL_HOSTID", "NCCL_MNNVL_ENABLE", "NCCL_NET")
    run_ranks(gpurig, *[f"log_variable {name}" for name in names], options=["--virtual"], gpus=gpus)
    seen = [entry.label for entry in log(gpurig)]
    assert len({label for label in seen if label.startswith("NCCL_HOSTID=gpurig")}) == hosts
    assert seen.count("NCCL_MNNVL_ENABLE=0") == seen.count("NCCL_NET=Socket") == hosts
    assert {entry.devices.count(",") for entry in log(gpurig)} == {0 if hosts else 2}


def test_ranks_share_one_gpu_when_virtual(gpurig):
    test = run_ranks(gpurig, options=["--virtual"], gpus=1)
    assert (test["status"], test["device_kind"]) == ("passed", "split")
    assert [entry.devices for entry in log(gpurig)] == test["devices"] * 3


@pytest.mark.parametrize("actions, status", [
    (["rank1 fatal bad sum"], "failed"),
    (["rank1 fail bad sum", "rank1 sleep 60"], "failed"),
    (["rank1 signal 11"], "crashed"),
    (["rank1 sleep 60"], "timeout"),
    (["rank1 skip"], "failed"),
])
def test_the_culprit_is_named_and_the_other_ranks_are_stopped(gpurig, actions, status):
    waits = ["rank0 wait_in barrier 1", "rank2 wait_in ncclAllReduce"]
    test = run_ranks(gpurig, "say hello\n", *waits, "sleep 0.5", *actions,
                     options=["--timeout=3"] if status == "timeout" else [])
    assert test["status"] == status and test["message"].startswith("rank 1")
    assert "rank 0 was waiting in barrier 1" in test["message"]
    assert "rank 2 was waiting in ncclAllReduce" in test["message"]
    assert "[rank 2] hello" in test["output"]


@pytest.mark.parametrize("action, status", [("skip", "skipped"), ("rank2 skip", "failed")])
def test_ranks_skip_together_or_not_at_all(gpurig, action, status):
    assert run_ranks(gpurig, action)["status"] == status


@pytest.mark.parametrize("value, test, warnings", [
    ("1", "S.SingleGpu", 1), ("0", "S.SingleGpu", 0), ("1", "S.CpuOnly", 0)])
def test_blocking_launches_are_named(gpurig, value, test, warnings):
    run = gpurig.run(script(gpurig, test), env={**fake_gpus(1), "CUDA_LAUNCH_BLOCKING": value})
    assert (run.code, run.stderr.count("CUDA_LAUNCH_BLOCKING")) == (0, warnings)
