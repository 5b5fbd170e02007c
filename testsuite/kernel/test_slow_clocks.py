"""Clock sources that the vDSO cannot read, so that it makes a system call. Only the guest's can be changed."""
import pytest

from harness import command
from needs import needs
from told_times import TIMES, check_times

SOURCE = "/sys/devices/system/clocksource/clocksource0/current_clocksource"


def with_slow_clock(guest, text):
    result = guest.shell(f"""usual=$(cat {SOURCE}); echo acpi_pm >{SOURCE}; grep -q acpi_pm {SOURCE} || exit
        ({text}); status=$?; echo $usual >{SOURCE}; exit $status""")
    assert result.returncode == 0, result.stderr
    return result


@needs("native-guest", "x86_64")
@pytest.mark.parametrize("way, flags", [
    ("prctl", "-DTHROUGH_LIBRARY"), ("syscall", "-DTHROUGH_LIBRARY"), ("raw", "-pie"), ("raw", "-static"),
    *(("raw", f"-DGENERATED=by_{call}") for call in ["mmap", "mprotect", "syscall", "shmat"]),
    ("raw", "-DGENERATED=by_linker -zexecstack")])
def test_a_later_filter_kills_no_hit_that_reads_the_time(guest, build_target, way, flags):
    line = command(guest.runner, guest.compile("user", "-e", TIMES), "-c", command(build_target("sandboxed", *flags.split()), way, 50))
    result = with_slow_clock(guest, f"/usr/bin/date +%s%N >&2; {line} && /usr/bin/date +%s%N >&2")
    check_times(result.stdout, 50, *map(int, result.stderr.split()))


@needs("native-guest", "x86_64")
@pytest.mark.parametrize("flag, calls", [("-DTHROUGH_LIBRARY", 2 * 51), ("-pie", 0)])
def test_only_a_program_that_could_hide_a_filter_asks_for_the_time(guest, build_target, flag, calls):
    counter = 'global calls probe syscall.clock_gettime { if (execname() == "sandboxed") calls++ } probe end { println(calls) }'
    inner = command(guest.runner, guest.compile("user", "-e", TIMES), "-c", command(build_target("sandboxed", flag), "none", 50))
    result = with_slow_clock(guest, command(guest.runner, guest.compile("bpf", "-e", counter), "-c", f"{inner} >/dev/null"))
    assert result.stdout == f"{calls}\n"


@needs("native-guest", "x86_64")
def test_the_kernels_probes_see_no_call_of_a_handler(guest, build_target):
    script = """global calls probe process.mark("step") { print("") }
        probe syscall.clock_gettime { if (pid() == target()) calls++ } probe end { println(calls) }"""
    result = with_slow_clock(guest, command(guest.tscript, "-v", "-e", script, "-c", command(build_target("selected"), "fire=20")))
    assert result.stdout == "0\n"
    assert "the probes in programs are uprobes, because this machine's clock source takes a system call" in result.stderr
