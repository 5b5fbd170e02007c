"""A target goes on while tscript is stopped, or stuck on its output. Each test leaves tscript so until the target has answered."""
import contextlib
import os
import pathlib
import re
import select
import signal

import pytest

from harness import TIMEOUT, attached, children, command, controller_of, is_gone, running, start, stopped, wait_until
from needs import USER_AND_BPF, needs

WAYS = ["here=5", "fork=5", "thread=5", "exec=5", "load=5"]
FLOOD = 'probe timer.ms(1) { if (!flooded++) for (i = 0; i < 400; i++) printf("%500s\\n", "-") } global flooded '
SCRIPTS = {
    "count": 'probe process.mark("hit") { n++ }',
    "stacks": 'probe process.mark("hit") { n++; stacks[ubacktrace()]++ } global stacks probe end { delete stacks }',
    "process probes": 'probe process.mark("hit") { n++ } probe process.begin, process.end, process.thread.begin { }',
}
TOTAL = ' global n probe end { printf("= %d\\n", n) }'


@pytest.fixture
def server(build_target, monkeypatch):
    monkeypatch.setenv("LIBRARY", str(build_target("server", "-shared", "-fPIC", "-DLIBRARY")))
    return build_target("server")


def answer(process, order):
    print(order, file=process.stdin, flush=True)
    assert select.select([process.stdout], [], [], TIMEOUT / 4)[0], f"the target is stuck in {order}"
    return process.stdout.readline().strip()


def is_stuck_writing(pid):
    return "pipe_write" in pathlib.Path(f"/proc/{pid}/wchan").read_text()


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize("runtime", USER_AND_BPF)
@pytest.mark.parametrize("trouble", ["stopped", "unread"])
def test_an_attached_process(server, trouble, runtime, script):
    text = SCRIPTS[script] + TOTAL + (FLOOD if trouble == "unread" else "")
    with running(server) as target, attached(text, target.pid, arguments=[f"--runtime={runtime}"]) as tracer:
        controller = controller_of(tracer)
        if trouble == "unread":
            wait_until(lambda: is_stuck_writing(controller))
        with stopped(controller) if trouble == "stopped" else contextlib.nullcontext():
            assert [answer(target, way) for way in WAYS] == ["done"] * len(WAYS)
    assert tracer.out.endswith("= 25\n"), tracer.err


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_a_command_and_its_process_probes(server, tmp_path, runtime):
    """Those that came while tscript was stopped are run afterwards."""
    script = SCRIPTS["stacks"] + TOTAL + " probe process.end, process.thread.begin { }"
    script += ' global begun probe process.begin { begun++ } probe end { println(begun) }'
    with start(f"--runtime={runtime}", "-e", script, "-o", tmp_path / "out", "-c", command(server)) as tracer:
        assert tracer.stdout.readline() == "ready\n"
        with stopped(controller_of(tracer)):
            assert [answer(tracer, way) for way in WAYS] == ["done"] * len(WAYS)
            tracer.stdin.close()
            assert tracer.stdout.readline() == "unharmed\n"
        assert (tracer.stderr.read(), tracer.wait()) == ("", 0)
    # The command, five forks, and five that begin again with their exec
    assert (tmp_path / "out").read_text() == "= 25\n16\n"


def test_a_command_that_leaves_a_stopped_group(server, tmp_path):
    with start("-e", SCRIPTS["stacks"] + TOTAL, "-o", tmp_path / "out", "-c", command("setsid", server), start_new_session=True) as tracer:
        assert tracer.stdout.readline() == "ready\n"
        os.killpg(tracer.pid, signal.SIGSTOP)
        try:
            assert [answer(tracer, way) for way in WAYS] == ["done"] * len(WAYS)
        finally:
            os.killpg(tracer.pid, signal.SIGCONT)
        assert tracer.communicate() == ("unharmed\n", "")
    assert (tmp_path / "out").read_text() == "= 25\n"


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_the_target_is_let_go_while_output_is_unread(server, runtime):
    script = 'probe begin { log("armed") }' + SCRIPTS["stacks"] + TOTAL + FLOOD
    with running(server) as target, start(f"--runtime={runtime}", "-e", script, "-x", target.pid) as tracer:
        controller = controller_of(tracer)
        wait_until(lambda: is_stuck_writing(controller))
        supervisor, = children(controller)
        assert answer(target, "fork=20") == "done"
        os.kill(controller, signal.SIGTERM)
        wait_until(lambda: is_gone(controller) and is_gone(supervisor))
        assert (answer(target, "fork=20"), answer(target, "tracer")) == ("done", "0")
        assert re.search("error: cannot write the output: nothing was reading", tracer.stderr.read())


@pytest.mark.parametrize("runtime", USER_AND_BPF)
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_the_run_while_the_supervisor_is_busy(server, runtime, number):
    """It is stopped, which stands for work of any length. It still puts everything back."""
    script = 'probe begin { log("armed") }' + SCRIPTS["count"] + TOTAL
    with running(server) as target, start(f"--runtime={runtime}", "-e", script, "-x", target.pid) as tracer:
        assert tracer.stdout.readline() == "armed\n" and answer(target, "fork=3") == "done"
        supervisor, = children(controller_of(tracer))
        with stopped(supervisor):
            tracer.send_signal(number)
            assert (tracer.wait(TIMEOUT / 4), tracer.stdout.readline()) == (0, "= 3\n")
        wait_until(lambda: is_gone(supervisor))
        assert (answer(target, "fork=3"), answer(target, "tracer")) == ("done", "0")


@needs("x86_64")
def test_a_library_that_takes_long_to_analyse(server, build_target, monkeypatch):
    """The process goes on meanwhile, and the library is armed when its plan is ready."""
    monkeypatch.setenv("LIBRARY", str(build_target("server", "-shared", "-fPIC", "-DLIBRARY", "-DHUGE", "-Wl,-z,nodelete")))
    monkeypatch.setenv("TSCRIPT_CACHE", "")
    with running(server) as target, attached(SCRIPTS["count"] + TOTAL, target.pid) as tracer:
        assert [answer(target, way) for way in ["load=1", "fork=4"]] == ["done"] * 2
        assert "took too long to analyse" in tracer.stderr.readline()
        assert answer(target, "load=5") == "done"
    assert (tracer.out, tracer.err) == ("= 9\n", "")
