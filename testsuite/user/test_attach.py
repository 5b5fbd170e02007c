"""-x: attaching to a running process, and leaving it as it was."""
import os
import pathlib
import random
import re
import shutil
import signal
import time

import pytest

from harness import (BUILDS, TSCRIPT, attached, children, controller_of, failure, is_gone, output, run, running, start,
                     succeeded, wait_until)
from needs import needs

COUNT = 'global n probe process.mark("asked") { n++ } probe process.mark("hit") ? { } probe end { println(n) }'
WORK = """global a probe process.mark("*") { a[tid()] = a[tid()] + $arg1; if ($arg1 % 65536 == 7) user_long(0x7000dead0000) }
          probe end { foreach (t in a) n++; println(n) }"""


@pytest.fixture
def busy(build_target):
    return build_target("busy")


def status(pid, name):
    return pathlib.Path(f"/proc/{pid}/status").read_text().split(f"\n{name}:")[1].split()[0]


def same_user(options):
    return {name: value for name, value in options.items() if name != "program"}


@pytest.mark.parametrize("compiler, flags", BUILDS)
def test_a_process_and_its_children(build_target, compiler, flags):
    with running(build_target("busy", *flags, compiler=compiler), 2) as target:
        target.ask("look")
        before = target.ask("look")
        with attached(COUNT, target.pid) as tracer:
            assert target.ask("look").startswith("semaphores 1 1, code patched")
            assert target.ask("fire") == "fired"
        assert (tracer.out, tracer.err, target.ask("look")) == ("3000\n", "", before)


def test_two_processes(busy, as_user):
    with running(busy, 1, **same_user(as_user)) as first, running(busy, 0, **same_user(as_user)) as second:
        script = COUNT + " probe end { println(target()) }"
        with attached(script, first.pid, second.pid, first.pid, **as_user) as tracer:
            first.ask("fire"), second.ask("fire")
        assert (tracer.out, tracer.err) == (f"6000\n{first.pid}\n", "")


@pytest.mark.parametrize("ending", [["-T", 0.05, "-e", COUNT], ["-e", 'probe process.mark("hit") { exit() }'],
                                    ["-e", COUNT + " probe begin { exit() }"]], ids=["-T", "exit", "begin"])
def test_ways_to_detach(busy, ending):
    with running(busy, 2) as target:
        output(*ending, "-x", target.pid)
        assert target.ask("look").startswith("semaphores 0 0, code intact")
        assert status(target.pid, "TracerPid") == "0"


@pytest.mark.parametrize("script", [COUNT, "probe end { println(0) }"], ids=["traced", "untraced"])
def test_the_run_ends_with_the_process(busy, script):
    with running(busy, 0) as target, start("-e", 'probe begin { log("armed") }' + script, "-x", target.pid) as tracer:
        tracer.stdout.readline()
        target.stdin.close()
        target.stdin = None
        assert (tracer.communicate(), tracer.returncode) == (("0\n", ""), 0)


@pytest.mark.parametrize("cycles", [15, pytest.param(500, marks=pytest.mark.soak)])
def test_many_cycles_under_load(busy, tmp_path, cycles):
    output("-p4", "-m", tmp_path / "work", "-e", WORK)
    with running(busy, 16) as target:
        target.ask("look")
        before = target.ask("look")
        probed = [int(output(tmp_path / "work.tpb", "-T", 0.02, "-x", target.pid)) for _ in range(cycles)]
        assert target.ask("look") == before
        assert max(probed) > 1


@pytest.mark.parametrize("runs", [15, pytest.param(200, marks=pytest.mark.soak)])
def test_a_kill_at_any_moment(busy, tmp_path, runs):
    output("-p4", "-m", tmp_path / "work", "-e", WORK + ' probe begin { log("armed") }')
    chance = random.Random(3)
    with running(busy, 4) as target:
        began = time.monotonic()
        output(tmp_path / "work.tpb", "-T", 0.01, "-x", target.pid)
        span = time.monotonic() - began
        for _ in range(runs):
            with start(tmp_path / "work.tpb", "-x", target.pid) as tracer:
                controller = controller_of(tracer)
                time.sleep(chance.uniform(0, span))
                os.kill(controller, signal.SIGKILL)
                tracer.communicate()  # the supervisor holds standard error until it has gone
            assert target.ask("look").startswith("semaphores 0 0, code intact")
            assert (target.ask("fire"), status(target.pid, "TracerPid")) == ("fired", "0")


def test_a_killed_supervisor_leaves_the_process_running(busy):
    with running(busy, 4) as target:
        with start("-e", 'probe begin { log("armed") }' + COUNT, "-x", target.pid) as tracer:
            tracer.stdout.readline()
            os.kill(children(controller_of(tracer))[0], signal.SIGKILL)
            assert "the supervisor died" in tracer.communicate()[1]
        assert "differs from the file" in run("-e", COUNT, "-x", target.pid).stderr
        assert target.ask("fire") == "fired"


@needs("root")
def test_a_stopped_process_stays_stopped(build_target):
    with running(build_target("confined"), "harmless") as target:
        target.send_signal(signal.SIGSTOP)
        wait_until(lambda: status(target.pid, "State") == "T")
        output("-T", 0.01, "-e", COUNT, "-x", target.pid)
        wait_until(lambda: status(target.pid, "State") == "T")
        with attached(COUNT, target.pid) as tracer:
            target.send_signal(signal.SIGCONT)
            assert target.ask() == "fired"
        assert tracer.out == "1\n"


def test_a_process_that_is_always_starting_others(hits):
    loop = f"echo ready; while ! read -t 0; do {hits} 2 100 || echo harmed; done; echo unharmed"
    with running("bash", "-c", loop) as target:
        for _ in range(10):
            script = 'probe process.mark("hit") ? { if (execname() == "hits") exit() }'
            assert output("-e", script, "-x", target.pid) == ""


def test_a_process_with_no_room_below_its_libraries():
    program = """import mmap, sys
kept = [mmap.mmap(-1, size, mmap.MAP_PRIVATE, 0) for size in [1 << 32] + [4096] * 2000]
print("ready"); input(); print("."); sys.stdin.read(); print("unharmed")"""
    script = 'global n probe process("libc").function("write").call { n++ } probe end { println(n) }'
    with running("/usr/bin/python3", "-u", "-c", program) as target:
        with attached(script, target.pid) as tracer:
            target.ask()
        assert (int(tracer.out) > 0, tracer.err) == (True, "")


def test_tscript_may_be_a_child_of_its_target(hits):
    script = 'probe process.mark("hit") ? { log("hit"); exit() } probe begin { log("armed") }'
    line = f'"$0" -e \'{script}\' -x $$ | {{ read armed; {hits} 1 1; cat; }}'
    assert output("-c", line, TSCRIPT, program="sh") == "hit\n"


@needs("root")
def test_other_namespaces(busy, tmp_path):
    """The program's path means nothing outside."""
    inside = f"mount -t tmpfs none {tmp_path} && cp {busy} {tmp_path}/hidden && exec {tmp_path}/hidden 1"
    with running("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", inside) as target:
        pid, = children(target.pid)
        script = f"""global n probe process("{tmp_path}/hidden").mark("asked") {{ n[pid() == target()]++ }}
                     probe end {{ printdln(" ", n[1], n[0]) }}"""
        with attached(script, pid) as tracer:
            target.ask("fire")
        assert (tracer.out, tracer.err) == ("1000 2000\n", "")
        assert '.mark("asked")' in output("-l", 'process.mark("*")', "-x", pid)


def test_a_program_that_has_been_replaced(busy, public_folder, as_user):
    copy = shutil.copy(busy, public_folder / "replaced")
    with running(copy, 0, **same_user(as_user)) as target:
        os.unlink(copy)
        with attached(COUNT, target.pid, **as_user) as tracer:
            target.ask("fire")
        assert tracer.out == "3000\n"


@needs("root")
@pytest.mark.parametrize("mode, complaint", [("strict", "strict seccomp mode"), ("deadly", "seccomp filter forbids")])
def test_seccomp_that_would_kill_is_refused(build_target, mode, complaint):
    with running(build_target("confined"), mode) as target:
        message = failure("--runtime=user", "-e", COUNT, "-x", target.pid)
        assert complaint in message and "--runtime=bpf" in message
        assert target.ask() == "fired"


@needs("root")
def test_a_write_needs_no_call_that_a_filter_would_kill_for(build_target):
    with running(build_target("confined", "-g"), "harmless") as target:
        script = 'probe process.mark("asked") { try { __user_store(0, 1, 0) } catch { log("no such address") } }'
        with attached(script, target.pid, arguments=["-g", "--runtime=user"]) as tracer:
            assert target.ask() == "fired"
        assert (tracer.out, tracer.err) == ("no such address\n", "")


@pytest.mark.parametrize("mode, says", [("harmless", ""), ("strict", "using uprobes")])
def test_seccomp_with_a_way_round(build_target, host_bpf, mode, says):
    with running(build_target("confined"), mode) as target:
        with attached(COUNT, target.pid) as tracer:
            target.ask(), target.ask()
        assert (tracer.out, bool(tracer.err), says in tracer.err) == ("2\n", bool(says), True)


def test_uprobes_take_over_under_a_debugger(busy, host_bpf):
    with running("strace", "-f", "-o", "/dev/null", "-e", "trace=none", busy, 0) as debugger:
        pid, = children(debugger.pid)
        assert "'strace'" in failure("--runtime=user", "-e", COUNT, "-x", pid)
        with attached(COUNT, pid) as tracer:
            debugger.ask("fire")
        assert int(tracer.out) >= 2000
        assert "using uprobes" in tracer.err and "gets later are not probed" in tracer.err


def test_a_second_run_on_the_same_sites_is_refused(busy):
    with running(busy, 1) as target, attached(COUNT, target.pid):
        assert "another run of tscript" in failure("-e", COUNT, "-x", target.pid)


def test_on_bpf(busy, host_bpf):
    script = COUNT + """ global forks probe kernel.trace("sched_process_fork") { if (target_set_pid(pid())) forks++ }
                         probe end { println(forks) }"""
    with running(busy, 0) as target:
        with attached(script, target.pid) as tracer:
            target.ask("fire")
        assert (tracer.out, tracer.err) == ("3000\n1\n", "")
        assert target.ask("look").startswith("semaphores 0 0, code intact")


@pytest.mark.parametrize("runtime", ["bpf", "kmod"])
def test_in_the_guest(guest, busy, runtime):
    bundle = guest.compile(runtime, "-e", 'probe begin { log("armed") }' + COUNT)
    result = guest.shell(f"""
        cd $(mktemp -d); mkfifo orders answers traced
        {busy} 0 <orders >answers & target=$!
        exec 7>orders 8<answers; read ready <&8
        {guest.runner} {bundle} -x $target 7>&- >traced & tracer=$!
        exec 9<traced; read armed <&9
        echo fire >&7; read fired <&8
        kill $tracer; cat <&9
        echo look >&7; exec 7>&-; cat <&8""")
    assert re.fullmatch(r"3000\nsemaphores 0 0, code intact, \d+ pages\nunharmed\n", succeeded(result))


def test_a_slow_reader_never_holds_the_process_up(busy):
    with running(busy, 0) as target:
        with attached('probe process.mark("asked") { printf("%1000d\\n", $arg1) }', target.pid) as tracer:
            for _ in range(20):
                assert target.ask("fire") == "fired"
        assert len(tracer.out.split()) + int(tracer.err.split("lost output: ")[1].split()[0]) == 60000


def test_a_file_that_may_yet_be_loaded_is_reported_as_such(busy, hits):
    with running(busy, 0) as target, attached(f'probe process("{hits}").mark("hit") {{ }}', target.pid) as tracer:
        assert f"the target has not yet loaded {hits}" in tracer.stderr.readline()


def test_a_marker_that_is_not_there_is_reported_at_once(busy):
    with running(busy, 0) as target, attached("probe ruby.gc.mark.begin { }", target.pid) as tracer:
        assert "ruby.gc.mark.begin matched nothing" in tracer.stderr.readline()
        assert str(busy) in tracer.stderr.readline()


def test_mistakes(busy):
    with running(busy, 1) as target:
        thread = max(map(int, os.listdir(f"/proc/{target.pid}/task")))
        assert f"takes its process, {target.pid}" in failure("-e", COUNT, "-x", thread)
        assert "cannot be combined" in failure("-e", COUNT, "-x", target.pid, "-c", "true")
    assert is_gone(target.pid)
    assert f"there is no process {target.pid}" in failure("-e", COUNT, "-x", target.pid)
    assert "-x takes a number" in failure("-e", COUNT, "-x", "ruby")


@needs("root")
@pytest.mark.parametrize("as_user", ["ordinary"], indirect=True)
def test_processes_of_another_user(busy, as_user):
    with running(busy, 0) as target:
        assert "belongs to another user" in failure("-e", COUNT, "-x", target.pid, **as_user)
    with running(busy, 0, **same_user(as_user)) as target:
        assert "-g is refused" in failure("-g", "-e", COUNT, "-x", target.pid)
        with attached(COUNT, target.pid) as tracer:
            target.ask("fire")
        assert tracer.out == "3000\n"
