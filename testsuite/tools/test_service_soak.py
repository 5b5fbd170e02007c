"""Ten minutes as a service. `make soak TESTS='-n0 -s -k as_a_service'` shows the figures."""
import concurrent.futures
import os
import pathlib
import re
import statistics
import time
import urllib.request

import pytest

from harness import TIMEOUT, children, controller_of, output, start, wait_until
from needs import needs
from selections import copy_as, unique_name

SECONDS = int(os.environ.get("TSCRIPT_SOAK_SECONDS", "600"))
HITS = 200
SCRIPT = """global steps, sizes
    probe begin { log("armed") }
    probe process.mark("step") { steps[execname(), cgroup_path()]++; sizes <<< $arg1; printf("%d %040d\\n", pid(), $arg1) }"""
# How much each process may grow
GROWTH = {"KiB": 256, "mappings": 4, "descriptors": 4}


def measure(pid):
    folder = pathlib.Path(f"/proc/{pid}")
    # Pages of files come and go as the kernel likes, and could hide a leak.
    own = sum(map(int, re.findall(r"(?:RssAnon|RssShmem|VmSwap):\s*(\d+)", (folder / "status").read_text())))
    return own, len((folder / "maps").read_text().splitlines()), len(os.listdir(folder / "fd"))


def scrape(address):
    text = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address, timeout=TIMEOUT).read().decode()
    return {name: sum(int(value) for value in re.findall(rf"^{name}(?:{{.*}})? (\d+)$", text, re.M))
            for name in ("steps_total", "sizes_count", "tscript_skipped_hits_total", "tscript_lost_records_total")}


def serve(selected, folder, runtime):
    """Each second has five targets, of which the first is a new file, as in a new container. Returns the samples."""
    folder.mkdir()
    name, samples, fired = unique_name(), [], 0
    with start("--name", name, f"--runtime={runtime}", "--listen", 0, "-o", folder / "out", "-S", 1, "-e", SCRIPT,
               seconds=SECONDS + TIMEOUT) as tracer:
        address = re.search(r"http://\S+", tracer.stderr.readline())[0]
        assert "no process matches" in tracer.stderr.readline()
        wait_until(lambda: (folder / "out.0").read_text())
        controller = controller_of(tracer)
        supervisor, = [pid for pid in children(controller) if open(f"/proc/{pid}/comm").read() == "ts-supervisor\n"]
        for second in range(1, SECONDS + 1):
            due = time.monotonic() + 1
            (folder / name).unlink(missing_ok=True)
            program = copy_as(selected, folder, name)
            for _ in range(5):
                output("await", f"fire={HITS}", program=program)
                fired += HITS
            assert list(scrape(address).values()) == [fired, fired, 0, 0], second
            time.sleep(max(due - time.monotonic(), 0))
            samples.append((*measure(controller), *measure(supervisor)))
        tracer.terminate()
        assert (tracer.stderr.read(), tracer.wait()) == ("", 0)
    files = [path.read_text() for path in folder.glob("out.*")]
    assert all(text.endswith("\n") and len(text) <= 1 << 20 for text in files if text) and len(files) >= fired * 43 >> 20
    assert sum(text.count(f" {HITS:040d}\n") for text in files) == fired
    print(f"\n{runtime}: {fired // HITS} targets, {fired} hits, {SECONDS} scrapes and {len(files)} files")
    return dict(zip([(process, what) for process in ("controller", "supervisor") for what in GROWTH], zip(*samples)))


@pytest.mark.soak
@needs("attach", "bpf")
def test_as_a_service(build_target, tmp_path):
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        runs = {runtime: pool.submit(serve, build_target("selected"), tmp_path / runtime, runtime) for runtime in ("user", "bpf")}
    grown = []
    for runtime, future in runs.items():
        for (process, what), values in future.result().items():
            fifth = len(values) // 5
            early, late = statistics.median_low(values[fifth:2 * fifth]), statistics.median_low(values[-fifth:])
            print(f"  {runtime:5} {process:11} {what:12} {early:7} {late:7}")
            grown += [(runtime, process, what, early, late)] * (late - early > GROWTH[what])
    assert grown == []
