"""Tiers, filters, shards, --failed, and what GoogleTest's own variables and flags do to them."""

import json

import pytest

from discover_support import NAMES, copy_of, listed, listing, logged_run, with_names
from support import fake_gpus

ALL = ["S.A", "S.B", "S.C"]


def shards(gpurig, count, *args, env=None):
    return [[(test["binary"].split("/")[-1], test["name"])
             for test in listing(gpurig, "--shard", f"{i}/{count}", *args, env=env)]
            for i in range(1, count + 1)]


def test_tiers_and_filters_narrow_each_other(gpurig):
    with_names(gpurig, "S.A", "S.B_SingleGpu", "S.C_MultiDevice", "T.D_MultiDevice")
    assert listed(gpurig, NAMES, "--tier", "CPU,Single_GPU") == ["S.A", "S.B_SingleGpu"]
    assert listed(gpurig, NAMES, "--tier=multi-device", "--filter", "-S.*") == ["T.D_MultiDevice"]
    assert listed(gpurig, "--gtest_filter=S.?", NAMES) == ["S.A"]


@pytest.mark.parametrize("tests, count", [(2, 3), (10, 3), (1003, 4)])
def test_shards_hold_every_test_once_and_differ_by_one_at_most(gpurig, tests, count):
    parts = shards(gpurig, count, NAMES, env={"COUNT": str(tests)})
    assert len({test for part in parts for test in part}) == sum(map(len, parts)) == tests
    assert max(map(len, parts)) - min(map(len, parts)) <= 1


def test_shards_ignore_paths_gpus_and_history(gpurig):
    names = [f"S.T{i}{tier}" for i in range(5) for tier in ["", "SingleGpu", "MultiGpu"]]
    with_names(gpurig, *names)
    for path in ["here/z/a_test", "here/y/b_test", "elsewhere/a_test", "elsewhere/b_test"]:
        copy_of(NAMES, gpurig.folder / path)
    before = shards(gpurig, 3, "here")
    assert gpurig.run("elsewhere", env={"FAILING": "S.T1"}).code == 1
    with_names(gpurig, *reversed(names))
    after = shards(gpurig, 3, gpurig.folder / "elsewhere", env=fake_gpus(8))
    assert list(map(sorted, before)) == list(map(sorted, after))
    assert sorted(sum("MultiGpu" in name for _, name in part) for part in after) == [3, 3, 4]


def test_timings_balance_the_shards(gpurig):
    seconds = {"S.A": 9, "S.B": 3, "S.C": 3, "S.D": 2, "S.E": 1}
    with_names(gpurig, *seconds, "S.New")
    (gpurig.folder / "times.json").write_text(json.dumps({"format": 1, "tests": [
        {"binary": "/other/checkout/discover_names", "name": name, "seconds": value}
        for name, value in seconds.items()]}))
    parts = shards(gpurig, 2, NAMES, "--timings", "times.json")
    assert [[name for _, name in part] for part in parts] == [
        ["S.A", "S.D"], ["S.B", "S.C", "S.E", "S.New"]]


@pytest.mark.parametrize("text, words", [
    (None, "No such file"), ('{"format": 1, "tests": [', "parse error"),
    ('{"format": 2}', "format 2"), ("[]", "no \"format\"")])
def test_a_bad_timings_file_is_refused(gpurig, text, words):
    if text is not None:
        (gpurig.folder / "times.json").write_text(text)
    result = gpurig("list", NAMES, "--shard", "1/2", "--timings", "times.json")
    assert result.code == 2 and "times.json" in result.stderr and words in result.stderr


def test_failed_follows_each_tests_last_result(gpurig):
    assert listed(gpurig, "--failed", NAMES) == []
    gpurig.run(NAMES, env={"FAILING": "S.B"})
    gpurig.run(NAMES, "--filter", "S.C", env={"FAILING": "S.C"})
    assert listed(gpurig, "--failed", NAMES) == ["S.B", "S.C"]
    assert gpurig.run("--failed", NAMES, env={"FAILING": "S.C"}).statuses == {
        "S.B": "passed", "S.C": "failed"}
    assert listed(gpurig, "--failed", NAMES) == ["S.C"]


def test_failed_reruns_the_tests_that_a_set_up_cut_off(gpurig):
    with_names(gpurig, "S.A", "T.B", "T.C", "U.D_SingleGpu")
    assert gpurig.run(NAMES, env={"FAILING": "T"}).code == 1
    assert listed(gpurig, "--failed", NAMES) == ["T.B", "T.C"]


def test_failed_reruns_a_binary_that_failed_outside_its_tests(gpurig):
    with_names(gpurig, *ALL, "S.D_SingleGpu")
    assert gpurig.run(NAMES, env={"HABIT": "fail_at_exit"}).code == 1
    assert listed(gpurig, "--failed", NAMES) == ALL


@pytest.mark.parametrize("damage", [
    lambda data: data[:-5], lambda data: data.replace(b"history 1", b"history 2"),
    lambda data: data[:20] + bytes([data[20] ^ 1]) + data[21:], lambda data: b""])
def test_a_damaged_history_is_ignored(gpurig, damage):
    gpurig.run(NAMES, env={"FAILING": "S.B"})
    [path] = (gpurig.folder / "state").glob("*.history")
    path.write_bytes(damage(path.read_bytes()))
    assert listed(gpurig, "--failed", NAMES) == []
    gpurig.run(NAMES, env={"FAILING": "S.A"})
    assert listed(gpurig, "--failed", NAMES) == ["S.A"]


def test_history_lives_in_the_cache_folder_and_never_fails_a_run(gpurig):
    gpurig.run(NAMES, env={"GPURIG_STATE_DIR": "", "XDG_CACHE_HOME": str(gpurig.folder / "cache")})
    assert len(list((gpurig.folder / "cache" / "gpurig").glob("*.history"))) == 1
    assert gpurig.run(NAMES, env={"GPURIG_STATE_DIR": "/dev/null/state"}).code == 0


def test_the_nearest_filter_wins(gpurig):
    gpurig.env["TESTBRIDGE_TEST_ONLY"] = "S.A"
    assert listed(gpurig, NAMES) == ["S.A"]
    gpurig.env["GTEST_FILTER"] = "S.B"
    assert listed(gpurig, NAMES) == ["S.B"]
    assert listed(gpurig, NAMES, "--", "--gtest_filter=S.C") == ["S.C"]
    assert listed(gpurig, NAMES, "--filter=") == ALL
    assert listed(gpurig, NAMES, "--test", "S.C") == ["S.C"]
    (gpurig.folder / "flags").write_bytes(b"--gtest_filter=S.A:S.C\r\n")
    assert listed(gpurig, NAMES, "--", "--gtest_flagfile=flags") == ["S.A", "S.C"]


def test_inherited_shards_are_applied_once(gpurig):
    runs = [logged_run(gpurig, NAMES, "--isolate",
                       env={"GTEST_TOTAL_SHARDS": "2", "GTEST_SHARD_INDEX": index})
            for index in "01"]
    assert [[line[0] for line in run] for run in runs] == [["S.A", "S.C"], ["S.B"]]


def test_googletests_shard_flags_are_applied_once(gpurig):
    parts = [listed(gpurig, NAMES, "--", "--gtest_total_shards=2", f"--gtest_shard_index={index}")
             for index in "01"]
    assert parts == [["S.A", "S.C"], ["S.B"]]
    result = gpurig("list", NAMES, "--", "--gtest_total_shards=2", "--gtest_shard_index=2")
    assert result.code == 2 and "shard" in result.stderr


def test_inherited_repeats_are_applied_once(gpurig):
    assert [line[0] for line in logged_run(gpurig, NAMES, env={"GTEST_REPEAT": "2"})] == sorted(
        ALL * 2)


def test_variables_that_would_break_verdicts_are_dropped(gpurig):
    result = gpurig.run(NAMES, env={
        "FAILING": "S.A", "GTEST_LIST_TESTS": "1", "GTEST_REPEAT": "-1", "GTEST_FAIL_FAST": "1",
        "GTEST_BREAK_ON_FAILURE": "1", "GTEST_THROW_ON_FAILURE": "1", "GTEST_SHARD_INDEX": "7",
        "GTEST_OUTPUT": "xml:stray.xml", "XML_OUTPUT_FILE": "stray.xml", "GTEST_FILTER": "",
        "GTEST_STREAM_RESULT_TO": "nonsense"})
    assert result.statuses == {"S.A": "failed", "S.B": "passed", "S.C": "passed"}
    assert not (gpurig.folder / "stray.xml").exists()


def test_other_variables_and_arguments_reach_the_binary(gpurig):
    wrapper = gpurig.folder / "wrapper"
    wrapper.write_text(f'#!/bin/sh\nFLAVOUR="$GTEST_OUR_OWN" exec "{NAMES}" "$@"\n')
    wrapper.chmod(0o755)
    assert logged_run(gpurig, wrapper, "--", "--size", "2 3", "--gtest_filter=S.A",
                      "--gtest_list_tests", env={"GTEST_OUR_OWN": "kept"}) == [
        ("S.A", str(gpurig.folder), "kept", "--size 2 3")]
