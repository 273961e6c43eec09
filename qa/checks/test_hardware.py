"""qa/TL1_hardware, with emulated devices in the GPU's place, and the results that it has kept."""

import json
import os
import subprocess
import sys
import tarfile

import pytest

from support import BUILD, SOURCE, fake_gpus

HARDWARE = SOURCE / "qa/TL1_hardware"
sys.path.append(str(HARDWARE))
import cases  # noqa: E402
from machine import Machine  # noqa: E402

pytestmark = pytest.mark.cuda
PROGRAMS = {program.name: program for program in cases.read_programs()}
KEPT = {path.stem: json.loads(path.read_text()) for path in HARDWARE.glob("results/*.json")}


def prove(script, folder, *options, env=None):
    clean = {k: v for k, v in os.environ.items() if not k.startswith("GPURIG_")}
    results = folder / "results.json"
    run = subprocess.run([script, "--results", results, *options], cwd=folder, text=True,
                         env={**clean, **(env or {})}, capture_output=True)
    return run, json.loads(results.read_text()) if results.exists() else None


@pytest.mark.slow
@pytest.mark.parametrize("file, program", [
    (file, program) for file, results in KEPT.items() for program in results["answers"]])
def test_emulated_devices_answer_as_the_gpus_did(tmp_path, file, program):
    results = KEPT[file]
    assert results["stand_in"] is False
    emulated = cases.ask(Machine(BUILD, tmp_path, False), PROGRAMS[program], "emulated",
                         results["machine"]["gpus"])
    assert cases.differences(results["answers"][program], emulated) == []


def test_a_difference_a_lost_case_and_a_shared_failure_are_all_listed():
    emulated = {case: {"answer": answer} for case, answer in
                {"same": "7", "other": "8", "broken": "failed"}.items()}
    on_the_gpu = {"same": "7", "other": "7", "lost": "7", "broken": "failed"}
    found = cases.differences(on_the_gpu, emulated)
    assert [text.split(":")[0] for text in found] == ["other", "lost", "broken"]


def test_without_a_gpu_it_exits_with_3(tmp_path):
    run, results = prove(HARDWARE / "test_body.sh", tmp_path,
                         env={**fake_gpus(0), "GPURIG_BUILD_DIR": str(BUILD)})
    assert (run.returncode, results) == (3, None) and "needs a GPU" in run.stderr


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a bundle")
    subprocess.run([HARDWARE / "bundle.sh", folder / "bundle.tar.gz"], check=True,
                   env={**os.environ, "GPURIG_BUILD_DIR": str(BUILD), "GPURIG_NO_INSTALL": "1"})
    assert (folder / "bundle.tar.gz").stat().st_size < 50 << 20
    with tarfile.open(folder / "bundle.tar.gz") as archive:
        archive.extractall(folder)
    return folder / "gpurig-hardware"


@pytest.mark.slow
@pytest.mark.nccl
def test_the_bundle_takes_every_step_on_stand_ins_and_says_so(bundle, tmp_path):
    run, results = prove(bundle / "qa/TL1_hardware/test.sh", tmp_path, "--stand-in")
    assert run.returncode == 0, run.stdout + run.stderr
    assert "emulated devices in the GPU's place" in run.stdout
    assert results["stand_in"] and results["complete"] and results["machine"]["nccl"] > 20000
    assert [step["status"] for step in results["steps"]] == ["passed"] * (len(PROGRAMS) + 4)
    assert results["answers"].keys() == PROGRAMS.keys()
    assert all("not measured" in row for row in results["steps"][-1]["rows"])


@pytest.mark.slow
def test_on_a_gpu_that_computes_nothing_every_step_is_taken_and_fails(bundle, tmp_path):
    run, results = prove(bundle / "qa/TL1_hardware/test.sh", tmp_path,
                         env={**fake_gpus(1), "GPURIG_LOCK_DIR": str(tmp_path)})
    assert run.returncode == 1 and results["complete"] and not results["stand_in"]
    assert [step["name"] for step in results["steps"] if step["status"] == "passed"] == []
    assert "bad_ordinal: the GPU gives" in run.stdout
    assert results["machine"]["gpus"][0]["name"] == "Fake GPU"
