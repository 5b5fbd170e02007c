"""Transfers and timeouts end as they do untraced, whatever wakes the thread. The same program, run untraced, gives the answers."""
import contextlib
import errno
import os
import pathlib
import re
import signal
import subprocess
import time

import pytest

from harness import SLOWNESS, TSCRIPT, attached, children, command, controller_of, is_gone, output, start, wait_until, words
from machines import system_calls
from needs import USER_AND_BPF, needs

COUNT = 'global n; probe process.mark("hit") { n++ } probe end { println("hits ", n) }'
TRANSFERS, TIMEOUTS = 17, 18
PIDFD_GETFD, PPOLL, RESTART_SYSCALL = map(system_calls().get, ["pidfd_getfd", "ppoll", "restart_syscall"])
NEVER = 20000


def status(pid, name):
    return re.search(rf"\n{name}:\t(\w+)", pathlib.Path(f"/proc/{pid}/status").read_text())[1]


class Blocked:
    """A run of targets/unharmed/blocked.c."""

    def __init__(self, process):
        self.process = process
        self.calls = dict(map(int, word.split(":")) for word in process.stdout.readline().split())
        assert self.calls, process.stderr.read()
        self.settle()

    def is_blocked(self, pid):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            call = pathlib.Path(f"/proc/{pid}/syscall").read_text().split()[0]
            is_in_call = call in words(self.calls[pid], PPOLL, RESTART_SYSCALL)
            return is_gone(pid) or (is_in_call and not int(status(pid, "ShdPnd"), 16) and status(pid, "State") == "S")
        return True

    def settle(self):
        wait_until(lambda: all(map(self.is_blocked, self.calls)))

    def send(self, number):
        for pid in self.calls:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def wake(self, number):
        self.send(number)
        self.settle()

    def move(self):
        print(file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "moved\n"
        self.settle()

    def have_ended(self):
        return all(map(is_gone, self.calls))

    def finish(self):
        """How each call ended. It also sets `waited`, in milliseconds, and `hits`."""
        self.process.stdin.close()
        rows = [line.split() for line in self.process.stdout]
        self.hits = [int(row[1]) for row in rows if row[0] == "hits"]
        rows = [row for row in rows if row[0] != "hits"]
        assert all(row[2:3] == ["intact"] for row in rows), rows
        assert len(rows) == len(self.calls)
        self.waited = {name: int(waited) for name, _, _, waited in rows}
        return {name: outcome for name, outcome, _, _ in rows}


@pytest.fixture
def blocked(build_target):
    """Starts the program by itself, or as the command of a script on this runtime."""
    runs = []

    def launch(*arguments, runtime=None, prefix=(), flags=()):
        target = words(build_target("blocked", *flags), *arguments)
        first, *rest = [*prefix, TSCRIPT, f"--runtime={runtime}", "-e", COUNT, "-c", command(*target)] if runtime else target
        runs.append(Blocked(start(*rest, program=first)))
        return runs[-1]
    yield launch
    for one in runs:
        if not one.process.stdin.closed:
            one.send(signal.SIGKILL)
            one.process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            one.process.wait(10)


@pytest.fixture
def without_pidfd_getfd(build_target):
    """As in Docker."""
    return [build_target("sandbox"), f"{PIDFD_GETFD}:{errno.EPERM}"]


def are_whole(outcomes):
    return {name: outcome for name, outcome in outcomes.items() if outcome != "whole"} == {} and len(outcomes) == TRANSFERS


def wake_between_steps(run):
    for number in (signal.SIGWINCH, signal.SIGCHLD, signal.SIGHUP):
        run.wake(number)
        run.wake(number)
        run.move()
    run.wake(signal.SIGCONT)


@pytest.mark.parametrize("runtime", [None, *USER_AND_BPF])
@pytest.mark.parametrize("options", [[], ["confined"]], ids=["free", "confined"])
def test_ignored_signals_leave_transfers_whole(blocked, runtime, options):
    run = blocked("transfers", 0, *options, runtime=runtime)
    wake_between_steps(run)
    outcomes = run.finish()
    assert are_whole(outcomes), outcomes
    assert run.hits == ([2 * TRANSFERS] if runtime else [])


def stop_and_continue(run):
    run.send(signal.SIGSTOP)
    wait_until(lambda: all(status(pid, "State") in "Tt" and not int(status(pid, "ShdPnd"), 16) for pid in run.calls))
    run.wake(signal.SIGCONT)


@pytest.mark.parametrize("kind", ["transfers", "timeouts"])
@pytest.mark.parametrize("woken_before", [False, True])
def test_a_handler_cuts_calls_short(blocked, kind, woken_before):
    outcomes = []
    for runtime in (None, "user"):
        run = blocked(kind, NEVER, runtime=runtime)
        if woken_before:
            run.wake(signal.SIGWINCH)
        run.send(signal.SIGUSR1)
        wait_until(run.have_ended)
        outcomes.append(run.finish())
    assert outcomes[1] == outcomes[0] and "whole" not in outcomes[0].values()
    assert run.hits == [2 * len(run.calls)]


def test_a_stop_cuts_transfers_short(blocked):
    outcomes = []
    for runtime in (None, "user"):
        run = blocked("transfers", 0, runtime=runtime)
        run.wake(signal.SIGWINCH)
        stop_and_continue(run)
        outcomes.append(run.finish())
    assert outcomes[1] == outcomes[0] and "part" in outcomes[0].values()
    assert run.hits == [2 * TRANSFERS]


@needs("attach")
@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_attaching_and_detaching_leave_transfers_whole(blocked, runtime):
    run = blocked("transfers", 0)
    parent = controller_of(run.process)
    for _ in range(2):
        with attached(COUNT, parent, arguments=[f"--runtime={runtime}"]) as script:
            run.move()
        assert (script.out, script.err) == ("hits 0\n", "")
        run.settle()
    with attached(COUNT, parent, arguments=[f"--runtime={runtime}"]) as script:
        outcomes = run.finish()
    assert are_whole(outcomes), outcomes
    assert script.out == f"hits {TRANSFERS}\n"


@pytest.mark.parametrize("options", [[], ["confined"]], ids=["free", "confined"])
def test_transfers_outlive_the_supervisor(blocked, options):
    run = blocked("transfers", 0, *options, runtime="user")
    wake_between_steps(run)
    supervisor, = children(controller_of(run.process))
    os.kill(supervisor, signal.SIGKILL)
    wait_until(lambda: is_gone(supervisor))
    outcomes = run.finish()
    assert are_whole(outcomes), outcomes


@pytest.fixture
def expired(blocked):
    """How each call ends when its time is up."""
    return blocked("timeouts", 100).finish()


def wake_until_they_end(run):
    """Were a timeout to start again, this would never end."""
    def have_ended():
        run.send(signal.SIGWINCH)
        time.sleep(0.03)
        return run.have_ended()
    wait_until(have_ended)


@pytest.mark.parametrize("runtime", USER_AND_BPF)
@pytest.mark.parametrize("options", [[], ["confined"]], ids=["free", "confined"])
def test_timeouts_expire_under_ignored_signals(blocked, expired, runtime, options):
    run = blocked("timeouts", 1500, *options, runtime=runtime)
    wake_until_they_end(run)
    assert run.finish() == expired
    assert min(run.waited.values()) >= 1490 and run.hits == [2 * TIMEOUTS]


def test_a_sockets_timeout_is_found_without_a_copy_of_it(blocked, expired, without_pidfd_getfd):
    run = blocked("timeouts", 1500, runtime="user", prefix=without_pidfd_getfd)
    # Nothing else shows the settings of a terminal.
    terminal = list(run.calls)[-3]
    number = run.calls.pop(terminal)
    wake_until_they_end(run)
    run.calls[terminal] = number
    assert run.finish() == expired
    assert min(run.waited.values()) >= 1490 and run.hits == [2 * TIMEOUTS]


@needs("attach", "scheduler-clock")
@pytest.mark.parametrize("stays", [True, False])
def test_attaching_does_not_start_a_timeout_again(blocked, expired, stays):
    """One that did start again would last for seven seconds or more."""
    run = blocked("timeouts", 4000)
    time.sleep(3)
    with attached(COUNT, controller_of(run.process)):
        if stays:
            wait_until(run.have_ended)
    assert run.finish() == expired
    # There is no way to poll for room in the queue of a local listener, so that timeout does start again as tscript leaves.
    late = {name: waited for name, waited in run.waited.items() if not 3990 <= waited < 7000 and (stays or name != "connect-unix")}
    assert late == {}


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_long_calls_that_never_sleep(build_target, runtime):
    assert output(f"--runtime={runtime}", "-e", COUNT, "-c", command(build_target("unblocked"))) == "0 cut\nhits 48\n"


@needs("attach", "scheduler-clock")
def test_reading_stacks_spoils_no_call(blocked, expired):
    """With frame pointers, each thread has to be paused."""
    transfers = blocked("transfers", 0, flags=["-fno-omit-frame-pointer"])
    # The last look at them must come before the first ends. One that began again at the first look would take 9.5 seconds.
    slowness = min(SLOWNESS, 3)  # a terminal's timeout is at most 25.5 seconds
    timeouts = blocked("timeouts", 7000 * slowness, flags=["-fno-omit-frame-pointer"])
    time.sleep(2.5 * slowness)
    for run in (timeouts, transfers, timeouts, transfers):
        text = output("stacks", "-x", controller_of(run.process))
        assert text.count("    main [blocked]") == len(run.calls) + 1, text
    assert are_whole(transfers.finish())
    wait_until(timeouts.have_ended)
    assert timeouts.finish() == expired
    assert {name: waited for name, waited in timeouts.waited.items()
            if not 6990 <= waited / slowness < 9000 and name != "connect-unix"} == {}
