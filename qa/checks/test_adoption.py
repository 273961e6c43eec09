"""Other projects use gpurig from an install, from its packages and through FetchContent."""

import json
import re
import shutil

import pytest

from projects import EXAMPLE, Project, call, build_setting
from support import BUILD, SOURCE, build_features, fake_gpus

pytestmark = pytest.mark.slow

CPU_TIER = {"Shares.SpreadTheRemainder_CpuOnly": "passed"}
GPU_TESTS = ["Sum.AddsOnOneDevice_SingleGpu", "Sum.AddsTheShares_MultiDevice"]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An install that has since been moved."""
    folder = tmp_path_factory.mktemp("install")
    call("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    call("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    return folder


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    """The working tree as a repository, so that uncommitted changes are checked too."""
    folder = tmp_path_factory.mktemp("git") / "gpurig"
    shutil.copytree(SOURCE, folder, ignore=shutil.ignore_patterns(".*", "build", "build-*"))
    call("git", "init", "--initial-branch=main", folder)
    call("git", "add", ".", cwd=folder)
    call("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "All",
         cwd=folder)
    return folder.as_uri()


def check_example(folder, gpurig, launcher, cuda=None, **variables):
    cuda = "cuda" in build_features() if cuda is None else cuda
    example = Project(folder, EXAMPLE)
    if cuda:
        example.env["CUDACXX"] = build_setting("CMAKE_CUDA_COMPILER")
    example.configure(EXAMPLE_CUDA=cuda, **variables)
    example.compile()
    gpu_tests = GPU_TESTS if cuda else []
    assert example.ctest(env=gpurig.env) == {**CPU_TIER, **dict.fromkeys(gpu_tests, "skipped")}

    report = folder / "report.json"
    call(example.build / launcher, "run", "--virtual", "--json", report, example.build,
         env=gpurig.env)
    tests = json.loads(report.read_text())["tests"]
    assert {test["name"]: (test["status"], test["device_kind"]) for test in tests} == {
        **dict.fromkeys(CPU_TIER, ("passed", "none")),
        **dict.fromkeys(gpu_tests, ("passed", "emulated"))}
    return example


def test_example_from_the_install(tmp_path, gpurig, installed):
    example = check_example(tmp_path, gpurig, installed / "bin/gpurig", CMAKE_PREFIX_PATH=installed)
    example.configure(GPURIG_TEST_OPTIONS="--virtual")
    assert set(example.ctest(env=gpurig.env).values()) == {"passed"}


@pytest.mark.cuda
def test_example_without_the_cuda_language(tmp_path, gpurig, installed):
    check_example(tmp_path, gpurig, installed / "bin/gpurig", cuda=False,
                  CMAKE_PREFIX_PATH=installed)


def test_example_from_the_deb(tmp_path, gpurig, packages):
    (deb,) = packages.glob("*.deb")
    assert "libstdc++6" in call("dpkg-deb", "--field", deb, "Depends").stdout
    call("dpkg-deb", "--extract", deb, tmp_path / "root")
    prefix = tmp_path / "root/usr"
    check_example(tmp_path, gpurig, prefix / "bin/gpurig", CMAKE_PREFIX_PATH=prefix)


def test_example_from_a_git_url(tmp_path, gpurig, git_url):
    example = check_example(tmp_path, gpurig, "_deps/gpurig-build/bin/gpurig",
                            GPURIG_GIT_URL=git_url, GPURIG_OPTIMIZE="OFF",
                            CMAKE_CXX_FLAGS="-Wconversion -Werror")
    fetched = example.build / "_deps/gpurig-build"
    assert not [name for name in ("tests", "suites", "subjects") if (fetched / name).exists()]
    call("cmake", "--install", example.build, "--prefix", tmp_path / "prefix")
    assert not (tmp_path / "prefix").exists()


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_the_tarball_holds_the_install(tmp_path, packages, installed):
    (tarball,) = packages.glob("*.tar.gz")
    call("tar", "--extract", "--strip-components=1", "--file", tarball, cwd=tmp_path)
    assert files_under(tmp_path) == files_under(installed)
    assert "1.0.0" in call(tmp_path / "bin/gpurig", "--version").stdout


def test_the_install_names_no_folder_of_the_build(installed):
    for file in installed.rglob("*.cmake"):
        text = file.read_text()
        assert str(SOURCE) not in text and str(BUILD) not in text, file
    for file in [installed / "bin/gpurig", *installed.rglob("*.so*")]:
        paths = re.findall(r"R(?:UN)?PATH.*\[(.*)\]", call("readelf", "-d", file).stdout)
        assert paths in ([], ["$ORIGIN/.."]), file


def test_the_launcher_needs_only_the_language_runtimes(installed):
    dynamic = call("readelf", "-d", installed / "bin/gpurig").stdout
    needed = set(re.findall(r"NEEDED.*\[lib(.*?)\.so", dynamic))
    assert "c" in needed and needed <= {"c", "m", "stdc++", "gcc_s"}


@pytest.mark.cuda
def test_the_preload_exports_no_cpp_symbol(installed):
    symbols = call("nm", "--dynamic", "--defined-only", "--just-symbols",
                   installed / "lib/libgpurig_virtual.so").stdout.split()
    assert "cudaMalloc" in symbols
    assert not [name for name in symbols if name.startswith(("_Z", "ZSTD", "LZ4", "backtrace"))]
    assert not list(installed.glob("lib/libcuda*"))


PARENT = """
project(parent LANGUAGES CXX)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
file(WRITE "${PROJECT_BINARY_DIR}/main.cpp" "int main() {}")
add_executable(before "${PROJECT_BINARY_DIR}/main.cpp")

function(describe_parent file)
  get_cmake_property(names VARIABLES)
  list(FILTER names INCLUDE REGEX "^(CMAKE|CPACK|BUILD)_")
  list(FILTER names EXCLUDE REGEX "^CMAKE_(CURRENT|MATCH|HAVE_LIBC|PARENT_LIST)")
  list(REMOVE_DUPLICATES names)
  get_property(text GLOBAL PROPERTY ENABLED_LANGUAGES)
  foreach(name IN LISTS names)
    string(APPEND text "\\n${name}=${${name}}")
  endforeach()
  file(WRITE "${PROJECT_BINARY_DIR}/${file}" "${text}")
endfunction()

describe_parent(before.txt)
add_subdirectory("${GPURIG}" gpurig)
describe_parent(after.txt)
add_executable(after "${PROJECT_BINARY_DIR}/main.cpp")
add_executable(linked "${PROJECT_BINARY_DIR}/main.cpp")
gpurig_add_test(linked)
"""


def test_a_parent_keeps_its_settings(tmp_path):
    parent = Project(tmp_path, text=PARENT)
    parent.configure(GPURIG=SOURCE)
    assert (parent.build / "after.txt").read_text() == (parent.build / "before.txt").read_text()
    commands = json.loads((parent.build / "compile_commands.json").read_text())
    flags = {re.search(r"(\w+)\.dir", entry["command"])[1]:
             [word for word in entry["command"].split() if re.match("-[OWwfg]|-std=.*20", word)]
             for entry in commands}
    assert flags == {"before": [], "after": [], "linked": []}


def test_a_parent_may_bring_googletest_first(tmp_path):
    googletest = "add_subdirectory(/usr/src/googletest googletest)\n"
    rig = 'add_subdirectory("${GPURIG}" gpurig)\n'
    first = Project(tmp_path / "first", text="project(parent CXX)\n" + googletest + rig)
    first.configure(GPURIG=SOURCE)
    commands = call("ninja", "-C", first.build, "-t", "commands", "gpurig_main").stdout
    (main,) = [line for line in commands.splitlines() if line.endswith("gtest/main.cpp")]
    assert "/usr/src/googletest/googletest/include" in main

    late = Project(tmp_path / "late", text="project(parent CXX)\n" + rig + googletest)
    result = late.configure(GPURIG=SOURCE, check=False)
    assert result.returncode != 0
    assert "Make GoogleTest available before gpurig" in " ".join(result.stdout.split())


@pytest.fixture(scope="module")
def consumer(tmp_path_factory, installed):
    project = Project(tmp_path_factory.mktemp("consumer"), SOURCE / "qa/subjects/adopt")
    project.configure(CMAKE_PREFIX_PATH=installed)
    project.compile()
    return project


def test_ctest_gives_the_right_verdicts_whatever_the_names(gpurig, consumer):
    names = ["a b", "a-b", "a*b", "a;b", "a[b", "a]=]b", 'a"b\\', "${a}@b@$<c>#"]
    assert consumer.ctest("-j2", env=gpurig.env) == {
        "Context.IsWhatCMakeWasTold_CpuOnly": "passed",
        "Devices.One_SingleGpu": "skipped",
        "Devices.Two_MultiDevice": "skipped",
        "Verdict.Fails_CpuOnly": "failed",
        "Verdict.Skips_CpuOnly": "skipped",
        "Verdict.ExitsWithZero_CpuOnly": "failed",
        "Verdict.ExitsWithTheSkipCode_CpuOnly": "failed",
        "Verdict.DISABLED_Off_CpuOnly": "disabled",
        "Odd.a_b_CpuOnly": "failed",
        **{f"Odd.{name}_CpuOnly": "passed" for name in names},
        "never_built": "failed"}


def test_ctest_selects_by_tier_and_label(gpurig, consumer):
    assert consumer.ctest("-L", "multi-device", "-L", "mine", env=gpurig.env) == {
        "Devices.Two_MultiDevice": "skipped"}


def resource_file(gpurig, env):
    path = gpurig.folder / "resources.json"
    path.write_text(gpurig("devices", "--format", "ctest", env=env).stdout)
    return path


@pytest.mark.parametrize("gpus, one, two", [
    (0, "skipped", "skipped"), (1, "passed", "skipped"), (2, "passed", "passed")])
def test_ctest_skips_an_unmet_need(gpurig, consumer, gpus, one, two):
    env = {**gpurig.env, **fake_gpus(gpus)}
    assert consumer.ctest("-R", "Devices", "--resource-spec-file", resource_file(gpurig, env),
                          env=env) == {"Devices.One_SingleGpu": one, "Devices.Two_MultiDevice": two}


def test_a_test_gets_the_gpus_that_ctest_reserved(gpurig, consumer):
    env = {**gpurig.env, **fake_gpus(8), "CUDA_VISIBLE_DEVICES": "1,3,5,7"}
    path = resource_file(gpurig, env)
    resources = json.loads(path.read_text())
    del resources["local"][0]["gpus"][:2]
    path.write_text(json.dumps(resources))
    assert consumer.ctest("-R", "Two", "--resource-spec-file", path, env=env) == {
        "Devices.Two_MultiDevice": "passed"}
    given = (consumer.build / "work here/two.txt").read_text().split(",")
    assert sorted(uuid[:12] for uuid in given) == ["GPU-00000005", "GPU-00000007"]


def test_a_broken_driver_is_no_skip_under_ctest(gpurig, consumer):
    env = {**gpurig.env, **fake_gpus(2), "FAKE_INIT_ERROR": "803"}
    assert set(consumer.ctest("-R", "Devices", env=env).values()) == {"failed"}


def test_a_run_of_the_build_folder_has_ctests_settings(gpurig, consumer):
    result = gpurig.run("--filter", "Context.*", consumer.build)
    assert [test["status"] for test in result.report["tests"]] == ["passed"], result.text


def test_a_multi_configuration_generator(tmp_path, gpurig, installed):
    project = Project(tmp_path, SOURCE / "qa/subjects/adopt")
    project.configure("Ninja Multi-Config", CMAKE_PREFIX_PATH=installed)
    project.compile("--config", "Debug")
    assert project.ctest("-C", "Debug", "-R", "Context", env=gpurig.env) == {
        "Context.IsWhatCMakeWasTold_CpuOnly": "passed"}
    assert set(project.ctest("-C", "Release", env=gpurig.env).values()) == {"failed"}
    run = gpurig.run("--filter", "Context.*", project.build)
    assert list(run.statuses.values()) == ["passed"]
    assert "never_built" in run.errors and "Release" not in run.errors
