"""What the tests of both adapters share."""
import collections
import os
import pathlib
import re
import signal

from harness import SUITE, children, controller_of, is_gone, start, wait_until

WORK = SUITE / "user/programs/workloads"


def tally(text):
    """Adds up lines that start with a count. Addresses differ from run to run."""
    counts = collections.Counter()
    for line in text.splitlines():
        count, event = line.split(" ", 1)
        counts[re.sub("0x[0-9a-f]+", "0x", event)] += int(count)
    return counts


def traces_of_tscript(pid):
    """The names of its memory files in a process, without their checksums."""
    return re.findall(r"/memfd:tscript(?:-[a-z]+(?=[- ]))*", pathlib.Path(f"/proc/{pid}/maps").read_text())


def attach_and_kill(script, pid, meanwhile, kills_supervisor=False):
    with start("-e", 'probe begin { log("armed") } ' + script, "-x", pid) as tracer:
        assert tracer.stdout.readline() == "armed\n", tracer.stderr.read()
        meanwhile()
        controller = controller_of(tracer)
        supervisor, = children(controller)
        # Otherwise it could see the supervisor die, and end before it is killed.
        os.kill(controller, signal.SIGSTOP)
        for victim in [supervisor, controller] if kills_supervisor else [controller]:
            os.kill(victim, signal.SIGKILL)
        wait_until(lambda: is_gone(supervisor))
