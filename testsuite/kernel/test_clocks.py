"""Every runtime, and the controller, tell the machine's own time."""
import shutil
import time

import pytest

from harness import TSCRIPT, command, output, running, succeeded
from needs import USER_AND_BPF, needs
from traces import read_events
from workloads import rows

TIMES = 'printdln(" ", gettimeofday_ns(), ktime_get_ns())'
DAY = 86400


def shifted(seconds):
    return ["unshare", "--time", "--fork", "--monotonic", seconds]


def check_times(count, *line):
    """Runs a command that prints lines of TIMES."""
    before = time.time_ns(), time.monotonic_ns()
    times = rows(output(*line[1:], program=line[0]))
    after = time.time_ns(), time.monotonic_ns()
    assert len(times) == count
    for clock in (0, 1):
        readings = [before[clock], *(row[clock] for row in times), after[clock]]
        assert readings == sorted(readings)


@needs("time-namespace")
@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_time_namespaces(runtime, hits):
    """tscript is in one, and so is its first target. The second is in another."""
    script = f'probe begin, process("{hits}").mark("hit"), end {{ {TIMES} }}'
    targets = f"{hits} 1 1; {command(*shifted(2 * DAY), hits, 1, 1)}"
    check_times(4, *shifted(DAY), TSCRIPT, f"--runtime={runtime}", "-e", script, "-c", targets)


@needs("time-namespace")
def test_a_target_that_changes_its_time_namespace():
    """unshare forks into a new one and nsenter joins one, and each then calls execvp."""
    script = f'probe process("libc").function("execvp") {{ {TIMES} }}'
    with running(*shifted(DAY), "sh", "-c", "echo ready; cat; echo unharmed") as other:
        targets = f"{command(*shifted(2 * DAY), 'true')}; nsenter --time=/proc/{other.pid}/ns/time_for_children true"
        check_times(2, TSCRIPT, "--runtime=user", "-e", script, "-c", targets)


@needs("time-namespace")
@pytest.mark.parametrize("event", ["test:hit", pytest.param("syscall_entry_exit_group", marks=needs("bpf"))])
def test_recording_in_a_time_namespace(event, hits, tmp_path):
    before, steady_before = time.time_ns(), time.monotonic_ns()
    output(*shifted(DAY)[1:], TSCRIPT, "record", "-e", event, "-o", tmp_path, "-c", command(hits, 1, 1), program="unshare")
    events = read_events(tmp_path)
    assert before < events[0].time <= events[-1].time < time.time_ns()
    replayed = output("--replay", tmp_path, "-e", "probe end { println(ktime_get_ns()) }")
    assert steady_before < int(replayed) < time.monotonic_ns()


@pytest.mark.parametrize("runtime", ["user", "bpf", "kmod"])
def test_setting_the_date(guest, runtime, hits):
    program = shutil.copy(hits, guest.folder)
    bundle = guest.compile(runtime, "-e", f'probe process("{program}").mark("hit"), end {{ {TIMES} }}')
    text = succeeded(guest.shell(f"""
        move() {{ date -s @$(($(date +%s) + $1)) >/dev/null; }}; export -f move
        now() {{ echo $(date +%s%N) $(cut -d. -f1 /proc/uptime)000000000; }}
        now; {guest.runner} {bundle} -c "bash -c '{program} 1 1; move -{DAY}; {program} 1 1'"; now; move {DAY}"""))
    wall, steady = zip(*rows(text))
    assert len(wall) == 5 and wall[0] < wall[1] and wall[2] < wall[3] < wall[4] < wall[0] - DAY * 10**9 // 2
    assert steady[0] < steady[1] < steady[2] < steady[3] < steady[4] + 10**9


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_cycles(runtime, build_target):
    """Each reading lies between the target's own before and after it, give or take a thousandth of the run so far."""
    target = build_target("cycles")
    script = f"""global start probe begin {{ start = get_cycles() }}
                 probe process("{target}").mark("now") {{ printdln(" ", $arg1 - start, get_cycles() - start) }}"""
    counted, told = zip(*rows(output(f"--runtime={runtime}", "-e", script, "-c", target)))
    assert len(told) == 3 and all(counted[i] * 0.999 < told[i] < counted[i + 1] * 1.001 for i in range(2))
