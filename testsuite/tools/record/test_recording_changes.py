"""Changing a recording while it runs. The workload numbers its events, and says how many there were."""
import contextlib
import subprocess

import pytest

from harness import TIMEOUT, TSCRIPT, command, words
from needs import needs
from recordings import User
from traces import count_events, replay

IN_ORDER = """global first, last
    probe {point} {{
        if ({condition}) {{
            if (!({thread} in first)) first[{thread}] = {number}
            else if ({number} != last[{thread}] + 1) error(sprintf("%d follows %d", {number}, last[{thread}]))
            last[{thread}] = {number}
        }}
    }}
    probe end {{ foreach (thread in first) printdln(" ", thread, first[thread], last[thread] + 1) }}"""


def spans(trace, point, thread="$arg1", number="$arg2", condition="1"):
    """Each thread's numbers, which must have no gap and no repetition."""
    lines = replay(trace, IN_ORDER.format(point=point, thread=thread, number=number, condition=condition)).splitlines()
    return {int(thread): range(int(first), int(end)) for thread, first, end in map(str.split, lines)}


def counted(text):
    return {int(thread): range(int(count)) for thread, count in map(str.split, text.splitlines())}


@pytest.fixture
def user(public_folder, as_user):
    user = User(public_folder, as_user)
    yield user
    user.run("destroy", "-a")


@contextlib.contextmanager
def counting(user, *arguments):
    """Afterwards, `numbers` has what each thread has counted."""
    options = dict(user.options)
    program = options.pop("program", TSCRIPT)
    with subprocess.Popen(words(*(program if word is TSCRIPT else word for word in arguments)), stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True, **options) as process:
        assert "ready\n" in process.stdout
        yield process
        process.stdin.close()
        process.numbers = counted(process.stdout.read())
        assert (process.wait(TIMEOUT), len(process.numbers)) == (0, 4)


def test_a_command_and_its_child(user, build_target):
    trace = user.create("test:tick")
    with counting(user, TSCRIPT, "start", "-c", command(build_target("counting"), 20)) as process:
        user.output("enable-event", "-u", "test:tock")
        user.output("add-context", "-u", "-t", "vtid")
        user.output("disable-event", "-u", "test:tock")
        user.output("enable-event", "-u", "other:event")
    summary = user.output("stop")
    assert spans(trace, 'event("test:tick")') == process.numbers
    tocks = spans(trace, 'event("test:tock")')
    assert [0 < tocks[thread].start and tocks[thread].stop < ticks.stop for thread, ticks in process.numbers.items()] == [True] * 4
    total = sum(map(len, [*process.numbers.values(), *tocks.values()]))
    assert count_events(trace) == total and f"with {total} events written and 0 lost" in summary


@needs("attach-unprivileged")
def test_a_process_stays_in_the_recording_while_it_has_no_events(user, build_target):
    trace = user.create("test:tick")
    with counting(user, build_target("counting"), 5) as process:
        user.output("start", "-x", process.pid)
        user.output("disable-event", "-u", "-a")
        user.output("enable-event", "-u", "test:tock")
        user.output("add-context", "-u", "-t", "procname")
    user.output("stop")
    assert {thread: numbers.stop for thread, numbers in spans(trace, 'event("test:tock")').items()} == {
        thread: numbers.stop for thread, numbers in process.numbers.items()}


def test_the_recorder_is_no_child_of_the_command(user):
    user.create("tracef")
    assert user.output("start", "-c", "sh -c 'read pids </proc/$$/task/$$/children; echo [$pids]'").endswith("\n[]\n")


@pytest.mark.slow
def test_kernel_events(guest, build_target):
    """The calls come from a tracepoint, whose handlers run oldest first, and from a function, whose handlers do not."""
    trace = guest.folder / "changed"
    result = guest.shell(f"""set -e; export HOME=/tmp/changes; mkdir $HOME; cd; cp {guest.tscript} .; PATH=$HOME:$PATH
        cp {build_target("counting", "-static")} counting; mkfifo input
        {{ tscript create -o trace; tscript enable-event -k 'syscall.lseek,kernel.function("ksys_lseek")'; tscript start; }} >log
        nice ./counting 10 <input & exec 9>input
        {{ tscript enable-event -k sched_process_fork; tscript add-context -k -t tid; tscript disable-event -k sched_process_fork; }} >log
        exec 9>&-; wait; tscript destroy >log; cp -r trace {trace}""", 10 * TIMEOUT)
    assert (result.returncode, result.stderr) == (0, "")
    numbers = counted(result.stdout.replace("ready\n", ""))
    assert sorted(path.name for path in trace.iterdir()) == ["kernel", "kernel-2", "kernel-3", "kernel-4"]
    for point in ("syscall_entry_lseek", "kernel.function*"):
        assert spans(trace, f'event("{point}")', "(-$fd & 0xffffff)", "$offset", "$fd >> 31") == numbers
