"""Targets that use ptrace themselves: LeakSanitizer, crash handlers and debuggers."""
import re

import pytest

from harness import command, output, run
from needs import USER_AND_BPF, needs

COUNT = 'global n; probe process.mark("hit") { n++ } probe end { println(n) }'
BAD_READS = 'global n; probe process.mark("hit") { try { println(user_int64_error($arg1 << 12)) } catch { n++ } } probe end { println(n) }'
ASAN = "-fsanitize=address"
CLANG_LIBRARIES = "-Wl,-rpath,/usr/lib/llvm-19/lib/clang/19/lib/linux"
SANITIZED = [pytest.param(compiler, flags, id=" ".join([compiler, *flags[:3]])) for compiler, *flags in [
    ["gcc", ASAN], ["gcc", ASAN, "-static-libasan", "-s"], ["gcc", "-fsanitize=leak"],
    ["clang", ASAN, "-s"], ["clang", ASAN, "-shared-libasan", "-g0", CLANG_LIBRARIES], ["clang", "-fsanitize=leak"]]]


def check_no_leak(text):
    found, passed, counted = text.split()
    assert (found, counted) == ("0", passed)


@pytest.mark.parametrize("compiler, flags", SANITIZED)
def test_leak_checks_lose_no_hit(build_target, compiler, flags):
    check_no_leak(output("-e", COUNT, "-c", command(build_target("leak_checked", *flags, compiler=compiler))))


@needs("bpf")
def test_leak_checks_beside_uprobes(build_target):
    check_no_leak(output("--runtime=bpf", "-e", COUNT, "-c", command(build_target("leak_checked", ASAN))))


def test_bad_reads_stay_safe_around_a_leak_check(build_target, as_user):
    check_no_leak(output("-e", BAD_READS, "-c", command(build_target("leak_checked", ASAN)), **as_user))


def test_a_leak_is_still_found(build_target):
    program = build_target("leak_checked", ASAN)
    expected, = re.findall("SUMMARY.*", run("leak", program=program).stderr)
    result = run("-e", COUNT, "-c", command(program, "leak"))
    check_no_leak(result.stdout)
    assert expected in result.stderr


@pytest.mark.parametrize("runtime", USER_AND_BPF)
@pytest.mark.parametrize("way", ["self", "parent", "parent-until-exit", "thread", "child", "volunteer"])
def test_a_program_traces_its_family(build_target, runtime, way):
    result = run(f"--runtime={runtime}", "-e", COUNT, "-c", command(build_target("tracer"), way))
    assert (result.returncode, result.stdout) == (0, "traced\n2\n"), result.stderr
    assert way == "self" or runtime != "user" or "not probed while 'tracer' traces them" in result.stderr


@pytest.mark.parametrize("debugger, sign", [("strace -f -e trace=exit_group", "exit_group(0)"),
                                            ("gdb -nx -batch -ex 'break main' -ex run -ex continue --args", "exited normally")])
def test_a_debugger_runs_under_the_command(hits, debugger, sign):
    """Only the second run of the program is ours."""
    result = run("-e", COUNT, "-c", command("sh", "-c", f"{debugger} {hits} 1 5 >&2; {hits} 1 7"))
    assert (result.returncode, result.stdout) == (0, "7\n"), result.stderr
    assert sign in result.stderr
