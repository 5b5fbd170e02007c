"""Changing a recording while it runs. The workload numbers its events, and says how many there were."""
import pytest

from harness import TIMEOUT, TSCRIPT, command
from needs import needs
from numbering import counted, counting, spans
from recordings import User
from traces import count_events


@pytest.fixture
def user(public_folder, as_user):
    user = User(public_folder, as_user)
    yield user
    user.run("destroy", "-a")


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
