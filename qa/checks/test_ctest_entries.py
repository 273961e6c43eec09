"""Every entry of a CTest folder runs, as written, and with the meaning of its properties."""

import json
import subprocess

import pytest

from ctest_support import ask_ctest, entry, write_build, write_script
from discover_support import NAMES, copy_of, listed, listing, logged_run, tiers
from scripted import is_alive, log, most_at_once, script, spans, timed
from support import fake_gpus


def lines(path):
    return path.read_text().split()


def test_each_entry_is_a_test_and_ctests_files_are_left_alone(gpurig):
    build = write_build(gpurig, entry("good", "true"), entry("shell", "echo why; exit 1"),
                        entry("cmake", "cmake", "-P", "absent.cmake"),
                        entry("outside", "env", "FAILING=S.B", NAMES))
    assert not ask_ctest(gpurig, build)[0]
    before = {path: path.read_bytes() for path in build.rglob("*") if path.is_file()}
    run = gpurig.run("build", "--junit", "junit.xml")
    assert (run.code, run.statuses) == (1, {
        "good": "passed", "shell": "failed", "cmake": "failed",
        "S.A": "passed", "S.B": "failed", "S.C": "passed"})
    assert run.tests["shell"]["output"] == "why\n"
    assert 'name="shell"' in (gpurig.folder / "junit.xml").read_text()
    assert sorted(listed(gpurig, "build")) == sorted(run.statuses)
    assert sorted(listed(gpurig, "build", "--failed")) == ["S.B", "cmake", "shell"]
    assert {path: path.read_bytes() for path in build.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("name", ["missing", "missing_NOT_BUILT"])
def test_a_program_that_was_not_built_is_an_error_in_every_tier(gpurig, name):
    write_build(gpurig, entry("multi_gpu", "true"), entry(name, "./missing"))
    for selection in [[], ["--tier", "multi-device"], ["--filter", "multi*"]]:
        run = gpurig.run("build", *selection)
        assert run.code == 1 and len(run.report["errors"]) == 1
        assert "missing" in run.errors and "has not been built" in run.errors


def test_an_earlier_entry_may_build_the_program(gpurig):
    write_build(gpurig, entry("late", gpurig.folder / "build/late", FIXTURES_REQUIRED="F"),
                entry("make", "cp", "/bin/false", "late", FIXTURES_SETUP="F"))
    run = gpurig.run("build")
    assert (run.statuses, run.errors) == ({"make": "passed", "late": "failed"}, "")


def test_a_tool_or_a_script_is_kept(gpurig):
    names = copy_of(NAMES, gpurig.folder / "build/names")
    script_path = write_script(gpurig.folder / "run.sh", 'FAILING=S.B exec "$@"')
    write_build(gpurig, entry("script", script_path, names))
    assert gpurig.run("build").statuses == {"script": "failed"}
    write_build(gpurig, entry("flags", script_path, names, "--gtest_filter=S.*"))
    assert gpurig.run("build").statuses == {"S.A": "passed", "S.B": "failed", "S.C": "passed"}
    write_build(gpurig, entry("clean", "env", "-i", "FAILING=S.B", names))
    assert gpurig.run("build").statuses["S.B"] == "failed"


def test_rapids_script_leaves_the_tests_apart(gpurig):
    write_build(gpurig, entry("RMM", "cmake", f"-Dcommand_to_run={NAMES}", "-Dcommand_args=a;b",
                              "-P=./run_gpu_test.cmake"))
    assert [(row[0], row[3]) for row in logged_run(gpurig, "build")] == [
        ("S.A", "a b"), ("S.B", "a b"), ("S.C", "a b")]


@pytest.mark.parametrize("words, properties, status", [
    (["--gtest_repeat=2"], {}, "failed"),
    ([], {"WILL_FAIL": "ON"}, "failed"),
    ([], {"PASS_REGULAR_EXPRESSION": "PASSED  . 1 test"}, "passed"),
    ([], {"FAIL_REGULAR_EXPRESSION": "RUN.*PASSED"}, "failed"),
    (["--gtest_shard_index=0", "--gtest_total_shards=1"], {}, "passed"),
    (["--gtest_filter=Gone.Test"], {}, "skipped"),
])
def test_what_only_a_whole_process_can_show(gpurig, words, properties, status):
    binary = script(gpurig, ("S.A", "fail_if_poisons 1", "poison a"))
    write_build(gpurig, entry("whole", binary, *words, **properties))
    assert gpurig.run("build").statuses == {"whole": status}


def test_such_an_entry_has_the_needs_and_the_names_of_its_tests(gpurig):
    binary = script(gpurig, "S.Plain", "S.MultiGPU")
    write_build(gpurig, entry("whole", binary, PASS_REGULAR_EXPRESSION="PASSED"))
    assert tiers(gpurig, "build", "--filter", "S.Plain") == {"whole": "multi-device"}


def test_a_program_that_cannot_be_listed_runs_as_written(gpurig):
    write_build(gpurig, entry("odd", NAMES, ENVIRONMENT=["HABIT=no_arguments", "FAILING=S.C"]))
    run = gpurig.run("build")
    assert run.statuses == {"odd": "failed"} and "run as written" in run.stderr


@pytest.mark.parametrize("where, statuses, error", [
    ("S.B", ["passed", "failed"], ""), ("@tear_down S", ["passed", "passed"], "runtime error")])
def test_a_fail_pattern_goes_to_the_test_that_printed_it(gpurig, where, statuses, error):
    binary = script(gpurig, "S.A", *["S.B"] * (where != "S.B"), (where, "say a runtime error\n"))
    write_build(gpurig, *[
        entry(name, binary, f"--gtest_filter={name}", FAIL_REGULAR_EXPRESSION="runtime error")
        for name in ("S.A", "S.B")])
    run = gpurig.run("build")
    assert (run.code, [run.statuses["S.A"], run.statuses["S.B"]]) == (1, statuses)
    assert error in run.errors and bool(error) == bool(run.errors)


def test_a_timeout_is_for_the_whole_entry(gpurig):
    binary = script(gpurig, ("@many S.T 4", "sleep 0.6"))
    write_build(gpurig, entry("all", binary, TIMEOUT=2))
    run = gpurig.run("build")
    assert run.code == 1 and "TIMEOUT of 2 s" in run.errors
    (gpurig.folder / "gpurig.toml").write_text('[[rule]]\nmatch = "*"\ntimeout = 60\n')
    assert gpurig.run("build").code == 0


def test_a_timeout_counts_the_set_up_too(gpurig):
    binary = script(gpurig, ("@set_up S", "sleep 1.2"), ("S.Slow", "sleep 1.2"), "T.Quick")
    write_build(gpurig, *[entry(name, binary, f"--gtest_filter={name}", TIMEOUT=2)
                          for name in ["S.Slow", "T.Quick"]])
    assert gpurig.run("build", "--jobs=1").statuses == {"S.Slow": "timeout", "T.Quick": "passed"}


def test_a_timeout_after_a_match(gpurig):
    write_build(gpurig, entry("late", "echo go; exec sleep 30", TIMEOUT_AFTER_MATCH=[0.5, "go"]))
    assert gpurig.run("build").statuses == {"late": "timeout"}


def fixture_entries(users=4):
    return [entry("up", "echo up >> order", FIXTURES_SETUP="F"),
            entry("down", "echo down >> order", FIXTURES_CLEANUP="F"),
            *[entry(f"use{i}", "echo use >> order", FIXTURES_REQUIRED="F") for i in range(users)]]


def test_a_selection_and_a_reproducing_command_bring_their_fixtures(gpurig):
    build = write_build(gpurig, *fixture_entries(), entry(
        "names", NAMES, FIXTURES_REQUIRED="F", ENVIRONMENT="FAILING=S.B"))
    run = gpurig.run("build", "--filter", "S.B")
    assert run.statuses == {"up": "passed", "S.B": "failed", "down": "passed"}
    again = subprocess.run(run.tests["S.B"]["reproduce"], shell=True, cwd=gpurig.folder,
                           env=gpurig.env, capture_output=True)
    assert (again.returncode, lines(build / "order")) == (1, ["up", "down", "up", "down"])
    assert sorted(listed(gpurig, "build", "--failed")) == ["S.B", "down", "up"]


def test_each_shard_has_the_fixtures_and_dependencies_of_its_tests(gpurig):
    build = write_build(gpurig, *fixture_entries(), entry("first", "touch made"),
                        entry("second", "test -e made", DEPENDS="first"))
    for shard in (1, 2):
        assert gpurig("run", "build", "--shard", f"{shard}/2", "--json", f"{shard}.json").code == 0
        (build / "made").unlink(missing_ok=True)
    assert lines(build / "order") == ["up", "use", "use", "down"] * 2
    assert gpurig("merge", "--json", "all.json", "1.json", "2.json").code == 0
    assert len(json.loads((gpurig.folder / "all.json").read_text())["tests"]) == 8


def test_shards_in_one_folder_do_not_share_a_fixture(gpurig):
    write_build(gpurig, *fixture_entries(), entry("other", "true"))
    shards = [listed(gpurig, "build", "--shard", f"{shard}/2",
                     env={"GPURIG_SHARDS_SHARE_FILES": "1"}) for shard in (1, 2)]
    assert sorted(map(len, shards)) == [1, 6]


def test_a_fixture_may_start_a_server(gpurig):
    build = write_build(gpurig, entry("up", "sleep 60 & echo $! > pid", FIXTURES_SETUP="F"),
                        entry("use", "sleep 0.2; grep -v ') Z' /proc/$(cat pid)/stat",
                              FIXTURES_REQUIRED="F"))
    assert gpurig.run("build").code == 0 and not is_alive(lines(build / "pid")[0])


def test_a_retry_can_mend_a_fixture(gpurig):
    write_build(gpurig, entry("up", "mkdir once && exit 1; true", FIXTURES_SETUP="F"),
                entry("use", "true", FIXTURES_REQUIRED="F"))
    assert gpurig.run("build", "--retries=1").statuses == {"up": "flaky", "use": "passed"}


def test_a_stopped_run_reports_the_entries_that_waited(gpurig):
    write_build(gpurig, entry("a", "false"), entry("b", "true", DEPENDS="a"))
    assert gpurig.run("build", "--max-fail=1").statuses == {"a": "failed", "b": "not_run"}


def test_a_cycle_is_red(gpurig):
    write_build(gpurig, entry("a", "true", DEPENDS="b"), entry("b", "true", DEPENDS="a"),
                entry("c", "true"))
    run = gpurig.run("build")
    assert run.code == 1 and "cycle" in run.errors.lower()


def test_tests_that_a_fixture_adds_are_not_missed(gpurig):
    (gpurig.folder / "names").write_text("S.A\0")
    write_build(gpurig, entry("up", r"printf 'S.New\0' >> ../names", FIXTURES_SETUP="F"),
                entry("all", NAMES, FIXTURES_REQUIRED="F"))
    run = gpurig.run("build", env={"NAMES": str(gpurig.folder / "names")})
    assert run.code == 1 and "S.New" in run.errors


@pytest.mark.parametrize("properties, at_once", [
    ({}, 4), ({"RESOURCE_LOCK": "db"}, 1), ({"RUN_SERIAL": "ON"}, 1), ({"PROCESSORS": 2}, 2),
    ({"RESOURCE_GROUPS": "ports:1"}, 1)])
def test_sharing_the_machine(gpurig, properties, at_once):
    binary = script(gpurig, timed("S.T", 0.7))
    write_build(gpurig, *[entry(f"e{i}", binary, f"own{i}", **properties) for i in range(4)])
    assert gpurig.run("build", "--jobs=4").code == 0
    assert (len(spans(gpurig)), most_at_once(spans(gpurig))) == (4, at_once)


@pytest.mark.parametrize("options, config", [
    (["--jobs=1"], ""), (["--jobs=4"], '[[rule]]\nmatch = "*"\nserial = true\n')])
def test_entries_can_run_in_ctests_order(gpurig, options, config):
    names = ["z", "a", "m", "b", "y"]
    (gpurig.folder / "gpurig.toml").write_text(config)
    build = write_build(gpurig, *[
        entry(name, ["sh", "bash"][i % 2], "-c", f"echo {name} >> order")
        for i, name in enumerate(names)])
    assert gpurig.run("build", *options).code == 0 and lines(build / "order") == names


def test_where_an_entrys_needs_come_from(gpurig):
    (gpurig.folder / "gpurig.toml").write_text('[[rule]]\nmatch = "ruled"\ndevices = 4\n')
    write_build(gpurig, entry("plain", "true"), entry("ring_MultiGPU", "true"),
                entry("ruled", "true"), entry("labelled", "true", LABELS=["cpu", "gpu"]),
                entry("tier", "true", LABELS="multi-device"),
                entry("groups", "true", RESOURCE_GROUPS="3,gpus:30"),
                entry("masked_SingleGpu", "true", ENVIRONMENT="CUDA_VISIBLE_DEVICES=-1"))
    assert {test["name"]: test["needs"]["devices"] for test in listing(gpurig, "build")} == {
        "plain": 0, "ring_MultiGPU": 2, "ruled": 4, "labelled": 1, "tier": 2, "groups": 3,
        "masked_SingleGpu": 0}


def test_resource_groups_get_gpus(gpurig):
    build = write_build(gpurig, entry(
        "two", "echo $CUDA_VISIBLE_DEVICES $CTEST_RESOURCE_GROUP_COUNT $CTEST_RESOURCE_GROUP_1 "
        "$CTEST_RESOURCE_GROUP_1_GPUS > seen", RESOURCE_GROUPS="2,gpus:1"))
    test = gpurig.run("build", env=fake_gpus(3)).tests["two"]
    assert (test["device_kind"], len(test["devices"])) == ("real", 2)
    assert lines(build / "seen") == [",".join(test["devices"]), "2", "gpus", "id:1,slots:1"]


def test_labels_select(gpurig):
    binary = script(gpurig, ("S.A", "log ran"))
    write_build(gpurig, entry("a", "true", LABELS=["unit", "fast"]), entry("none", "true"),
                entry("one", binary, LABELS="unit"), entry("two", binary, LABELS="slow"))
    assert sorted(listed(gpurig, "build", "--label", "^un")) == ["S.A", "a"]
    assert listed(gpurig, "build", "--label", "unit", "--label", "fast") == ["a"]
    assert sorted(listed(gpurig, "build", "--exclude-label", "unit")) == ["S.A", "none"]
    assert gpurig.run("build").code == 0 and len(log(gpurig)) == 2
    assert gpurig("list", "build", "--label", "(").code == 2


def test_what_is_not_honoured_is_named(gpurig):
    write_build(gpurig, entry("pinned", "true", PROCESSOR_AFFINITY="ON", COST=3))
    run = gpurig.run("build", env={"GITHUB_ACTIONS": "true"})
    [warning] = run.report["summary"]["warnings"]
    assert "PROCESSOR_AFFINITY" in warning and "pinned" in warning
    assert warning in run.stderr and "::warning" in run.stdout


@pytest.mark.parametrize("command, properties, green", [
    ("(sleep 0.3; echo ERROR) &", {"FAIL_REGULAR_EXPRESSION": "ERROR"}, False),
    ("(sleep 1.5; echo fine) >&2 &", {"PASS_REGULAR_EXPRESSION": "fine"}, True),
    ("sleep 3 &", {"TIMEOUT": 1}, False),
    ("sleep 3 >/dev/null 2>&1 &", {"TIMEOUT": 1}, True),
    ('test -z "$V"', {"ENVIRONMENT": "V=x", "ENVIRONMENT_MODIFICATION": "V=reset:"}, False),
    ('test -z "$V"', {"ENVIRONMENT_MODIFICATION": ["V=set:x", "V=reset:"]}, True),
    ("exit 0", {"ENVIRONMENT_MODIFICATION": "V=apend:x"}, False)])
def test_late_output_and_changed_variables(gpurig, command, properties, green):
    write_build(gpurig, entry("one", command, **properties))
    assert gpurig.run("build").code == (0 if green else 1)


def test_the_same_command_twice_runs_twice(gpurig):
    binary = script(gpurig, ("S.A", "log ran"))
    write_build(gpurig, entry("cold", binary), entry("warm", binary))
    assert gpurig.run("build").code == 0 and len(log(gpurig)) == 2


def test_the_run_says_where_it_departs_from_ctest(gpurig):
    binary = script(gpurig, "S.A", "S.B")
    write_build(gpurig, *[entry(name, binary, f"--gtest_filter={name}", "--gtest_output=xml:a.xml")
                          for name in ("S.A", "S.B")])
    run = gpurig.run("build", "--jobs=1")
    assert "--isolate" in run.stdout and "--gtest_output" in run.report["warnings"][0]
    assert "--isolate" not in gpurig.run("build", "--isolate").stdout
