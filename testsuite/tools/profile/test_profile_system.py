"""tscript profile on the whole system, which is the guest's. The program is no target, and keeps one of the two CPUs busy."""
import re

import pytest

from harness import command
from profiles import START, folded, samples_of


def check(guest, build_target, before, ending):
    program = build_target("shares", "-fomit-frame-pointer")
    profile = command(guest.tscript, "profile", "-a", "--memory", "64M", "-o", "-")
    result = guest.shell(f"{program} work 100000 & {before}; {profile} {ending}; status=$?; kill -KILL $!; exit $status", seconds=300)
    assert result.returncode == 0, result.stderr
    counts = folded(result.stdout)
    assert samples_of(counts, f"^shares;{START}work;seventy") > samples_of(counts, f"^shares;{START}work;thirty") > 5, counts
    assert not samples_of(counts, "^swapper")
    assert int(re.search(r"idle CPUs left out: (\d+)", result.stderr)[1]) > 5


def test_the_whole_system_while_a_command_runs(guest, build_target):
    """The program is stopped at first, so that the emulator has all its time for the compiler.
    The command's parent then reads the program's files."""
    wait_for_reader = r"while sleep 1; grep -q '^State:.[RD]' /proc/\$PPID/task/*/status; do :; done"
    check(guest, build_target, "kill -STOP $!", f'-c "kill -CONT $!; {wait_for_reader}; sleep 3"')


@pytest.mark.slow
def test_the_whole_system_for_a_time(guest, build_target):
    """With no target, the files of every process are read first, which is slow in the emulator."""
    check(guest, build_target, "true", "-T 2")
