"""Fixtures that run kernel scripts on targets/kernel/workload.c, and ways to read the tables that they print."""
import os
import re

import pytest

from harness import BUILD, command, succeeded
from needs import build_device, require, unmet


@pytest.fixture(scope="session")
def workload(build_target):
    return build_target("workload", "-static")


@pytest.fixture
def observe(in_kernel, workload):
    """A busy machine can make a run skip a hit. The run says so, and is then repeated."""
    def run_script(script, *kinds):
        for _ in range(3):
            result = in_kernel(script, "-c", command(workload, *kinds))
            if "skipped hits" not in result.stderr:
                break
        if "this kernel has no kprobes" in result.stderr:
            unmet("this machine's kernel has no function probes; the guest's has")
        return succeeded(result)
    return run_script


@pytest.fixture
def observe_received(request, observe):
    """For packets that the workload sends to itself. Before Linux 6.5, a runnable ksoftirqd receives them in the sender's place.
    So in the guest, the script's filter lets ksoftirqd through too."""
    if "guest" in request.node.name:
        wider = '(pid() != target() && !isinstr(execname(), "ksoftirqd/"))'
        return lambda script, *kinds: observe(script.replace("pid() != target()", wider), *kinds)
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 5):
        unmet("this kernel may receive a packet in ksoftirqd, which tests watch only in the guest")
    return observe


@pytest.fixture
def disk(request):
    """Something to read without the cache, and the name of its device."""
    if "guest" in request.node.name:
        yield "/dev/vda", "vda"
        return
    require("disk")
    path = BUILD / f"disk-{os.getpid()}-{request.node.originalname}"
    with open(path, "wb") as file:
        file.write(os.urandom(1 << 18))
        os.fsync(file.fileno())
    yield path, build_device().name
    path.unlink()


def succeeded_among_others(result):
    """For probes of the whole guest, where the kernel may drop a hit of some other task that came inside a probe."""
    result.stderr = re.sub(r"tscript: warning: skipped hits: \d+ were dropped by the kernel.*\n", "", result.stderr)
    return succeeded(result)


def rows(text):
    return [[int(word) if word.isdigit() else word for word in line.split()] for line in text.splitlines()]


def row(text, first):
    found, = [words for words in rows(text) if words[:1] == [first]]
    return found
