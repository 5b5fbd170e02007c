"""Workloads that number their events, and the check that a trace has those in order."""
import contextlib
import subprocess

from harness import TIMEOUT, TSCRIPT, words
from traces import replay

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


@contextlib.contextmanager
def flooding(user, *arguments):
    """Runs targets/tools/flood.c. `progress()` has its threads' counts so far, and afterwards `numbers` has all."""
    options = dict(user.options)
    program = options.pop("program", TSCRIPT)
    with subprocess.Popen(words(*(program if word is TSCRIPT else word for word in arguments)), stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True, **options) as process:
        def progress():
            print(file=process.stdin, flush=True)
            return [int(count) for count in process.stdout.readline().split()]
        assert "ready\n" in process.stdout
        process.progress = progress
        yield process
        process.stdin.close()
        process.numbers = {thread: range(int(count)) for thread, count in enumerate(process.stdout.read().split())}
        assert (process.wait(TIMEOUT), len(process.numbers)) == (0, 2)
