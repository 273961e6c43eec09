"""A CTest build folder gives its binaries their folder, environment and arguments."""

import subprocess

import pytest

from discover_support import NAMES, copy_of, listed, listing, logged_run, with_names


@pytest.fixture
def configure(gpurig):
    """Configures a project around a ready-made `names` program."""
    def run(body):
        copy_of(NAMES, gpurig.folder / "build" / "names")
        (gpurig.folder / "data").mkdir()
        (gpurig.folder / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.25)\nproject(subject NONE)\nenable_testing()\n"
            "include(GoogleTest)\nadd_executable(names IMPORTED)\n"
            "set_property(TARGET names PROPERTY IMPORTED_LOCATION ${CMAKE_BINARY_DIR}/names)\n"
            "set(data ${CMAKE_SOURCE_DIR}/data)\n" + body)
        subprocess.run(["cmake", "-S", ".", "-B", "build", "-G", "Ninja"], cwd=gpurig.folder,
                       check=True, capture_output=True)
        return str(gpurig.folder / "data"), str(gpurig.folder / "build")
    return run


def test_folder_environment_and_arguments(gpurig, configure):
    data, _ = configure("""
        add_test(NAME one COMMAND names "a b" --gtest_filter=-S.B --gtest_output=xml:out.xml
                 WORKING_DIRECTORY ${data})
        set_tests_properties(one PROPERTIES ENVIRONMENT FLAVOUR=x=y
                             ENVIRONMENT_MODIFICATION FLAVOUR=path_list_append:z)
        add_test(NAME other COMMAND ${CMAKE_COMMAND} -E touch ${data}/ran)""")
    assert logged_run(gpurig, "build", "--", "more") == [
        (name, data, "x=y:z", "a b more") for name in ["S.A", "S.C"]]
    assert [path.name for path in (gpurig.folder / "data").iterdir()] == ["ran"]


def test_one_binary_registered_twice(gpurig, configure):
    data, build = configure("""
        add_test(NAME small COMMAND names --size=1 --gtest_filter=S.A)
        add_test(NAME small2 COMMAND names --size=1 --gtest_filter=S.B)
        add_test(NAME large COMMAND ${CMAKE_COMMAND} -E env FLAVOUR=big ${CMAKE_COMMAND} -E chdir
                 ${data} $<TARGET_FILE:names> --size=9 --gtest_filter=S.A)""")
    assert logged_run(gpurig, "build") == [
        ("S.A", build, "", "--size=1"), ("S.A", data, "big", "--size=9"),
        ("S.B", build, "", "--size=1")]
    gpurig.run("build", "--shard", "2/2", env={"FAILING": "S.B"})
    assert [(test["binary"], test["name"]) for test in listing(gpurig, "build")] == [
        ("build/names", "S.A"), ("build/names", "S.B"), ("build/names (large)", "S.A")]
    assert listed(gpurig, "build", "--failed") == ["S.B"]


def test_gtest_discover_tests(gpurig, configure):
    with_names(gpurig, "S.A", "S.B", "S.gemm-f16", "S.DISABLED_D")
    data, _ = configure("""
        gtest_discover_tests(names DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 EXTRA_ARGS --quick
                             WORKING_DIRECTORY ${data} PROPERTIES ENVIRONMENT FLAVOUR=usual)
        file(WRITE ${CMAKE_BINARY_DIR}/more.cmake
             "set_tests_properties(S.A PROPERTIES ENVIRONMENT FLAVOUR=special)")
        set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${CMAKE_BINARY_DIR}/more.cmake)
        """)
    assert listed(gpurig, "build", env={"GTEST_FILTER": "S.B"}) == ["S.B"]
    assert logged_run(gpurig, "build") == [
        ("S.A", data, "special", "--quick"), ("S.B", data, "usual", "--quick"),
        ("S.gemm-f16", data, "usual", "--quick")]
    assert {(test["binary"], test["disabled"]) for test in listing(gpurig, "build")} == {
        ("build/names", False), ("build/names", True)}


def test_a_disabled_entry_and_an_unregistered_binary(gpurig, configure):
    configure("add_test(NAME one COMMAND names)\nset_tests_properties(one PROPERTIES DISABLED ON)")
    copy_of(NAMES, gpurig.folder / "build" / "unregistered")
    assert {(test["binary"], test["disabled"]) for test in listing(gpurig, "build")} == {
        ("build/names", True), ("build/unregistered", False)}


def test_a_ctest_that_fails_is_pointed_out(gpurig):
    copy_of(NAMES, gpurig.folder / "build" / "names")
    (gpurig.folder / "build" / "CTestTestfile.cmake").write_text("not cmake (")
    result = gpurig("list", "build")
    assert "3 tests" in result.stdout and "without CTest's arguments" in result.stderr


def test_entries_that_start_the_binary_through_another_program(gpurig, configure):
    _, build = configure("""
        add_test(NAME run COMMAND env FLAVOUR=env timeout 60 $<TARGET_FILE:names> --size=1)
        add_test(NAME named COMMAND cp $<TARGET_FILE:names> elsewhere)""")
    assert logged_run(gpurig, "build", "--filter", "S.A") == [("S.A", build, "env", "--size=1")]


def test_tests_that_a_list_of_names_misses_are_pointed_out(gpurig, configure):
    configure("add_test(NAME a COMMAND names --gtest_filter=S.A)\n"
              "add_test(NAME b COMMAND names --gtest_filter=S.B --other)")
    assert gpurig("list", "build").stderr.count("CTest leaves out 1 test of build/names") == 1
    assert len(listed(gpurig, "build/names", "build")) == 3


def test_a_reproducing_command_keeps_what_ctest_has(gpurig, configure):
    data, _ = configure("""
        add_test(NAME good COMMAND names)
        add_test(NAME bad COMMAND names --size=9 WORKING_DIRECTORY ${data})
        set_tests_properties(bad PROPERTIES ENVIRONMENT FAILING=S.B)""")
    [failed] = [test for test in gpurig.run("build").report["tests"] if test["status"] == "failed"]
    log = gpurig.folder / "log"
    again = subprocess.run(failed["reproduce"], shell=True, cwd=gpurig.folder, capture_output=True,
                           env={**gpurig.env, "LOG": str(log)})
    assert (again.returncode, log.read_text()) == (1, f"S.B|{data}||--size=9\0")
    mistyped = gpurig("list", "build", "--binary", "build/name")
    assert mistyped.code == 2 and "did you mean 'build/names'?" in mistyped.stderr
