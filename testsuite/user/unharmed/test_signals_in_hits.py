"""Signals, stops and faults that come while a thread is in a handler."""
import os
import signal

import pytest

from harness import SUITE, children, controller_of, output, running, start, trace, wait_until
from needs import USER_AND_BPF, needs

SLOW = "for (i = 0; i < 200; i++) x += randint(2)"


@pytest.mark.parametrize("runtime", USER_AND_BPF)
@pytest.mark.parametrize("way", ["process", "thread"])
def test_real_time_signals_keep_their_order(build_target, runtime, way):
    script = f'global n probe process.mark("hit") {{ {SLOW}; n++ }} probe end {{ println(n) }}'
    wrong, hits, counted = output(f"--runtime={runtime}", "-e", script, "-c", f"{build_target('queued')} {way}").split()
    assert (wrong, counted) == ("0", hits)


@pytest.mark.parametrize("stop", [signal.SIGSTOP, signal.SIGTSTP], ids=["SIGSTOP", "SIGTSTP"])
def test_a_stopped_process_holds_no_lock(build_target, stop):
    script = f'global n probe process.mark("hit") {{ {SLOW}; n = n + 1; if (n < 0) exit() }} probe end {{ println(n) }}'
    hits, counted = trace(script, build_target("stopper"), int(stop)).split()
    assert counted == hits


@needs("attach")
def test_nor_does_a_stopped_tscript_hold_up_a_target(build_target):
    """The timer never ends, so the controller has the lock when it is stopped."""
    script = """global n probe begin { log("armed") } probe process.mark("hit") { n = n + 1 }
                probe timer.ms(1) { for (i = 0; n >= 0 && i < 2000000000; i++) x += randint(2); exit() }"""
    with running(build_target("own_base"), "wait") as target:
        with start("-DMAXACTION=4000000000", "-e", script, "-x", target.pid) as tracer:
            assert tracer.stdout.readline() == "armed\n"
            controller = controller_of(tracer)
            try:
                assert target.ask() == "done"
                os.kill(controller, signal.SIGSTOP)
                assert target.ask() == "done"
            finally:
                os.kill(controller, signal.SIGKILL)


BAD_READ = "try { user_string(%s) } catch { n++ }"


@pytest.mark.parametrize("way, flags", [("library", []), ("syscall", []), ("library", ["-static", "-s"])],
                         ids=["library", "syscall", "stripped"])
def test_a_bad_read_leaves_the_programs_handler(build_target, way, flags):
    script = f'global n probe process.mark("hit") {{ {BAD_READ % "$arg1"} }}'
    assert trace(script, build_target("own_handler", *flags), way) == "caught\nn=1\n"


def test_and_that_of_go(tmp_path):
    program = tmp_path / "program"
    output("build", "-o", program, SUITE / "targets/unharmed/go_handler.go", program="go")
    script = f'global n probe process.function("runtime.sighandler") {{ if ($sig == 10) {BAD_READ % "0x7000dead0000"} }}'
    assert trace(script, program) == "recovered true\nn=1\n"


@pytest.mark.parametrize("runs", [5, pytest.param(100, marks=pytest.mark.soak)])
def test_killing_both_of_our_processes_while_every_hit_reads_badly(build_target, runs):
    script = f'global n probe process.mark("hit") {{ {BAD_READ % "$arg2"}; if (n == 20) log("busy") }}'
    for _ in range(runs):
        with start("-e", script, "-c", f"{build_target('sandboxed')} none 3000000") as tracer:
            assert tracer.stdout.readline() == "busy\n"
            controller = controller_of(tracer)
            supervisor, = wait_until(lambda: children(controller))
            for victim, number in [(controller, signal.SIGSTOP), (supervisor, signal.SIGKILL), (controller, signal.SIGKILL)]:
                os.kill(victim, number)
            assert tracer.stdout.read() == "survived\n"
