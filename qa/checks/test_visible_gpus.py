"""A test sees no fewer GPUs than under the bare binary, unless something declares its needs."""

import fnmatch
import itertools
import json
import subprocess

import pytest

from scripted import log, most_at_once, rules, script, spans, timed, wait_until
from support import LAUNCHER, SUBJECTS, fake_gpus

SUBJECT = SUBJECTS / "visible_gpus"


def run_subject(rig, *options, gpus=4):
    rig.env["LOG"] = str(rig.folder / "log")
    run = rig.run(*options, SUBJECT, env=fake_gpus(gpus))
    return run, {entry.test: entry.devices.split(",") for entry in log(rig)}


def test_only_a_declaration_takes_gpus_away(gpurig):
    run, seen = run_subject(gpurig, "--filter=Plain.*", gpus=8)
    assert {test: len(set(gpus)) for test, gpus in seen.items()} == {
        "Counts": 8, "SingleGpu": 1, "MultiGPU": 8}
    [own] = run.tests["Plain.Counts"]["devices"]
    assert int(own[4:12]) == int(seen["Counts"][0])


@pytest.mark.parametrize("rule, plain, multi", [
    ("devices = 1", 1, 1), ("devices = 2", 2, 2), ("timeout = 9", 4, 4), ("exclusive = true", 4, 4),
    ('memory = "1 GiB"', 1, 4), ('tier = "multi-device"', 2, 4), ('tier = "single-gpu"', 1, 1)])
def test_what_a_rule_declares(gpurig, rule, plain, multi):
    rules(gpurig, Plain=rule)
    _, seen = run_subject(gpurig, "--filter=Plain.*")
    assert (len(seen["Counts"]), len(seen["MultiGPU"])) == (plain, multi)


@pytest.mark.parametrize("rule", ["", "devices = 2"])
def test_each_case_runs_with_the_parameter_that_it_was_listed_with(gpurig, rule):
    rules(gpurig, Link=rule or "timeout = 60")
    run, seen = run_subject(gpurig, "--filter=-Plain.*")
    labels = [entry.label for entry in log(gpurig)]
    assert sorted(labels) == sorted(
        [f"{a}>{b}" for a, b in itertools.permutations(range(4), 2)] + ["3", "unsteady"])
    assert [name for name, status in run.statuses.items() if status != "passed"] == ["Pairs.Link/1"]
    assert len(seen["SingleGpuUnsteady/0"]) == 1


def test_such_cases_run_where_only_some_pairs_are_peers(gpurig):
    rules(gpurig, Link="peer_access = true")
    gpurig.env["FAKE_ISLANDS"] = "0,0,1,1"
    assert len(run_subject(gpurig, "--filter=Pairs.*")[1]) == 12


def test_a_binary_with_a_test_for_each_gpu_runs_them_all(gpurig):
    env = {**fake_gpus(3), "CUDA_VISIBLE_DEVICES": "0,1,2"}
    run = gpurig.run(script(gpurig, "@per_gpu"), env=env)
    assert (run.code, list(run.statuses.values())) == (0, ["passed"] * 3)


def plain_gpu_tests(rig, *tests):
    """A folder with one entry whose label asks for a GPU, which declares no number."""
    (rig.folder / "CTestTestfile.cmake").write_text(
        f'add_test(all "{script(rig, *tests)}")\nset_tests_properties(all PROPERTIES LABELS gpu)\n')
    return rig.folder


def test_undeclared_tests_use_all_the_gpus_at_once(gpurig):
    folder = plain_gpu_tests(gpurig, *[timed(f"S.Plain{i}", 1) for i in range(4)])
    assert gpurig.run(folder, env=fake_gpus(4)).code == 0
    assert most_at_once(spans(gpurig)) == 4
    assert len({entry.devices.split(",")[0] for entry in log(gpurig)}) == 4


def assert_exclusive_tests_ran_undisturbed(all_spans):
    for a, b in itertools.permutations(all_spans, 2):
        if "Exclusive" in a.test and a.devices & b.devices:
            assert a.end <= b.start or b.end <= a.start, (a, b)


@pytest.mark.parametrize("filters", [["*"], ["*Plain*", "*Exclusive*"]])
def test_exclusive_tests_stay_undisturbed(gpurig, filters):
    rules(gpurig, Exclusive="devices = 1\nexclusive = true")
    folder = plain_gpu_tests(gpurig, *[timed(f"S.{kind}{i}", 0.2 + i / 20)
                                       for kind in ("Plain", "Exclusive") for i in range(3)])
    launchers = []
    for pattern in filters:
        launchers.append(gpurig.start("run", "--isolate", f"--filter={pattern}", folder,
                                      env=fake_gpus(4)))
        wait_until(lambda: log(gpurig))
    for launcher in launchers:
        launcher.communicate(timeout=60)
    assert {launcher.returncode for launcher in launchers} == {0} and len(spans(gpurig)) == 6
    assert_exclusive_tests_ran_undisturbed(spans(gpurig))


def test_a_visitor_gets_its_turn_between_another_launchers_exclusive_tests(gpurig):
    rules(gpurig, Exclusive="devices = 1\nexclusive = true")
    folder = plain_gpu_tests(gpurig, timed("S.Plain", 0),
                             *[timed(f"S.Exclusive{i}", 0.4) for i in range(12)])
    with gpurig.start("run", "--isolate", "--filter=*Exclusive*", folder, env=fake_gpus(2)) as b:
        wait_until(lambda: log(gpurig))
        assert gpurig.run("--filter=*Plain", folder, env=fake_gpus(2)).code == 0
        b.communicate(timeout=60)
    assert spans(gpurig)[-1].test != "Plain"


MULTI = ["S.multi_device", "S.Multi_GPU_copy", "MULTI_GPU.a", "MGPU.a", "S.copy_mgpu", "S.CopyMGPU",
         "S.Mgpu2", "S.Copy_mGPU", "S.2mgpu"]
NOT_MULTI = ["S.GemmGpu", "S.GEMMGPU", "S.randomgpu", "S.Multiply"]


def test_the_launcher_and_its_filter_agree_on_the_words(gpurig):
    listed = json.loads(gpurig("list", "--format=json", script(gpurig, *MULTI, *NOT_MULTI)).stdout)
    assert {test["name"] for test in listed["tests"]
            if test["tier"] == "multi-device" and test["sees_all_gpus"]} == set(MULTI)
    patterns = gpurig("filter", "--tier=multi-device", env=fake_gpus(2)).stdout.strip().split(":")
    assert [name for name in MULTI + NOT_MULTI
            if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)] == MULTI


def test_under_ctest_a_test_reserves_what_it_will_use(gpurig):
    gpurig.env.update(fake_gpus(4), LOG=str(gpurig.folder / "log"))
    cases = gpurig("list", "--format=ctest", SUBJECT).stdout
    for line in ('"Plain.Counts" single-gpu 1 false true',
                 '"Plain.SingleGpu" single-gpu 1 false false',
                 '"Plain.MultiGPU" multi-device 2 ', '"Pairs.Link/1" single-gpu 4 '):
        assert line in cases
    reserved = {"CTEST_RESOURCE_GROUP_COUNT": "1", "CTEST_RESOURCE_GROUP_0_GPUS": "id:2,slots:1",
                "GPURIG_CTEST_SEES_ALL_GPUS": "1"}
    subprocess.run([LAUNCHER, "run", "--test=Plain.Counts", SUBJECT], check=True,
                   env={**gpurig.env, **reserved}, cwd=gpurig.folder, capture_output=True)
    assert log(gpurig)[0].devices == "2,0,1,3"
