"""tscript stacks, and the pauses that it shares with profiles from outside."""
import os
import pathlib
import re
import signal
import time

import pytest

from harness import children, command, controller_of, failure, output, run, running, start, succeeded, wait_until
from needs import needs
from profiles import folded, samples_of

pytestmark = needs("attach")

STUCK_PYTHON = """import select, sys, threading, time
def spin():
    while True: pass
def locked(): lock = threading.Lock(); lock.acquire(); lock.acquire()
def polling(): select.epoll().poll(1000)
for work in (locked, polling, spin): threading.Thread(target=work, daemon=True).start()
def read(): time.sleep(0.2); print("ready", flush=True); sys.stdin.read()
read(); print("unharmed")"""
STUCK_RUBY = """def spin; nil while true; end
def locked; Queue.new.pop; end
def polling; Fiber.new { IO.select(IO.pipe.take(1)) }.resume; end
%i[locked polling spin].each { |work| Thread.new { send(work) } }
def read; sleep 0.2; puts "ready"; $stdout.flush; $stdin.read; end
read; puts 'unharmed'"""


def threads_of(text):
    """For each heading, its frames."""
    return {heading: [frame.strip() for frame in frames] for heading, *frames in map(str.splitlines, text.split("\n\n"))}


def check_threads(interpreter, option, program, file, lines):
    with running(*interpreter.command, option, program) as target:
        threads = threads_of(output("stacks", "-x", target.pid))
        assert {int(re.search(r"thread (\d+)", heading)[1]) for heading in threads} == set(map(int, os.listdir(f"/proc/{target.pid}/task")))
    found = {name: int(line) for frames in threads.values() for name, line in re.findall(rf"(\w+) at {file}:(\d+)", "\n".join(frames))}
    assert {name: found.get(name) for name in lines} == lines, threads
    assert not any("[truncated]" in frames or "[unknown]" in frames for frames in threads.values())
    return threads


def test_each_thread_of_python(python):
    threads = check_threads(python, "-c", STUCK_PYTHON, "<string>", {"spin": 3, "locked": 4, "polling": 5, "read": 7})
    assert any(heading.endswith("waiting in epoll_wait") and "polling at <string>:5" in frames for heading, frames in threads.items())


def test_each_thread_of_ruby(ruby):
    check_threads(ruby, "-e", STUCK_RUBY, "-e", {"spin": 1, "locked": 2, "polling": 3, "read": 5})


def switches(pid):
    return re.findall(r"ctxt_switches:\t(\d+)", pathlib.Path(f"/proc/{pid}/status").read_text())


def is_asleep(pid):
    return pathlib.Path(f"/proc/{pid}/syscall").read_text().startswith("0 ")


def test_a_waiting_thread_is_not_woken(build_target):
    with running(build_target("allocations")) as target:
        wait_until(lambda: is_asleep(target.pid))
        before = switches(target.pid)
        (heading, frames), *_ = threads_of(output("stacks", "-x", target.pid)).items()
        assert switches(target.pid) == before
    assert heading == f"Process {target.pid}, thread {target.pid} (allocations): waiting in read"
    assert "main [allocations]" in frames and frames[-1] == "_start [allocations]"


@needs("attach-unprivileged")
def test_as_an_ordinary_user(build_target, ordinary_user):
    user = {name: value for name, value in ordinary_user.items() if name != "program"}
    with running(build_target("shares"), **user) as target:
        assert "main [shares]" in succeeded(run("stacks", "-x", target.pid, **ordinary_user))
    if ordinary_user:
        with running(build_target("shares")) as target:
            assert "belongs to another user" in failure("stacks", "-x", target.pid, **ordinary_user)


def test_beside_a_tracer():
    with running("strace", "-fo", "/dev/null", "/usr/bin/python3", "-c", STUCK_PYTHON) as tracer:
        text = run("stacks", "-x", tracer.pid).stdout
    assert all(f"    {name} at <string>" in text for name in ("spin", "locked", "polling", "read"))


def test_a_stopped_process_stays_stopped(build_target):
    with running(build_target("shares", "-fno-omit-frame-pointer")) as target:
        state = pathlib.Path(f"/proc/{target.pid}/stat")
        target.send_signal(signal.SIGSTOP)
        wait_until(lambda: ") T" in state.read_text())
        assert re.search(r": stopped.*main \[shares\]", output("stacks", "-x", target.pid), re.S)
        time.sleep(0.1)
        assert ") T" in state.read_text()
        target.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("arguments, message", [([], "needs a running process"), (["1"], "needs a running process"),
                                                (["-x", 4194303], "no process 4194303")])
def test_mistakes(arguments, message):
    assert message in failure("stacks", *arguments)


def test_pauses_cut_no_call_short(build_target):
    result = run("profile", "--runtime=user", "-F", 5000, "-o", "-", "-c", command(build_target("unblocked")))
    verdict, profile = result.stdout.split("\n", 1)
    assert verdict == "0 cut" and samples_of(folded(profile), ";main;") > 10


def test_a_target_runs_on_while_tscript_is_stopped():
    work = "import time\nprint('ready', flush=True)\nwhile time.process_time() < 60: pass"
    with start("profile", "--runtime=user", "-F", 10000, "-c", command("/usr/bin/python3", "-c", work)) as process:
        assert process.stdout.readline() == "ready\n"
        controller = controller_of(process)
        target = children(children(controller)[0])[0]
        try:
            for _ in range(20):
                time.sleep(0.02)
                os.kill(controller, signal.SIGSTOP)
                wait_until(lambda: ") T" in pathlib.Path(f"/proc/{controller}/stat").read_text())
                wait_until(lambda: "TracerPid:\t0" in pathlib.Path(f"/proc/{target}/status").read_text(), 5)
                os.kill(controller, signal.SIGCONT)
        finally:
            os.kill(controller, signal.SIGCONT)
            os.kill(target, signal.SIGKILL)
