"""SystemTap's own examples, run in place, print the right numbers. `make stap-examples` loads all of them."""
import re

import pytest

from harness import command, succeeded
from machines import by_machine
from systemtap_examples import FOLDER, listed
from workloads import rows

CHECKED = ["network/nettop", "io/iotop", "io/iodevstats", "network/dropwatch", "network/netfilter_summary", "network/tcp_connections",
           "process/futexes", "process/sig_by_proc", "process/forktracker", "process/syscalls_by_proc", "profiling/errno",
           "lwtools/opensnoop-nd"]


def test_the_list_names_real_files():
    assert len(listed()) == 130 and all((FOLDER / name).exists() for name in listed())


@pytest.mark.parametrize("runtime", ["bpf", pytest.param("kmod", marks=pytest.mark.slow)])
def test_known_numbers(guest, runtime, workload):
    """Each is the command of the next, so all are running when the workload starts. Two report only every five seconds.
    nettop ends before the TCP traffic, since the kernel may receive a packet in any task."""
    folder = guest.folder / f"known-{runtime}"
    folder.mkdir()
    (folder / "0").write_text(f"{workload} files udp drops futexes signals processes calls >{folder}/workload")
    after_nettop = f"cp {workload} /tmp/other; /tmp/other tcp variety >{folder}/other; sleep 5.5"
    for number, name in enumerate(CHECKED, 1):
        bundle, report = guest.compile(runtime, "--memory=16M", FOLDER / f"{name}.stp"), folder / name.split("/")[1]
        line = command(guest.runner, bundle, "-o", report, "-c", f"sh -e {folder}/{number - 1}") + f" 2>{report}.err"
        (folder / str(number)).write_text(f"{line}; {after_nettop}" if number == 1 else f"exec {line}")
    result = guest.shell(f"sh {folder}/{len(CHECKED)}", seconds=300)
    said = {path.stem: path.read_text() for path in folder.glob("*.err")}
    print(said)
    result.stderr += re.sub(r"tscript: (warning: skipped hits|the script's procfs).*\n", "", "".join(said.values()))
    succeeded(result)

    def table(name, column=0, who="workload"):
        return [words for words in rows((folder / name).read_text()) if words[column:][:1] == [who]]

    def total(found, column):
        return sum(words[column] for words in found)

    lock = table("workload", 0, "lock")[0][1]
    assert (total(table("iotop"), 1), total(table("iotop"), 2)) == (200, 400)
    assert [50, 200, 4096, 100, 400, 4096] in [words[-6:] for words in table("iodevstats")]
    # Each datagram to the closed port is answered. Lengths are rounded down to KiB in each row.
    loopback = table("nettop", 2, "lo")
    assert (total(loopback, 3), total(loopback, 4)) == (64 + 2 * 17, 64 + 2 * 17)
    sent = table("nettop", 7)
    assert total(sent, 3) >= 64 + 17 and 64 <= total(sent, 5) <= 66
    assert sum(map(int, re.findall(r"(\d+) packets dropped at __udp4_lib_rcv\b", (folder / "dropwatch").read_text()))) == 17
    packets, size = re.search(r"127.0.0.1 --> +127.0.0.1 : (\d+) packets, (\d+) total", (folder / "netfilter_summary").read_text()).groups()
    assert 98 + 3 * 7 <= int(packets) <= 98 + 3 * 12 + 2 and int(size) > 64 * 1010 + 3 * 1010
    assert [words[3:] for words in table("tcp_connections", 1, "other")] == [[table("other", 0, "ports")[0][1], "127.0.0.1"]] * 3
    (_, _, _, _, count, _, average, *_), = table("futexes", 2, lock)
    assert count == 12 and average >= 5000
    assert sorted(table("sig_by_proc", 1)) == [["exe", "workload", "SIGCHLD", 3], ["workload", "workload", "SIGCHLD", 1],
                                               ["workload", "workload", "SIGKILL", 1], ["workload", "workload", "SIGUSR1", 5]]
    assert len(re.findall(r"workload \(\d+:\d+\) created", (folder / "forktracker").read_text())) == 4
    assert 500 + 70 + 20 + 150 + 128 + 17 + 13 < total(table("syscalls_by_proc", 1), 0) < 1000
    # Every system call in the guest takes this one's lock, so it may skip a few, and must then say so.
    skipped = sum(map(int, re.findall(r"skipped hits: (\d+)", said["errno"])))
    failed, = [words[4] for words in table("errno", 2) if (words[1], words[3]) == ("close", "EBADF")]
    assert 70 - skipped <= failed <= 70
    # It probes only open(), which arm64 lacks.
    assert [words[3:] for words in table("opensnoop-nd", 2, "other")] == by_machine(x86_64=[["-2", "absent"]], arm64=[])
