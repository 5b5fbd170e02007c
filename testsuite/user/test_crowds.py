"""Every hit is handled, with any number of threads and processes, and what is not is said."""
import re

import pytest

from harness import TSCRIPT, command, output, run, succeeded, trace
from needs import USER_AND_BPF, needs, own_namespace

COUNT = 'global n probe process.mark("hit") { n++ }'
PRINT = 'probe process.mark("hit") { printf("%d %d\\n", $arg1, $arg2) }'


@pytest.fixture(scope="module")
def crowd(build_target):
    return build_target("crowd")


def check_lines(text, threads, hits):
    """Each thread's lines are all there, in their order."""
    numbers = {str(thread): [] for thread in range(threads)}
    for thread, number, *_ in map(str.split, text.splitlines()):
        numbers[thread].append(int(number))
    assert all(each == list(range(hits)) for each in numbers.values())


@pytest.mark.parametrize("threads, hits, memory", [(1500, 1, "256M"), (3000, 3, "16M"), (40, 20000, "32M"), (300, 500, "4M")])
def test_the_output_of_many_threads(crowd, threads, hits, memory):
    check_lines(output(f"--memory={memory}", "-e", PRINT, "-c", command(crowd, "together", threads, hits)), threads, hits)


def test_long_records_and_an_array_in_many_threads(crowd):
    script = 'global a probe process.mark("hit") { a[$arg1]++; printf("%d %d %3000s\\n", $arg1, $arg2, sprintf("%*s", 2000 * $arg2, "")) }'
    text = output("-DMAXSTRINGLEN=5000", "-e", script + " probe end { delete a }", "-c", command(crowd, "together", 1500, 3))
    check_lines(text, 1500, 3)


def test_threads_that_end_in_turn(crowd):
    assert trace(COUNT, crowd, "relay", 4, 500) == "n=4000\n"


def test_threads_that_end_in_turn_under_uprobes(in_kernel, crowd):
    assert succeeded(in_kernel(COUNT, "-c", command(crowd, "relay", 4, 500))) == "n=4000\n"


def test_the_children_of_an_undumpable_process(crowd, as_user):
    script = 'global n probe process.mark("hit") { n[pid()]++ } probe end { foreach (count = pid in n) println(count) }'
    assert trace(script, crowd, "undumpable", 4, 2000000, **as_user) == "2000000\n" * 4


@pytest.mark.parametrize("runtime", USER_AND_BPF)
@pytest.mark.parametrize("point", ["process", 'process("PROGRAM")'])
def test_a_daemon_that_outlives_the_command_is_named(crowd, point, runtime):
    script = COUNT.replace("process", point.replace("PROGRAM", str(crowd)))
    result = run(f"--runtime={runtime}", "-e", script, "-c", command(crowd, "daemon", 0, 0))
    assert result.returncode == 0 and re.search(r"has left 1 process running, such as \d+ \(crowd\)", result.stderr), result.stderr


@needs("bpf", "mount-namespace")
@pytest.mark.parametrize("cpus", [128, 1024])
def test_a_bundle_on_a_machine_with_more_cpus(crowd, cpus, tmp_path):
    output("--runtime=bpf", "-p4", "-m", tmp_path / "lines", "-e", PRINT)
    (tmp_path / "possible").write_text(f"0-{cpus - 1}\n")
    steps = command(TSCRIPT.with_name("tscript-run"), tmp_path / "lines.tpb", "-c", command(crowd, "together", 2, 1000))
    steps = f"mount --bind {tmp_path}/possible /sys/devices/system/cpu/possible && exec {steps}"
    check_lines(output(*own_namespace("mount"), "sh", "-c", steps, program="unshare"), 2, 1000)
