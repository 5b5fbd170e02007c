"""A little of each runtime in Debian's arm64 guest. `make test-arm64` runs the whole of the language's, programs' and kernel's tests."""
import pytest

import foreign
from guest import Guest
from harness import MINE, NOBODY, RUBY, SUITE, check_example_output, command, output, succeeded
from machines import compiler_command
from needs import needs

pytestmark = needs("guest", "arm64-build")
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


@pytest.fixture(scope="module")
def booted_board(public_folder):
    guest = Guest(public_folder, machine="arm64", packages=foreign.SMALL)
    yield guest
    guest.stop()


@pytest.fixture
def board(booted_board):
    yield booted_board
    booted_board.check_log()


def build(board, name):
    compiler, *flags = compiler_command("gcc", "arm64")
    output(*flags, "-O2", "-g", "-D_GNU_SOURCE", "-pthread", "-mbranch-protection=standard", "-o", board.folder / name,
           SUITE / f"targets/kernel/{name}.c", program=compiler)
    return board.folder / name


def check_example(board, examples, class_names, runs):
    line = command(*AS_NOBODY, "env", "HOME=/tmp", board.tscript, "rubystack.tp", "-c", f"{RUBY} factorial.rb 5")
    for _ in range(runs):
        check_example_output(succeeded(board.shell(f"cd {examples}; {line}", seconds=600)), class_names)


def check_program(board, runtime):
    """Threads and a second program each make five requests, and the first program says how many there were, and their sum."""
    paced = build(board, "paced")
    bundle = board.compile(runtime, "-e", f"""global numbers, right
        probe process("{paced}").mark("request") {{ if (user_string($arg2) == sprint("request ", $arg1)) numbers <<< $arg1 }}
        probe process("{paced}").function("serve").return {{ right += $return == @entry($number) + 1 }}
        probe end {{ printdln(" ", @count(numbers), @sum(numbers), right) }}""")
    made, seen = succeeded(board.run_bundle(bundle, "-c", command(paced, 2, 5))).splitlines()
    assert seen == f"{made} {made.split()[0]}" and int(made.split()[0]) >= 15


def check_kernel(board, runtime):
    bundle = board.compile(runtime, "-e", f"""global n
        probe syscall.write.return {{ {MINE} n[sprintd(" ", name, argstr, retstr)]++ }}
        probe kernel.function("vfs_write") {{ {MINE} n[sprintd(" ", symname(caller_addr()), $count)]++ }}
        probe kernel.function("ksys_write").return {{ {MINE} n[sprintd(" ", "return", $fd, $return)]++ }}
        probe end {{ foreach (count = line+ in n) println(line, ": ", count) }}""")
    assert succeeded(board.run_bundle(bundle, "-c", command(build(board, "writes"), 400))).splitlines() == [
        "ksys_write 3: 400", "return 7 3: 300", "return 8 3: 100", 'write 7, "abc", 3 3: 300', 'write 8, "abc", 3 3: 100']


def test_the_example_and_each_runtime(board, examples, class_names):
    """They are one test so that one process runs them, and only one guest is booted."""
    check_example(board, examples, class_names, 1)
    check_program(board, "user")
    for runtime in ("bpf", "kmod"):
        check_kernel(board, runtime)
        check_program(board, runtime)


@pytest.mark.arm64
def test_the_example_fifty_times(board, examples, class_names):
    check_example(board, examples, class_names, 50)
