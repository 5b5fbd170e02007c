"""The arguments, results and entries of calls, over a trace."""
import pytest

from harness import failure, trace
from traces import SAMPLE, record, replay


def test_the_arguments_and_result_of_a_system_call():
    script = """probe syscall.write { if (pid() == target()) printdln(" ", int_arg(1), pointer_arg(2) == $buf, ulong_arg(3)) }
        probe syscall.write.return { if (pid() == target()) printdln(" ", returnval(), returnstr(2)) }"""
    assert replay(SAMPLE, script) == "1 1 2\n2 0x2\n"


@pytest.mark.parametrize("point, call", [
    ("syscall.write", "uaddr()"), ("syscall.write", 'register("rdi")'), ('kernel.trace("sched_switch")', "int_arg(1)"),
    ('event("syscall_exit_write")', "returnval()"), ('process.mark("event")', "int_arg(1)"), ("begin", "returnval()")])
def test_what_was_not_recorded(point, call):
    assert "[not-recorded]" in failure("--replay", SAMPLE, "-e", f"probe {point} {{ print({call}) }}")


@pytest.mark.parametrize("entry", ["", ".call"])
def test_a_return_is_paired_with_its_entry(build_target, tmp_path, entry):
    program = build_target("calls", "-g")
    point = 'process.function("recurse")'
    script = f'probe {point}.return {{ printdln(" ", @entry($depth), $$return, @entry(gettimeofday_ns()) <= gettimeofday_ns()) }}'
    record(tmp_path, f"{point}{entry},{point}.return", program, "recurse", 2)
    expected = "0 return=0x0 1\n1 return=0x3 1\n2 return=0x6 1\n"
    assert replay(tmp_path, script) == trace(script, program, "recurse", 2).replace("total 6\n", "") == expected


def test_an_entry_that_was_not_recorded(build_target, tmp_path):
    point = 'process.function("recurse").return'
    record(tmp_path, point, build_target("calls", "-g"), "recurse", 2)
    assert "must have been recorded" in failure("--replay", tmp_path, "-e", f"probe {point} {{ print(@entry(tid())) }}")
