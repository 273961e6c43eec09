"""Files that carry the static CUDA runtime, which is nvcc's and CMake's default."""

import subprocess

import pytest

from support import BUILD, SUBJECTS, fake_gpus

pytestmark = pytest.mark.cuda

PROGRAM = SUBJECTS / "virtual_program"
COPIES = SUBJECTS / "virtual_copies"


def test_several_copies_see_one_machine(gpurig):
    assert "cudaMalloc" not in subprocess.check_output(["nm", "-D", COPIES], text=True).split()
    run = gpurig.run("--virtual=emulated", COPIES)
    assert list(run.statuses.values()) == ["passed"] * 3, run.text


def test_the_leak_check_sees_every_copy(gpurig):
    run = gpurig.run("--virtual=emulated", "--check-leaks", COPIES)
    assert sorted(run.statuses.values()) == ["failed", "passed", "passed"]
    assert "leaked 3 KiB in 2 allocations on device 0" in run.text


@pytest.mark.parametrize("script", ["", 'exec "$(echo "$PROGRAM")" sum'])
def test_a_stripped_file_is_not_run_and_the_way_out_exists(gpurig, script):
    command = ["sh", "-c", script] if script else [f"{PROGRAM}_stripped", "sum"]
    run = gpurig("exec", "--virtual=emulated", "--", *command,
                 env={"PROGRAM": f"{PROGRAM}_stripped"})
    names = BUILD / "lib" / "gpurig" / "runtime_names.o"
    assert run.code == 4 and "virtual_program_stripped has the static" in run.stderr
    assert f"add {names} to its link flags" in run.stderr and names.exists()


def test_the_names_change_nothing_without_virtual_devices():
    outputs = {subprocess.run([f"{PROGRAM}{variant}", "sum"], capture_output=True).stdout
               for variant in ("_static", "_with_names")}
    assert len(outputs) == 1 and outputs.pop().startswith(b"cuda")


@pytest.mark.split
def test_on_split_devices_a_copy_is_served_by_the_shared_runtime(gpurig):
    one_gpu = SUBJECTS / "one_gpu"
    run = gpurig("exec", "--virtual=split", "--virtual-devices", 3, "--",
                 "env", f"LD_LIBRARY_PATH={one_gpu}", SUBJECTS / "split_static", env=fake_gpus(1))
    assert (run.code, run.stdout) == (0, "3 devices; memory of device 2\n"), run.stderr
