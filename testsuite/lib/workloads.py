"""Fixtures that run kernel scripts on targets/kernel/workload.c, and ways to read the tables that they print."""
import os
import re

import pytest

from harness import BUILD, command, succeeded
from needs import build_device, require, unmet

ARMED = '\nglobal has_said_armed probe timer.ms(50) { if (!has_said_armed++) log("armed") }'
SKIPPED = r"tscript: warning: skipped hits: (\d+) .*\n"


@pytest.fixture(scope="session")
def workload(build_target):
    return build_target("workload", "-static")


@pytest.fixture
def observe(in_kernel, workload):
    def run_script(script, *kinds):
        result = in_kernel(script, "-c", command(workload, *kinds))
        if "this kernel has no kprobes" in result.stderr:
            unmet("this machine's kernel has no function probes; the guest's has")
        return succeeded(result)
    return run_script


@pytest.fixture
def observe_received(request, observe, workload):
    """For packets that the workload sends to itself, which Linux before 6.5 may receive in ksoftirqd. So in the guest, where there is
    no other traffic, the script has no target. Returns what both printed, and how many hits were skipped."""
    place, runtime = request.node.callspec.params["in_kernel"].split("-")
    if place == "host":
        require("inline-softirqs")
        return lambda script, *kinds: (observe(script, *kinds), 0)
    guest = request.getfixturevalue("guest")

    def run_script(script, *kinds):
        bundle = guest.compile(runtime, "-e", script + ARMED)
        result = guest.shell(f"""coproc {{ exec {command(guest.runner, bundle)}; }}; exec 3<&${{COPROC[0]}}; tracer=$COPROC_PID
                                 read -u 3 armed && {command(workload, *kinds)}; kill $tracer; cat <&3; wait $tracer""")
        skipped = sum(map(int, re.findall(SKIPPED, result.stderr)))
        result.stderr = re.sub(SKIPPED, "", result.stderr)
        return succeeded(result), skipped
    return run_script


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
