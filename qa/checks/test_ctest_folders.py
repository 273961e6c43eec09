"""Whichever folder is named, and wherever the build now is, CTest's settings are found."""

import shutil
import subprocess

import pytest

from discover_support import NAMES, copy_of

PROJECT = """
    cmake_minimum_required(VERSION 3.25)
    project(subject NONE)
    enable_testing()
    include(GoogleTest)
    set(bin ${CMAKE_BINARY_DIR}/@BIN@)
    add_test(NAME names COMMAND ${bin}/names)
    set_tests_properties(names PROPERTIES ENVIRONMENT FAILING=S.B)
    add_test(NAME script COMMAND sh -c "touch ran")
    add_subdirectory(sub)"""


def configure(rig, generator="Ninja", folder="bin"):
    (rig.folder / "top/sub").mkdir(parents=True)
    (rig.folder / "top/CMakeLists.txt").write_text(PROJECT.replace("@BIN@", folder))
    (rig.folder / "top/sub/CMakeLists.txt").write_text("add_test(NAME inner COMMAND true)")
    subprocess.run(["cmake", "-S", "top", "-B", "top/build", "-G", generator], cwd=rig.folder,
                   check=True, capture_output=True)
    return rig.folder / "top/build"


CASES = {"S.A": "passed", "S.B": "failed", "S.C": "passed"}
EVERYTHING = {**CASES, "script": "passed", "inner": "passed"}


@pytest.mark.parametrize("path, statuses", [
    ("top/build", EVERYTHING), ("top", EVERYTHING), (".", EVERYTHING), ("top/build/bin", CASES),
    ("top/build/sub", {"inner": "passed"})])
def test_a_folder_above_or_below_the_build(gpurig, path, statuses):
    copy_of(NAMES, configure(gpurig) / "bin/names")
    run = gpurig.run(path)
    assert (run.statuses, len(run.report["tests"]), run.stderr) == (statuses, len(statuses), "")


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
def test_a_moved_or_copied_build_runs_where_it_is(gpurig, relocate):
    build = configure(gpurig)
    copy_of(NAMES, build / "bin/names")
    relocate(build, gpurig.folder / "artifact")
    run = gpurig.run("artifact")
    assert (run.statuses, run.errors, run.stderr) == (EVERYTHING, "", "")
    assert run.tests["S.B"]["binary"] == "artifact/bin/names"
    assert (gpurig.folder / "artifact/ran").exists() and not (build / "ran").exists()


@pytest.mark.parametrize("built, path, runs", [
    (["Release"], "top/build", 1), (["Debug", "Release"], "top/build", 2),
    (["Debug", "Release"], "top/build/Release", 1)])
def test_only_the_configurations_that_were_built_count(gpurig, built, path, runs):
    build = configure(gpurig, "Ninja Multi-Config", "$<CONFIG>")
    for configuration in built:
        copy_of(NAMES, build / configuration / "names")
    run = gpurig.run(path)
    assert (run.statuses, run.errors) == (EVERYTHING, "")
    assert len(run.report["tests"]) == 3 * runs + 2


def test_a_configuration_is_known_by_its_own_files(gpurig):
    (gpurig.folder / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.25)
        project(subject NONE)
        enable_testing()
        add_test(NAME shell COMMAND sh -c "${CMAKE_BINARY_DIR}/$<CONFIG>/names && exit 3")
        add_test(NAME tool COMMAND true CONFIGURATIONS Debug)""")
    subprocess.run(["cmake", "-B", "build", "-G", "Ninja Multi-Config"], cwd=gpurig.folder,
                   check=True, capture_output=True)
    copy_of(NAMES, gpurig.folder / "build/Release/names")
    run = gpurig.run("build")
    assert run.statuses["shell"] == "failed" and "code 3" in run.tests["shell"]["message"]
    assert "tool" not in run.statuses and "Debug, RelWithDebInfo" in run.stderr


def test_a_build_with_no_configuration_built_is_an_error(gpurig):
    configure(gpurig, "Ninja Multi-Config", "$<CONFIG>")
    run = gpurig.run("top/build")
    assert run.code == 1 and "names" in run.errors and "not been built" in run.errors


def test_a_folder_that_ctest_cannot_read_is_red(gpurig):
    build = configure(gpurig)
    copy_of(NAMES, build / "bin/names")
    (build / "sub/CTestTestfile.cmake").write_text("include(absent.cmake)")
    run = gpurig.run("top")
    assert run.code == 1 and "absent.cmake" in run.errors
