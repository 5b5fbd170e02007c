"""The part of `make lint` that keeps what is particular to a machine in arch/. It runs on a copy of the sources."""
import os
import shutil

import pytest

from harness import ROOT, run


@pytest.fixture
def checkout(tmp_path):
    return shutil.copytree(ROOT, tmp_path / "copy", ignore=shutil.ignore_patterns(".git", "build", "docs", "examples"))


def lint(checkout, goal):
    return run("-s", "-C", checkout, "-f", "scripts/build.mk", "BUILD=build", "PYTHON=/usr/bin/python3", goal, program="make",
               env={**os.environ, "MAKEFLAGS": ""})


def prepend(path, line):
    path.write_text(f"{line}\n{path.read_text()}")


ADDITIONS = [
    ("runtime/follow/hold.c", "uint64_t pc = saved.rip;", "a register's name"),
    ("probes/probes.c", "int first = SAVED_RDI;", "a register's name"),
    ("runtime/tracee.c", "struct user_regs_struct saved;", "a register's name"),
    ("tapsets/functions.tp", 'function result() { return register("rax") }', "a register's name"),
    ("tools/profile/sampler/sampler.tp.in", 'function frame() { return register("r14") }', "a register's name"),
    ("runtime/follow/waits.c", "int link = SAVED_X30;", "a register's name"),
    ("tapsets/user.tp", 'function first() { return register("w0") }', "a register's name"),
    ("runtime/core/format.c", "uint64_t flags = saved.pstate;", "a register's name"),
    ("codegen/module.c", 'const char *thread = "tpidr_el0";', "a register's name"),
    ("codegen/layout.c", "int type = R_AARCH64_CALL26;", "a machine's name"),
    ("debuginfo/code/frames.c", "ZydisDecoder decoder;", "Zydis"),
    ("codegen/link.c", "int type = R_X86_64_PC32;", "a machine's name"),
    ("runtime/region.c", '#include "arch/x86_64/registers.h"', "a machine's name"),
    ("runtime/core/hit.c", '__asm__ volatile("pause");', "inline assembly"),
    ("runtime/core/heap.c", '    __asm__("nop");', "inline assembly"),
    ("runtime/core/core.h", '#define TRAP() asm("ud2")', "inline assembly"),
    ("abi/common.h", "#define PAGE_BYTES (1 << 13)", "a page size"),
    ("tapsets/kernel/vm.tp", "function page_bytes() { return 4096 }", "a page size")]


def test_each_kind_of_addition_fails_the_lint(checkout):
    for file, line, _ in ADDITIONS:
        prepend(checkout / file, line)
    (checkout / "runtime/entry.S").write_text("ret\n")
    result = lint(checkout, "lint")
    expected = {f"{file}:1: {what} belongs in arch/" for file, _, what in ADDITIONS}
    expected.add("runtime/entry.S: a file of assembly belongs in arch/")
    assert (result.returncode, {line for line in result.stderr.splitlines() if not line.startswith("make")}) == (2, expected)


def test_the_sources_pass_and_arch_may_have_it_all(checkout):
    for _, line, _ in ADDITIONS:
        prepend(checkout / "arch/x86_64/patch/flow.c", line)
    prepend(checkout / "runtime/core/hit.c", '__asm__ volatile("" ::: "memory");\nextern int count __asm__("other_name");')
    result = lint(checkout, "lint-machine")
    assert (result.returncode, result.stderr) == (0, "")
