"""Attaching to processes that have threads of the kernel's, or have lost their first."""
import pathlib
import re

import pytest

from harness import MACHINE, attached, command, run, running
from needs import USER_AND_BPF, needs

pytestmark = needs("attach")


def count(point):
    return f"global n; probe process.{point} {{ n++ }} probe end {{ println(n) }}"


def traces_left(pid):
    threads = list(pathlib.Path(f"/proc/{pid}/task").iterdir())
    return [thread.name for thread in threads
            if "\nTracerPid:\t0\n" not in (thread / "status").read_text() or "memfd:" in (thread / "maps").read_text()]


@pytest.mark.parametrize("point", ['mark("hit")', 'function("step")'])
@pytest.mark.parametrize("way", ["polled", "workers", "headless"])
@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_attaching_twice(build_target, runtime, way, point):
    with running(build_target("odd_threads", "-g"), way) as target:
        for _ in range(2):
            with attached(count(point), target.pid, arguments=[f"--runtime={runtime}"]) as script:
                assert [target.ask(), target.ask()] == ["done", "done"]
            assert (script.out, script.err, traces_left(target.pid)) == ("20\n", "", [])


@pytest.mark.parametrize("way", ["polled", "headless"])
def test_an_exec_is_followed(build_target, way):
    with running(build_target("odd_threads", "-g"), way) as target:
        with attached(count('mark("hit")'), target.pid) as script:
            assert [target.ask(), target.ask("exec"), target.ask()] == ["done", "ready", "done"]
        assert (script.out, script.err, traces_left(target.pid)) == ("20\n", "", [])


@pytest.mark.parametrize("way", ["waits", "runs"])
def test_children_with_their_parents_thread_pointer(build_target, way):
    """Without a register for its block, one that runs beside its parent cannot be told from it."""
    script = 'global right, wrong probe process.mark("hit") { if (tid() == $arg1) right++ else wrong++ }'
    result = run("-e", script + 'probe end { printdln(" ", right, wrong) }', "-c", command(build_target("same_pointer"), way))
    right, wrong = map(int, result.stdout.removeprefix("unharmed\n").split())
    skipped = sum(map(int, re.findall(r"(\d+) came from threads", result.stderr)))
    assert (right + skipped, wrong) == (4000, 0), result.stderr
    assert not skipped or (way, MACHINE) == ("runs", "arm64")
