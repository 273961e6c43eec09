"""GoogleTest binaries under MPICH's mpiexec."""

import shutil

import pytest

from ctest_support import entry, write_build, write_script
from scripted import is_alive
from support import SUBJECTS, fake_gpus

pytestmark = pytest.mark.mpi

MPIEXEC = shutil.which("mpiexec.mpich") or "mpiexec"
TESTS = SUBJECTS / "mpi_tests"


@pytest.fixture
def ranks(gpurig):
    """Each test's process, count of ranks and GPUs, for each rank."""
    path = gpurig.folder / "log"
    gpurig.env["LOG"] = str(path)
    return lambda: [line.split(" ") for line in path.read_text().splitlines()]


def under(count):
    return "--wrapper", f"{MPIEXEC} -n {count}"


@pytest.mark.parametrize("from_ctest", [True, False])
def test_all_the_ranks_run_the_tests_in_one_launch(gpurig, ranks, from_ctest):
    write_build(gpurig, entry("ring", MPIEXEC, "-n", 3, TESTS))
    run = gpurig.run("--jobs=1", *(["build"] if from_ctest else [*under(3), TESTS]))
    assert (run.code, list(run.statuses.values())) == (0, ["passed"] * 3)
    assert len(ranks()) == 9 and len({pid for pid, _, _ in ranks()}) == 3
    assert {count for _, count, _ in ranks()} == {"3"}


@pytest.mark.parametrize("trouble, status, message", [
    ("fail_before", "failed", "rank 1: "),
    ("fail_after", "failed", "rank 1: "),
    ("crash", "crashed", "rank 1: the process was killed by SIGSEGV"),
    ("exit", "crashed", "rank 1: the process exited with code 0"),
    ("abort", "crashed", "code 7"),
    ("hang", "timeout", "rank 1: timed out"),
    ("skip", "skipped", "rank 1 skipped it"),
])
def test_one_ranks_trouble_is_one_tests_verdict(gpurig, ranks, trouble, status, message):
    limit = ["--timeout=4"] if trouble == "hang" else []
    run = gpurig.run("--jobs=1", *limit, *under(2), TESTS, env={"TROUBLE": trouble}, timeout=60)
    assert run.statuses == {"Ring.First": "passed", "Ring.Middle": status, "Ring.Last": "passed"}
    assert message in run.tests["Ring.Middle"]["message"]
    assert (run.code, run.errors) == (int(status != "skipped"), "")
    assert not any(is_alive(pid) for pid, _, _ in ranks())


def test_one_ranks_tear_down_fails_the_run(gpurig):
    run = gpurig.run(*under(2), TESTS, env={"TROUBLE": "tear_down"})
    assert run.code == 1 and "rank 1: the tear-down of suite Ring failed" in run.errors


def test_a_tool_after_the_launcher_is_kept(gpurig):
    tool = write_script(gpurig.folder / "tool", 'TROUBLE=fail_after exec "$@"')
    write_build(gpurig, entry("ring", MPIEXEC, "-n", 2, tool, TESTS))
    assert gpurig.run("build").statuses["Ring.Middle"] == "failed"


def test_several_programs_under_one_launcher_run_as_written(gpurig):
    write_build(gpurig, *[
        entry(name, MPIEXEC, "-n", 1, TESTS, ":", "-n", 1, "env", f"TROUBLE={trouble}", TESTS)
        for name, trouble in [("sound", "none"), ("broken", "fail_after")]])
    run = gpurig.run("build")
    assert (run.statuses["sound"], run.statuses["broken"]) == ("passed", "failed")


@pytest.mark.parametrize("body, cause", [
    ('shift 2; case "$*" in *list_tests*) exec "$@";; esac', "before it had started a rank"),
    ('shift 2; PMI_RANK=0 PMI_SIZE=2 exec "$@"', "started 1 of 2 ranks"),
    ('shift 2; "$@"; case "$*" in *list_tests*) exit 0;; esac; exit 5', "exited with code 5")])
def test_a_launcher_that_goes_wrong_is_an_error(gpurig, body, cause):
    launcher = write_script(gpurig.folder / "mpirun", body)
    run = gpurig.run("--wrapper", f"{launcher} -n 2", SUBJECTS / "discover_names")
    assert run.code == 1 and cause in run.errors


def test_each_rank_has_a_gpu(gpurig, ranks):
    write_build(gpurig, entry("ring", MPIEXEC, "-n", 3, TESTS, LABELS="gpu"))
    run = gpurig.run("build", env=fake_gpus(4))
    assert (run.code, {len(test["devices"]) for test in run.tests.values()}) == (0, {3})
    assert {len(set(mask.split(","))) for _, _, mask in ranks()} == {4}  # As under CTest.
    assert set(gpurig.run("build", env=fake_gpus(2)).statuses.values()) == {"not_run"}


@pytest.mark.nccl
def test_nccl_joins_the_ranks_on_emulated_devices(gpurig):
    run = gpurig.run("--virtual", *under(3), SUBJECTS / "mpi_nccl")
    assert run.statuses == {"Nccl.Sums": "passed", "Nccl.CountsDiffer": "failed"}
    assert run.tests["Nccl.Sums"]["devices"] == ["emulated-0", "emulated-1", "emulated-2"]
    assert "finding (nccl-mismatch)" in run.tests["Nccl.CountsDiffer"]["message"]
