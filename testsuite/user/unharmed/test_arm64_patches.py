"""What only arm64's patches meet: each kind of instruction, landing pads, exclusive accesses, and the reach of a jump."""
import os
import pathlib
import re
import signal

import pytest

from harness import attached, failure, output, running
from needs import needs

pytestmark = needs("arm64", "attach")
COUNT = 'global n probe process.function("kind_*") { n[ppfunc()]++ } probe end { foreach (name+ in n) println(name, " ", n[name]) }'


@pytest.fixture(scope="module")
def program(build_target):
    return build_target("arm64_code", "-fno-toplevel-reorder")


def code(pid):
    """Where the process has code, and the bytes of its program's."""
    maps = pathlib.Path(f"/proc/{pid}/maps").read_text()
    ranges = [(int(start, 16), int(end, 16), path) for start, end, path in re.findall(r"^(\w+)-(\w+) r-x\S*(?: \S+){3} *(.*)", maps, re.M)]
    with open(f"/proc/{pid}/mem", "rb") as memory:
        return ranges, [os.pread(memory.fileno(), end - start, start) for start, end, path in ranges if path.endswith("arm64_code")]


@pytest.mark.parametrize("room", [[], [300, "page"], [300]], ids=["near", "through a page", "through the file's padding"])
def test_each_kind_of_instruction_moves(program, room):
    expected = "".join(f"{name} 10\n" for name in sorted(re.findall(r" [tT] (kind_\w+)", output(program, program="nm"))))
    with running(program, *room) as target:
        untraced, before = target.ask(), code(target.pid)
        with attached(COUNT, target.pid) as tracer:
            assert target.ask() == untraced
        assert (tracer.out, tracer.err) == (expected, "")
        assert (target.ask(), code(target.pid)) == (untraced, before)


@pytest.mark.parametrize("runtime", ["user", pytest.param("bpf", marks=needs("bpf"))])
def test_a_load_exclusive_is_not_parted_from_its_store(program, runtime):
    address = re.search(r"0*(\w+) T between", output(program, program="nm"))[1]
    with running(program) as target:
        assert "load-exclusive" in failure(f"--runtime={runtime}", "-e", f'probe process("{program}").statement(0x{address}) {{ }}',
                                           "-x", target.pid)
        assert target.ask().isdigit()


@needs("sve")
def test_attaching_keeps_scalable_vectors(build_target):
    with running(build_target("scalable")) as target:
        assert output("-e", 'probe process.mark("hit") { println(gettimeofday_s() > 0); exit() }', "-x", target.pid) == "1\n"
        target.send_signal(signal.SIGUSR1)
