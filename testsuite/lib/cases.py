"""Tests that are data: NAME.tp, with NAME.out and perhaps NAME.args, NAME.status and NAME.MACHINE.out. Also seeds for random programs."""
import dataclasses
import pathlib
import re
import shlex

import pytest

from harness import GUEST_MACHINE, SUITE


@dataclasses.dataclass
class Case:
    path: pathlib.Path

    def part(self, suffix, default=""):
        file = self.path.with_suffix(suffix)
        return file.read_text() if file.exists() else default

    @property
    def arguments(self):
        return shlex.split(self.part(".args"))

    @property
    def expected(self):
        return self.part(f".{GUEST_MACHINE}.out", self.part(".out")), int(self.part(".status", "0"))

    @property
    def is_one_handler(self):
        text = self.path.read_text()
        return len(re.findall(r"\bprobe [a-z]", text)) == 1 and re.search(r"^probe (oneshot|begin) \{", text, re.M)

    def moved_to(self, point, guard=""):
        """The script with its one handler on another probe point."""
        return re.sub(r"^probe (oneshot|begin) \{", lambda _: f"probe {point} {{ {guard} exit();", self.path.read_text(),
                      flags=re.M)

    def __str__(self):
        return self.path.stem


CASES = [Case(path) for folder in ("conformance", "cases") for path in sorted((SUITE / "language" / folder).glob("*.tp"))
         if path.with_suffix(".out").exists()]
HANDLER_CASES = [case for case in CASES if case.is_one_handler]


def seeds(quick, thorough):
    return pytest.mark.parametrize("seed", [*range(quick), *[pytest.param(n, marks=pytest.mark.soak) for n in range(quick, thorough)]])


def agrees(result, expected):
    assert (result.stdout, result.returncode) == (expected, 0), result.stderr
