"""Whatever a program does to itself after it has started, its hits are handled and it lives."""
import os
import resource
import time

import pytest

from harness import attached, command, output, run, running, trace
from needs import needs
from told_times import TIMES, check_times

WAYS = ["prctl", "syscall", "raw", "strict"]


@pytest.mark.parametrize("way", WAYS)
def test_a_later_filter_kills_no_hit(build_target, as_user, way):
    """The hits get signals, ask who they are, read a bad address, and wait for room for their output."""
    script = """global n, bad probe process.mark("hit") {
        n[uid(), ppid() > 0, cpu() >= 0]++
        if ($arg1 % 10000 == 0) try { user_string($arg2) } catch { bad++ }
        printf("%40d\\n", $arg1) }"""
    lines = trace(script, build_target("sandboxed"), way, 100000, **as_user).replace("survived\n", "", 1).split()
    assert lines == [*map(str, range(-1, 100000)), f"n[{as_user.get('user', os.getuid())},1,1]=100001", "bad=10"]


@pytest.mark.parametrize("way", WAYS)
def test_nor_one_that_reads_the_time(build_target, way):
    """On x86-64, strict mode makes the instruction fault by which the vDSO reads it."""
    start = time.time_ns()
    text = trace(TIMES, build_target("sandboxed"), way, 300)
    check_times(text, 300, start, time.time_ns())


@pytest.mark.parametrize("way", ["syscall", "raw"])
def test_nor_one_that_waits_for_a_lock(build_target, as_user, way):
    script = 'global n probe process.mark("hit") { n = n + 1; if (n < 0) exit() } probe end { println(n) }'
    assert trace(script, build_target("sandboxed"), way, 200000, 3, **as_user) == "survived\n800001\n"


@pytest.mark.parametrize("way", ["prctl", "syscall", "strict"])
def test_an_array_grows_behind_a_filter(build_target, as_user, way):
    script = 'global a probe process.mark("hit") { a[$arg1]++ } probe end { foreach (key in a) n++; println(n) }'
    assert trace(script, build_target("sandboxed"), way, 200000, **as_user) == "survived\n200001\n"


def test_a_filter_that_forbids_growth_unseen_ends_only_the_run(build_target, as_user):
    target = command(build_target("sandboxed"), "raw", 200000)
    result = run("-e", 'global a probe process.mark("hit") { a[$arg1]++ }', "-c", target, **as_user)
    assert (result.stdout, result.returncode) == ("survived\n", 1)
    assert "cannot map more of the script's memory: a seccomp filter forbids that" in result.stderr


@needs("root")
@pytest.mark.parametrize("way, hits", [("library", 5), ("library", 20000), ("raw", 5)])
def test_ids_follow_their_changes(build_target, way, hits):
    script = 'global n probe process.mark("hit") { n[egid(), egid() == $arg1 && ppid() == $arg2 && uid() == $arg3]++ }'
    assert sorted(trace(script, build_target("changer"), way, hits).split()) == [f"n[{group},1]={hits}" for group in (0, 1000, 1001)]


def test_a_busy_orphan_knows_its_new_parent(build_target):
    script = 'global n probe process.mark("hit") { parent = ppid(); if ($arg1) n[parent == $arg1]++ }'
    assert trace(script, build_target("orphaned"), 3, 200) == "n[1]=600\n"


COUNT_BY_THREAD = 'global n probe process.mark("hit") { n[tid() == $arg1]++ }'


@needs("x86_64")
@pytest.mark.parametrize("way", ["mapped", "unmapped", "zero"])
def test_a_program_that_takes_the_gs_register(build_target, way):
    assert trace(COUNT_BY_THREAD, build_target("own_base"), way) == "unharmed\nn[1]=2500\n"


@needs("attach", "x86_64")
def test_attaching_to_one_that_has_it(build_target):
    with running(build_target("own_base"), "wait") as target:
        for _ in range(2):
            with attached(COUNT_BY_THREAD, target.pid) as tracer:
                assert target.ask() == "done"
            assert (tracer.out, tracer.err, target.ask()) == ("n[1]=2500\n", "", "done")


def test_the_children_of_an_undumpable_program(build_target, as_user):
    script = 'global n probe process.mark("hit") { try { user_string($arg3) } catch { n[pid() == $arg1, user_string($arg2)]++ } }'
    assert trace(script, build_target("undumpable"), **as_user) == 'survived\nn[1,"good"]=60\n'


KEYS = {"sharded": "a[$arg1]++", "locked": "a[$arg1] = a[$arg1] + 1"}


@pytest.mark.parametrize("storage", KEYS)
@pytest.mark.parametrize("way, limit, size", [("lock", resource.RLIMIT_MEMLOCK, 8 << 20), ("lock-raw", resource.RLIMIT_MEMLOCK, 8 << 20),
                                              ("free", resource.RLIMIT_AS, 128 << 20)], ids=["mlockall", "raw mlockall", "ulimit -v"])
def test_the_programs_limits_are_its_own(build_target, as_user, storage, way, limit, size):
    option = f"--{'as' if limit == resource.RLIMIT_AS else 'memlock'}={size}"
    script = f'global a probe process.mark("hit") {{ {KEYS[storage]} }} probe end {{ foreach (key in a) n += a[key] == 2; println(n) }}'
    mapped, count = trace(script, "prlimit", option, build_target("limited"), way, 200000, **as_user).split()
    assert count == "200000"
    assert int(mapped) - int(output("free", 0, program=build_target("limited"))) < 2500
