"""The part of `make lint` that keeps includes in their direction. It runs on a copy of the sources."""
import os
import shutil

import pytest

from harness import ROOT, run


@pytest.fixture
def checkout(tmp_path):
    return shutil.copytree(ROOT, tmp_path / "copy", ignore=shutil.ignore_patterns(".git", "build", "docs", "examples"))


def lint(checkout, *options):
    return run("-s", "-C", checkout, "-f", "scripts/build.mk", "BUILD=build", "PYTHON=/usr/bin/python3", *options, program="make",
               env={**os.environ, "MAKEFLAGS": ""})


def test_the_sources_keep_to_their_layers(checkout):
    result = lint(checkout, "lint-layers")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("file, include, complaint", [
    ("runtime/control/drain.c", '"codegen/codegen.h"', "runtime/control may not include from codegen"),
    ("runtime/inprocess/arm.c", '"runtime/follow/state.h"', "runtime/inprocess may not include from runtime/follow"),
    ("kmod/driver.c", "<llvm-c/Core.h>", "kmod may not include from <llvm-c>"),
    ("lang/check/types.c", '"debuginfo/types/ctype.h"', "lang/check may not include from debuginfo"),
    ("tools/top/screen/page.c", '"tools/profile/profile.h"', "tools/top/screen may not include from tools/profile"),
    ("support/map.c", '"../cli/common.h"', "name the file from the top of the tree")])
def test_an_include_the_wrong_way_fails_the_lint(checkout, file, include, complaint):
    (checkout / file).write_text(f"#include {include}\n" + (checkout / file).read_text())
    result = lint(checkout, "lint")
    assert (result.returncode, result.stderr.splitlines()[0]) == (2, f"{file}:1: {complaint}")


def test_so_do_a_full_folder_and_an_unlisted_one(checkout):
    (checkout / "extras").mkdir()
    for name in ["extras/odd.c", *(f"compiler/part{number}.c" for number in range(26))]:
        (checkout / name).touch()
    complaints = lint(checkout, "lint").stderr
    assert "extras/odd.c: its folder is not in the list" in complaints and "compiler: it has " in complaints
