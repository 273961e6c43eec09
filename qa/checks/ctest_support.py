"""Writes CTest folders by hand, and asks the real ctest for its verdicts."""

import subprocess
import xml.etree.ElementTree as ElementTree


def literal(word):
    return f"[==[{word}]==]"


def entry(name, *command, **properties):
    """A command of one word with spaces in it is for the shell."""
    if len(command) == 1 and " " in str(command[0]):
        command = ("sh", "-c", *command)
    text = f"add_test({literal(name)} {' '.join(map(literal, command))})\n"
    for key, value in properties.items():
        value = ";".join(map(str, value)) if isinstance(value, list) else value
        text += f"set_tests_properties({literal(name)} PROPERTIES {key} {literal(value)})\n"
    return text


def write_build(rig, *entries, name="build"):
    folder = rig.folder / name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "CTestTestfile.cmake").write_text("".join(entries))
    return folder


def write_script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def ask_ctest(rig, folder, *options):
    """Whether ctest is green, and each entry's "passed", "failed", "skipped" or "disabled"."""
    report = rig.folder / "ctest.xml"
    result = subprocess.run(["ctest", "--output-junit", report, *options], cwd=folder, env=rig.env,
                            capture_output=True, text=True, errors="replace")
    verdicts = {}
    for case in ElementTree.parse(report).iter("testcase"):
        skipped = case.find("skipped")
        on_purpose = skipped is not None and skipped.get("message").startswith("SKIP_")
        verdicts[case.get("name")] = {"run": "passed", "disabled": "disabled"}.get(
            case.get("status"), "skipped" if on_purpose else "failed")
    return result.returncode == 0, verdicts
