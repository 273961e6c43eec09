"""Random CTest folders get the verdicts of the real ctest. GPURIG_SEEDS=N tries more of them."""

import os
import random

import pytest

from ctest_support import ask_ctest, entry, write_build
from scripted import script

PATTERNS = ["alpha", "^alpha", "beta$", "beta\n$", "a.*b", r"\d", "x{2}", "[^a-z]eta", "gam+a|zeta"]
OUTPUTS = ["", "alpha", "alpha\\nbeta\\n", "beta\\r\\n", "1 gamma", "x{2} Beta", "a\\0b"]
# Each is both a GoogleTest test's actions and its name.
CASES = {"Pass": [], "Says": ["say alpha\n"], "Fails": ["fail"], "Skips": ["skip"],
         "Crashes": ["signal 11"], "Exits77": ["exit 77"]}


class Folder:
    """Entries that also check, from the inside, the order and the company that they are given."""

    def __init__(self, rig, seed):
        self.random = random.Random(seed)
        self.binary = script(rig, *[(f"E{number}.{case}", *actions) for number in range(10)
                                    for case, actions in CASES.items()])
        self.trouble = self.random.choice([0, 0, 0.1, 0.3])  # How often an entry is to go wrong.
        self.scripts = []  # Those that will surely run, and leave a trace.
        self.entries = [self.make(number) for number in range(self.random.randint(2, 10))]
        self.random.shuffle(self.entries)

    def chance(self, probability):
        return self.random.random() < probability

    def make(self, number):
        properties = self.relations(number)
        command = (self.googletest if self.chance(0.35) else self.shell)(number, properties)
        if self.chance(self.trouble / 3):
            command = ["./never_built"]
        if self.chance(self.trouble / 3):
            properties["REQUIRED_FILES"] = self.random.choice(["CTestTestfile.cmake", "absent"])
        if self.chance(0.08):
            properties["DISABLED"] = "ON"
        certain = not {"DISABLED", "REQUIRED_FILES", "FIXTURES_REQUIRED"} & properties.keys()
        if command[0] == "sh" and certain:
            self.scripts.append(number)
        return entry(f"E{number}", *command, **properties)

    def relations(self, number):
        """Fixture k is set up by entries below 3k + 2 and cleaned up by the last, so no cycle."""
        properties = {"LABELS": self.random.sample(["red", "green", "blue"], 2)}
        fixture = self.random.randint(0, 1)
        if self.chance(0.5):
            role = "SETUP" if number < 3 * fixture + 2 else "REQUIRED" if number < 7 else "CLEANUP"
            properties[f"FIXTURES_{role}"] = f"F{fixture}"
        if number > 0 and self.chance(0.3):
            properties["DEPENDS"] = f"E{self.random.randrange(number)}"
        for name, value in [("RESOURCE_LOCK", "disk"), ("RUN_SERIAL", "ON"), ("PROCESSORS", 3)]:
            if self.chance(0.2):
                properties[name] = value
        return properties

    def verdict_properties(self, properties, patterns):
        for kind in ["PASS", "FAIL", "SKIP"]:
            if self.chance(0.1 if kind == "SKIP" else self.trouble):
                properties[f"{kind}_REGULAR_EXPRESSION"] = self.random.sample(patterns, 2)
        if self.chance(0.2):
            properties["SKIP_RETURN_CODE"] = 77

    def shell(self, number, properties):
        steps = ["code=0", f"touch running.{number}"]
        if "RESOURCE_LOCK" in properties:
            steps.append("mkdir lock || code=9; sleep 0.03; rmdir lock")
        if "RUN_SERIAL" in properties:
            steps.append('sleep 0.03; [ "$(ls running.* | wc -l)" = 1 ] || code=9')
        earlier = int(properties.get("DEPENDS", "E-1")[1:])
        if earlier in self.scripts:
            steps.append(f"[ -e done.{earlier} ] || [ -n \"$SOME\" ] || code=9")
        steps.append(f"printf '{self.random.choice(OUTPUTS)}'; sleep 0.01; rm running.{number}")
        steps.append(f"touch done.{number}")
        end = "exit $code"
        if self.chance(0.15):
            end, properties["WILL_FAIL"] = "exit $((3 - code / 3))", "ON"
        if self.chance(self.trouble):
            end = self.random.choice(
                ["exit 1", "exit 77", "exit 0", "kill -SEGV $$", "exec sleep 9"])
        if "sleep" in end:
            properties["TIMEOUT"] = 1
        self.verdict_properties(properties, PATTERNS)
        return ["sh", "-c", "\n".join([*steps, end])]

    def googletest(self, number, properties):
        case = self.random.choice(
            list(CASES) if self.chance(3 * self.trouble) else ["Pass", "Says"])
        self.verdict_properties(properties, ["alpha", "OK \\]", "FAILED", "zeta"])
        if case == "Skips":
            properties["SKIP_REGULAR_EXPRESSION"] = r"\[  SKIPPED \]"
        if self.chance(self.trouble):
            properties["WILL_FAIL"] = "ON"
        if self.chance(0.3):
            properties["TIMEOUT"] = 60
        return [self.binary, f"--gtest_filter=E{number}.{case}"]


def verdicts_of(run):
    """By entry. With no GPU test, whatever gpurig did not run is a failure to CTest."""
    kept = ("passed", "skipped", "disabled")
    return {name.split(".")[0]: status if status in kept else "failed"
            for name, status in run.statuses.items()}


@pytest.mark.parametrize("seed", range(int(os.environ.get("GPURIG_SEEDS", 40))))
def test_the_verdicts_are_ctests(gpurig, seed):
    entries = Folder(gpurig, seed).entries
    label = ["red", "^(green|blue)$"][seed % 2] if seed % 4 == 3 or seed % 8 == 2 else None
    gpurig.env["SOME"] = label or ""
    green, expected = ask_ctest(gpurig, write_build(gpurig, *entries, name="theirs"), "-j3",
                                *(["-L", label] if label else []))
    run = gpurig.run("--jobs=3", write_build(gpurig, *entries),
                     *(["--label", label] if label else []))
    assert verdicts_of(run) == expected, "".join(entries)
    nothing_passed = "passed" not in expected.values()
    assert run.code == (1 if not green else 4 if nothing_passed else 0), "".join(entries)
