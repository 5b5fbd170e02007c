"""Profiles of waiting and of allocations. The programs' own clocks and sums give the answers."""
import re

import pytest

from adapted import traces_of_tscript
from harness import command, output, run, running
from needs import USER_AND_BPF, needs
from profiles import folded, pprof, samples_of, tables

PYTHON = "/usr/bin/python3"
GIB = 1 << 30
WAITS = """import os, sys, threading, time
def timed(name, seconds):
    start = time.monotonic(); time.sleep(seconds); spent[name] += time.monotonic() - start
def long(): timed("long", 0.07)
def short(): timed("short", 0.03)
def last(): timed("last", 0.8)
def busy():
    for _ in range(300_000): pass
def forever(): os.read(os.pipe()[0], 1)
spent = dict(long=0, short=0, last=0)
time.sleep(0.5)
threading.Thread(target=forever, daemon=True).start()
start = time.monotonic()
threading.Thread(target=last).start()
for _ in range(20): long(), busy(), short()
print(*(f"{name}={seconds}" for name, seconds in spent.items()), f"forever={time.monotonic() - start}", file=sys.stderr)
"""


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_waits_have_their_own_time(runtime):
    result = run("profile", "--off-cpu", f"--runtime={runtime}", "-o", "-", "-c", command(PYTHON, "-c", WAITS))
    counts = folded(result.stdout)
    spent = {name: float(seconds) for name, seconds in re.findall(r"(\w+)=([\d.]+)", result.stderr)}
    assert {name: samples_of(counts, f";{name};") / 1e6 for name in spent} == pytest.approx(spent, rel=0.15) and len(spent) == 4


@needs("attach")
@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_the_first_and_last_waits_of_a_thread_that_wakes(runtime):
    program = "import select\nprint('ready')\nwhile not select.select([0], [], [], 1.5)[0]: pass\nprint('unharmed')"
    with running(PYTHON, "-uc", program) as target:
        counts = folded(run("profile", "--off-cpu", f"--runtime={runtime}", "-T", 2, "-o", "-", "-x", target.pid).stdout)
    assert samples_of(counts, "<module>") / 1e6 == pytest.approx(2, rel=0.15)


def test_a_short_run_of_a_large_program_from_outside():
    """Its libraries take longer to read than it runs."""
    result = run("profile", "--runtime=user", "-o", "-", "-c", "clang-19 -xc++ -O2 -include regex -c /dev/null -o /dev/null")
    assert samples_of(folded(result.stdout), ";main;.*clang::") > 10


@needs("attach")
@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_a_wait_that_outlasts_the_profile(runtime, tmp_path):
    with running(PYTHON, "-uc", "import sys\ndef stuck(): sys.stdin.read()\nprint('ready'); stuck(); print('unharmed')") as target:
        text = output("profile", "--off-cpu", f"--runtime={runtime}", "-T", 1, "-o", tmp_path / "p.pprof", "-x", target.pid)
    waited, elapsed = map(float, re.search(r"^([\d.]+) s of waiting, in all threads, over ([\d.]+) s", re.sub(
        r"^(\d+)\.\d ms", lambda found: f"{int(found[1]) / 1000} s", text)).groups())
    assert tables(text)[0][0] == "stuck" and 0.7 < waited <= elapsed + 0.1
    assert re.search(r"100%  stuck <string>:2", pprof(tmp_path, "-top", "-lines", tmp_path / "p.pprof"))


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_each_way_to_allocate_is_counted_once(build_target, ordinary_user, compiler):
    program = build_target("allocations", compiler=compiler)
    counts = folded(run("profile", "--alloc", "-o", "-", "-c", command(program, "once"), **ordinary_user).stdout)
    assert sum(counts.values()) / GIB == pytest.approx(7.25, rel=0.07)
    # The last two go through functions of musl's own, which have no unwinding rules.
    ways = ["small", "large", "from_nothing", "grown", "aligned", "zeroed", "barely_aligned"][:7 if compiler == "gcc" else 5]
    assert {way: samples_of(counts, f";{way}(;|$)") / GIB for way in ways} == pytest.approx(dict.fromkeys(ways, 1), rel=0.2)
    assert samples_of(counts, r";leak;.*\[held\]$") == pytest.approx(GIB / 4, rel=0.2)
    assert samples_of(counts, r"\[held\]") - samples_of(counts, ";leak;") < GIB / 1000


def test_what_python_frees_as_it_ends_was_held(python, tmp_path):
    """The blocks are larger than the longest distance between samples, which leaves a standard error under 3%. They are never touched."""
    work = """kept = []
def leak(): kept.append(bytes(1 << 25))
def churn(): bytes(1 << 26)
for _ in range(200): leak(), churn()"""
    text = output("profile", "--alloc", "-o", tmp_path / "p.pprof", "-c", command(*python.command, "-c", work))
    assert [names[0] for names in tables(text)] == ["churn", "leak"]
    for kind, name, megabytes in [("alloc_space", "churn", 12800), ("inuse_space", "leak", 6400)]:
        listing = pprof(tmp_path, "-top", "-cum", "-unit=MB", f"-sample_index={kind}", tmp_path / "p.pprof")
        assert float(re.search(rf"([\d.]+)MB +[\d.]+%  {name}$", listing, re.M)[1]) == pytest.approx(megabytes, rel=0.15)


@needs("attach")
def test_attaching_to_threads_that_allocate(build_target):
    with running(build_target("allocations")) as target:
        for _ in range(10):
            result = run("profile", "--alloc", "-T", 0.1, "-x", target.pid)
            assert (result.returncode, tables(result.stdout)[0][0]) == (0, "churn"), result.stderr
            assert not traces_of_tscript(target.pid)


def test_other_scripts_never_hook_the_heap(hits):
    assert output("-e", 'global n probe process.mark("*") { n[$$provider] = 1 } probe end { println("heap" in n) }',
                  "-c", command(hits, 1, 1)).endswith("0\n")
