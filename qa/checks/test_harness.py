"""Tagged tests in a bare binary, on a fake driver."""

import json
import os
import re
import subprocess

import pytest

from support import SUBJECTS, SUITES, build_features, fake_gpus

TAGS = SUBJECTS / "harness_tags"
CONTEXT_DRIVER = str(SUBJECTS / "context_driver")
FORMS = ["Plain.Runs_{}", "Fixture.Runs_{}", "Seven/Values.Runs_{}/0", "Typed/0.Runs_{}",
         "Float/Pattern/0.Runs_{}"]
PEERS = "Needs.PeersOnAllDevicesInATagThatIsLongEnoughToTakeSeveralLines_MultiDevice"


def bare(gpurig, *args, gpus=0, binary=TAGS, **env):
    return subprocess.run([binary, *args], env={**gpurig.env, **fake_gpus(gpus), **env},
                          capture_output=True, text=True, timeout=60, check=False)


def names(result, verdict):
    return set(re.findall(rf"^\[ +{verdict} +\] ([^\s,]+).* \(\d+ ms\)$", result.stdout, re.M))


def forms(suffix):
    return {form.format(suffix) for form in FORMS}


def test_without_gpus_every_form_skips_before_its_fixture(gpurig):
    result = bare(gpurig)
    assert result.returncode == 0
    assert forms("CpuOnly") <= names(result, "OK")
    assert forms("SingleGpu") | forms("MultiDevice") <= names(result, "SKIPPED")
    constructed = set(re.findall(r"^constructed (.*)$", result.stdout, re.M))
    assert "Fixture.Runs_CpuOnly" in constructed
    assert not constructed & names(result, "SKIPPED")
    cause = "the driver finds no GPU" if "cuda" in build_features() else "built without CUDA"
    assert re.search(f"needs 3 GPUs; this machine has none: .*{cause}", result.stdout)


@pytest.mark.cuda
def test_the_name_selects_a_tier_and_every_form_runs_with_enough_gpus(gpurig):
    result = bare(gpurig, "--gtest_filter=*MultiDevice*", gpus=3)
    assert result.returncode == 0, result.stdout
    assert names(result, "OK") == forms("MultiDevice") | {PEERS}
    assert names(result, "SKIPPED") == {"Needs.Ranks_MultiDevice"}
    assert "gpurig run" in result.stdout


@pytest.mark.cuda
@pytest.mark.parametrize("test, unmet, met, message", [
    ("Fixture.Runs_MultiDevice", {}, {"FAKE_GPUS": "3"}, "needs 3 GPUs; this machine has 2 GPUs"),
    ("Needs.Memory_SingleGpu", {}, {"FAKE_MEMORY_MIB": "20480"}, "20 GiB; this machine has"),
    ("Needs.Capability_SingleGpu", {"FAKE_CAPABILITY": "100"}, {"FAKE_CAPABILITY": "103"},
     "compute capability 10.3;"),
    (PEERS, {"FAKE_ISLANDS": "0,1"}, {}, "without that peer access"),
    ("Needs.Memory_SingleGpu", {}, {"GPURIG_PLACED": "1"}, "20 GiB"),
])
def test_each_need_decides(gpurig, test, unmet, met, message):
    result = bare(gpurig, f"--gtest_filter={test}", gpus=2, **unmet)
    assert names(result, "SKIPPED") == {test}
    assert message in result.stdout
    assert names(bare(gpurig, f"--gtest_filter={test}", gpus=2, **met), "OK") == {test}


@pytest.mark.cuda
@pytest.mark.parametrize("fault", [{"FAKE_INIT_ERROR": "803"}, {"FAKE_QUERY_ERROR": "999"},
                                   {"CUDA_VISIBLE_DEVICES": "0,0"}])
def test_a_broken_driver_fails_gpu_tests_and_the_count(gpurig, fault):
    result = bare(gpurig, gpus=3, **fault)
    assert result.returncode == 1
    assert names(result, "SKIPPED") == set()
    assert forms("SingleGpu") | {"Report.DeviceCount"} <= names(result, "FAILED")
    assert forms("CpuOnly") <= names(result, "OK")
    assert "the CUDA driver is broken" in result.stdout
    assert "constructed Fixture.Runs_SingleGpu" not in result.stdout


@pytest.mark.cuda
@pytest.mark.parametrize("machine, answer", [
    ({}, "count 8: \n"),
    ({"FAKE_INIT_ERROR": "34"}, "count 0: libcuda.so.1 is the CUDA Toolkit's stub"),
    ({"CUDA_VISIBLE_DEVICES": ""}, "count 0: the driver finds no GPU under CUDA_VISIBLE_DEVICES"),
])
def test_the_count_comes_with_its_reason(gpurig, machine, answer):
    assert answer in bare(gpurig, "--gtest_filter=Report.DeviceCount", gpus=8, **machine).stdout


@pytest.mark.cuda
def test_used_devices_are_those_with_a_context_and_asking_loads_no_driver(gpurig):
    result = bare(gpurig, "--gtest_filter=Report.UsedDevices", LD_LIBRARY_PATH=CONTEXT_DRIVER)
    assert "used {} then { device 1 }" in result.stdout


@pytest.mark.cuda
def test_a_driver_older_than_the_runtime_is_broken(gpurig):
    result = bare(gpurig, "--gtest_filter=Plain.Runs_SingleGpu", LD_LIBRARY_PATH=CONTEXT_DRIVER,
                  FAKE_OLD_DRIVER="1")
    assert names(result, "FAILED") == {"Plain.Runs_SingleGpu"}
    assert "the driver supports CUDA 10" in result.stdout


@pytest.mark.cuda
def test_a_context_that_the_suite_made_stays_current_and_is_waited_for(gpurig):
    result = bare(gpurig, binary=SUBJECTS / "harness_own_context", LD_LIBRARY_PATH=CONTEXT_DRIVER)
    assert names(result, "FAILED") == {"FromATest.LeavesAnErrorInIt_SingleGpu"}, result.stdout
    assert len(names(result, "OK")) == 6 and result.stdout.count("Failure") == 1


@pytest.mark.cuda
@pytest.mark.parametrize("binary, blocks", [(TAGS, True), (SUITES / "multi_device_test", False)])
def test_a_program_with_a_stream_gate_never_has_blocking_launches(gpurig, binary, blocks):
    result = bare(gpurig, binary=binary, LD_LIBRARY_PATH=CONTEXT_DRIVER, CUDA_LAUNCH_BLOCKING="1",
                  FAKE_OLD_DRIVER="1")
    assert "the driver supports CUDA 10" in result.stdout
    assert ("the driver will block launches" in result.stdout) == blocks


def test_cpu_tests_and_listing_never_start_the_driver(gpurig):
    result = bare(gpurig, "--gtest_filter=*CpuOnly*", gpus=1, FAKE_MISBEHAVE="crash")
    assert result.returncode == 0
    assert forms("CpuOnly") <= names(result, "OK")
    assert bare(gpurig, "--gtest_list_tests", gpus=1, FAKE_MISBEHAVE="crash").returncode == 0


def test_published_needs_match_the_listing_for_every_tag(gpurig, tmp_path):
    bare(gpurig, "--gtest_list_tests", f"--gtest_output=json:{tmp_path}/list.json",
         GPURIG_NEEDS_FILE=str(tmp_path / "needs"))
    published = {}
    for line in (tmp_path / "needs").read_text().splitlines():
        name, number, needs, file = line.split("\t")
        published[name, file, int(number)] = needs
    needs_of = {
        f"{suite['name']}.{test['name']}":
            published.get((test["name"].split("/")[0], test["file"], test["line"]))
        for suite in json.loads((tmp_path / "list.json").read_text())["testsuites"]
        for test in suite["testsuite"]}
    assert {name for name, needs in needs_of.items() if needs is None} == {
        "Plain.Untagged", "Fixture.Untagged", "Report.DeviceCount", "Report.UsedDevices"}
    assert needs_of["Float/Pattern/0.Runs_MultiDevice"] == "devices=3"
    assert needs_of["Needs.Limit_CpuOnly"] == "devices=0 timeout_ms=90000"
    assert needs_of["Needs.Real_SingleGpu"] == "devices=1 exclusive=1 real_hardware=1"
    assert needs_of["Needs.Ranks_MultiDevice"] == "devices=2 timeout_ms=120500 ranks=2"
    assert needs_of[PEERS] == "devices=2 all_devices=1 peer_access=1"


@pytest.mark.parametrize("path", ["/dev/full", os.devnull + "/needs"])
def test_a_listing_fails_when_its_needs_cannot_be_written(gpurig, path):
    result = bare(gpurig, "--gtest_list_tests", GPURIG_NEEDS_FILE=path)
    assert result.returncode == 1
    assert "cannot write the tests' needs" in result.stderr


def test_the_seed_is_printed_and_replays(gpurig):
    only = "--gtest_filter=Report.Seed*"
    seed = re.search(r"GPURIG_SEED=(\d+)", bare(gpurig, only).stdout)[1]
    assert f"seed {seed}\n" in bare(gpurig, only, GPURIG_SEED=seed).stdout
    refused = bare(gpurig, only, GPURIG_SEED="lucky")
    assert refused.returncode == 1
    assert "GPURIG_SEED is 'lucky'" in refused.stdout
