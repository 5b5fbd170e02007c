"""process.begin and its kin, the target's family and arguments, and --user."""
import os
import shutil

import pytest

from harness import NOBODY, TSCRIPT, attached, children, command, failure, output, run, running, trace
from needs import USER_AND_BPF, needs

LIVES = """probe process.begin { log("begin " . execname()) } probe process.end { log("end " . execname()) }
           probe process.thread.begin { log("thread begin") } probe process.thread.end { log("thread end") }"""
FAMILY = """global n probe process.mark("hit") { n[target_set_pid(pid()), target_set_pid(stp_pid())]++ }
            probe end { printdln(" ", n[1, 0], target_set_pid(-1), target_set_pid(1 << 40)) }"""
ARGUMENTS = """probe process.mark("hit") {
                   printdln("|", cmdline_args(1, -1, ","), cmdline_args(1, 2, ""), cmdline_arg(3), cmdline_arg(9),
                            cmdline_str() == cmdline_arg(0) . " renamed \\"\\" a b"); exit() }"""


@pytest.fixture(params=USER_AND_BPF)
def runtime(request):
    return f"--runtime={request.param}"


def test_they_come_before_the_first_hit_and_after_the_last(hits, runtime):
    script = LIVES + ' probe process.mark("hit") { log("hit") }'
    assert output(runtime, "-e", script, "-c", f"{hits} 1 2; exit").splitlines() == [
        "begin sh", "begin sh", "end sh", "begin hits", "thread begin", "hit", "hit", "thread end", "end hits", "end sh"]


def test_every_beginning_has_an_end(build_target, as_user):
    script = """global alive, begun probe process.begin, process.thread.begin { alive[tid()]++; begun++ }
                probe process.end, process.thread.end { alive[tid()]-- }
                probe end { foreach (t in alive) odd += alive[t] != 0; printdln(" ", begun, odd) }"""
    for mode, begun in [("children", 6), ("spawn", 3), ("exec_from_thread", 3), ("killed_children", 31)]:
        assert trace(script, build_target("processes"), mode, **as_user) == f"{begun} 0\n"


def test_they_share_globals_with_markers(hits):
    script = """global n probe process.mark("hit") { n[tid()]++ } probe process.thread.end { println(n[tid()]); delete n[tid()] }"""
    assert trace(script, hits, 8, 100000) == "100000\n" * 8


def test_a_path_and_the_context(hits):
    script = f"""probe process("{hits}").begin, process("{hits}").end {{
                     printdln(" ", cmdline_str(), ppid() == target(), pid() == tid(), uid()) }}"""
    assert output("-e", script, "-c", f"true; {hits} 1 1; env true") == f"{hits} 1 1 1 1 {os.getuid()}\n" * 2


def test_processes_that_were_there_already(build_target):
    with running(build_target("busy"), 1) as target:
        first_child, = children(target.pid)
        with attached('probe process.begin { println(pid()) } probe process.thread.begin { log("thread") }', target.pid) as tracer:
            pass
        assert tracer.out.split() == [str(target.pid)] + ["thread"] * 5 + [str(first_child)]


def test_they_need_a_target():
    assert "add -c COMMAND or -x PID" in failure("-e", "probe process.begin { }")


def test_the_target_set_in_process(build_target, as_user):
    assert trace(FAMILY, build_target("processes"), "children", **as_user) == "4000 0 0\n"


def test_the_target_set_in_the_kernel(build_target, in_kernel):
    assert in_kernel(FAMILY, "-c", command(build_target("processes"), "children")).stdout == "4000 0 0\n"


def test_arguments_in_process(build_target):
    assert trace(ARGUMENTS, build_target("processes"), "renamed", "", "a b") == 'renamed,"",a b|renamed""|a b||1\n'
    script = 'probe process.begin { log(cmdline_arg(2)) } probe begin { log("[" . cmdline_str() . "]") }'
    assert run("-e", script, "-c", command("true", "x" * 5000, "after")).stdout == "[]\nafter\n"


def test_arguments_in_the_kernel(build_target, in_kernel):
    result = in_kernel(ARGUMENTS, "-c", command(build_target("processes"), "renamed", "", "a b"))
    assert result.stdout == 'renamed,"",a b|renamed""|a b||1\n'


@needs("root")
@pytest.mark.parametrize("user", ["nobody", NOBODY])
def test_running_the_command_as_another_user(hits, runtime, user):
    script = 'probe process.mark("hit") { printdln(" ", uid(), euid(), gid()) }'
    lines = output(runtime, "--user", user, "-e", script, "-c", f"echo $USER $HOME; id -G; {hits} 1 1").splitlines()
    assert lines == ["nobody /nonexistent", str(NOBODY), f"{NOBODY} {NOBODY} {NOBODY}"]


@needs("root")
@pytest.mark.parametrize("as_user", ["ordinary"], indirect=True)
def test_mistakes_with_users(as_user):
    assert "no user 'no-such-user'" in failure("--user", "no-such-user", "-e", LIVES, "-c", "true")
    assert "only root can" in failure("--user", "root", "-e", LIVES, "-c", "true", **as_user)
    assert "there is none" in failure("--user", "nobody", "-e", LIVES)


@needs("root")
@pytest.mark.parametrize("as_user", ["ordinary"], indirect=True)
def test_a_setuid_command(hits, public_folder, as_user):
    program = shutil.copy(hits, public_folder / "setuid")
    os.chmod(program, 0o4755)
    try:
        message = run("-e", 'probe process.mark("hit") ? { }', "-c", command(program, 1, 1), **as_user).stderr
    finally:
        os.unlink(program)
    assert "'setuid' is setuid, so it is not probed" in message and "run tscript as root" in message


def test_uprobes_take_over_where_ptrace_is_forbidden(hits, host_bpf):
    result = run("-f", "-o", "/dev/null", "-e", "trace=none", TSCRIPT, "-e", 'global n probe process.mark("hit") { n++ }', "-c",
                 command(hits, 2, 500), program="strace")
    assert (result.stdout, result.returncode, "using uprobes" in result.stderr) == ("n=1000\n", 0, True)
