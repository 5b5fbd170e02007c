"""One script in two places: its probes in programs run in-process, and its other probes in the kernel."""
import collections
import os
import pathlib
import re

import pytest

from guest import Guest
from harness import MACHINE, MINE, RUBY, attached, command, output, run, running
from needs import needs, unmet
from scraping import scrape, serving
from selections import copy_as, selecting, unique_name

BEGIN, END = 'process.mark("begin")', 'process.mark("end")'
TEXTS = ["select 1", "update accounts set balance = 0", "vacuum"]
IN_PROCESS = "the probes in programs run in-process"
# The workload's own calls, and no other process's
SEEK = "syscall.lseek { if (!target_set_pid(pid()) || fd != 999) next;"
QUERIES = f"""global query, seen
    probe {BEGIN} {{ query[tid()] = user_string($arg2) }}
    probe {END} {{ delete query[tid()] }}
    probe {SEEK} seen[offset < 0 ? -1 : offset % 3, tid() in query, query[tid()]]++ }}
    probe end {{ foreach ([turn+, has, text] in seen) printdln("|", turn, has, text, seen[turn, has, text]) }}"""


@pytest.fixture(scope="module")
def sides(build_target):
    return build_target("sides")


def notes_apart(result):
    """The output of a run with -v that must succeed with no warning, and what it says of its probes in programs."""
    assert result.returncode == 0 and "warning" not in result.stderr, result.stderr
    return result.stdout, re.search("the probes in programs .*", result.stderr)[0]


def split(script, *target, options=()):
    text, note = notes_apart(run("-v", *options, "-e", script, "-c", command(*target)))
    assert note == IN_PROCESS
    return text


def expected_queries(each):
    return f"-1|0||{3 * each}\n" + "".join(f"{turn}|1|{text}|{each}\n" for turn, text in enumerate(TEXTS))


@needs("bpf")
def test_both_sides_add_to_the_same_globals(sides):
    script = f"""global total, by_turn, sizes
        function add(turn, text) {{ total++; by_turn[turn % 2, text] += turn; sizes[text] <<< turn }}
        probe {BEGIN} {{ add($arg1, "both"); add(1, "marker") }}
        probe {SEEK} if (offset >= 0) add(offset, "both") }}
        probe timer.ms(2) {{ if (total < 0) println("it merges") }}
        probe end {{
            println(total)
            foreach ([odd, text] in by_turn+) printdln(" ", odd, text, by_turn[odd, text])
            printdln(" ", @count(sizes["both"]), @sum(sizes["both"]), @min(sizes["both"]), @max(sizes["both"]),
                     @percentile(sizes["both"], 1), @hist_linear(sizes["both"], 0, 5000, 1000)[2], @variance(sizes["marker"]))
        }}"""
    threads, turns = 6, range(5000)
    assert split(script, sides, 3, len(turns), 2).splitlines() == [
        str(3 * threads * len(turns)), f"1 marker {threads * len(turns)}", f"0 both {2 * threads * sum(turns[::2])}",
        f"1 both {2 * threads * sum(turns[1::2])}",
        f"{2 * threads * len(turns)} {2 * threads * sum(turns)} 0 4999 49 {2 * threads * 1000} 0"]


@needs("bpf")
def test_keys_keep_the_order_of_their_first_hits(sides):
    script = f"""global order probe begin {{ order["first"]++ }}
        probe {BEGIN} {{ order[sprint("a", $arg1)]++; order[sprint("b", $arg1)]++ }}
        probe {SEEK} if (offset >= 0) order[sprint("c", offset)]++ }}
        probe end {{ foreach (key in order) println(key) }}"""
    assert split(script, sides, 1, 200).split() == ["first", *(f"{side}{turn}" for turn in range(200) for side in "abc")]


ORDERED = f"""probe {BEGIN}, {END} {{ printdln(" ", tid(), $$name, $arg1) }} probe {SEEK} printdln(" ", tid(), "seek", offset) }}"""


def check_order(text, threads, turns):
    by_thread = collections.defaultdict(list)
    for line in text.splitlines():
        thread, _, rest = line.partition(" ")
        by_thread[thread].append(rest)
    expected = [line for turn in range(turns) for line in (f"begin {turn}", f"seek {turn}", f"end {turn}", "seek -1")]
    assert [lines == expected for lines in by_thread.values()] == [True] * threads


@needs("bpf")
def test_output_keeps_each_threads_order(sides):
    """All of it fits into one CPU's ring."""
    check_order(split(ORDERED, sides, 2, 400, 2), 4, 400)


@needs("bpf", "root", "time-namespace")
def test_and_does_so_where_the_target_has_a_clock_of_its_own(sides):
    check_order(split(ORDERED, "unshare", "--time", "--monotonic=100000", "--fork", sides, 2, 100), 2, 100)


@needs("bpf")
def test_both_sides_read_what_begin_and_the_options_set(sides):
    script = f"""global step = 7, word, ratio = 0.5, names, sizes, given
        probe begin {{ word = "text"; names[2, "b"] = "two"; names[1, "a"] = "one"; sizes <<< 3; sizes <<< 5 }}
        function show(side) {{
            printf("%s %d %s %.1f %d %d %d", side, step, word, ratio, given, @sum(sizes), @percentile(sizes, 50))
            foreach ([number, letter] in names) printf(" %d%s%s", number, letter, names[number, letter])
            println("")
        }}
        probe {BEGIN} {{ show("marker") }} probe {SEEK} if (offset == 0) show("kernel") }}"""
    assert split(script, sides, 1, 1, options=["-G", "given=9"]).splitlines() == [
        f"{side} 7 text 0.5 9 8 3 2btwo 1aone" for side in ("marker", "kernel")]


@needs("bpf")
def test_the_controller_works_on_the_globals_of_both_sides(sides):
    script = f"""global last = 100, given, text, longest, latest, per_thread, sizes, in_kernel, ticks
        probe begin {{ latest["start"] = "set by begin"; per_thread[1] = 5 }}
        probe {BEGIN} {{
            last = last + 1; given = given + 1; text = user_string($arg2); latest[text] = sprint($arg1)
            per_thread[tid()] = per_thread[tid()] + 1; sizes[text] <<< $arg1; longest = @max(sizes[text])
        }}
        probe {SEEK} in_kernel = in_kernel + 1 }}
        probe timer.ms(1) {{ ticks += last + in_kernel + per_thread[1] }}
        probe end {{
            printdln(" ", last, given, text, longest, in_kernel, "vacuum" in latest, [*] in latest)
        }}
        probe end {{
            delete latest["vacuum"]
            foreach (value = key+ in latest) printdln("=", key, value)
            foreach (thread in per_thread+) println(per_thread[thread])
            printdln(" ", @count(sizes["vacuum"]), @percentile(sizes["vacuum"], 100), @hist_log(sizes["vacuum"])[66])
            foreach (bucket in @hist_log(sizes["vacuum"])) total += @hist_log(sizes["vacuum"])[bucket]
            println(total, " ", isinstr(sprint(@hist_log(sizes["vacuum"])), "@@@"))
        }}"""
    assert split(script, sides, 1, 30000, options=["-w", "-DMAXSTRINGLEN=4096", "-G", "given=9"]).splitlines()[:8] == [
        "30100 30009 vacuum 29999 60000 1 1", "select 1=29997", "start=set by begin", f"{TEXTS[1]}=29998", "5", "30000",
        "10000 29999 1", "10000 1"]


@needs("bpf")
@pytest.mark.parametrize("threads, turns, processes", [(1, 3000, 1), (300, 90, 2)])
def test_the_kernel_reads_what_the_thread_has_set(sides, threads, turns, processes):
    assert split(QUERIES, sides, threads, turns, processes) == expected_queries(threads * turns * processes // 3)


@needs("bpf")
def test_and_does_so_while_other_threads_rebuild_its_table(sides):
    """Of 130 threads, each shares its stripe with another."""
    script = f"""global turns, right, wrong
        probe {BEGIN} {{ turns[tid(), $arg1] = $arg1 + 1; if ($arg1 >= 50) delete turns[tid(), $arg1 - 50] }}
        probe {SEEK} if (offset < 0) next;
            if (turns[tid(), offset] == offset + 1 && !([tid(), offset - 50] in turns)) right++; else wrong++ }}
        probe end {{ printdln(" ", right, wrong) }}"""
    assert split(script, sides, 130, 3000) == "390000 0\n"


@needs("bpf")
def test_and_what_an_adapter_has_set():
    script = f"""global method, seen
        probe ruby.method.entry {{ method[tid()] = methodname }} probe ruby.method.return {{ delete method[tid()] }}
        probe syscall.write {{ {MINE} if (fd == 9) seen[method[tid()]] += count }}"""
    program = "def tell(out) = out.syswrite('four'); out = IO.new(File.open('/dev/null', 'w').fcntl(0, 9), 'w'); 5.times { tell(out) }"
    assert split(script, RUBY, "--disable-gems", "-e", program) == 'seen["tell"]=20\n'


@needs("bpf")
def test_a_sample_never_sees_half_of_a_hit(sides):
    script = f"""global busy, torn
        probe {BEGIN} {{ busy[tid()] = 1; for (i = 0; i < 300; i++) text = sprint(i); busy[tid()] = strlen(text) - 3 }}
        probe perf.sw.cpu_clock.sample(100000) {{ {MINE} torn += busy[tid()] }}
        probe end {{ println(torn) }}"""
    result = run("-v", "-e", script, "-c", command(sides, 1, 20000))
    assert (result.stdout, IN_PROCESS in result.stderr) == ("0\n", True), result.stderr
    assert re.search(r"skipped hits: \d+ came while another handler was running in the same thread", result.stderr)


@needs("bpf")
def test_functions_returns_and_stacks_run_in_process(build_target):
    script = f"""global stacks, took, calls
        probe process.function("run_threads").return {{ took += @entry($thread_count) }}
        probe {BEGIN} {{ stacks[ubacktrace()]++; println(usymname(uaddr())) }}
        probe {SEEK} calls++ }}
        probe end {{ foreach (stack in stacks) println(usymname(strtol(tokenize(stack, " "), 16))); printdln(" ", took, calls) }}"""
    assert split(script, build_target("sides", "-g", "-O0"), 2, 1) == "work\nwork\nwork\n2 4\n"


@needs("bpf")
def test_an_error_in_a_process_ends_the_run(sides):
    script = f"""global calls probe {BEGIN} {{ if ($arg1 == 5) error("five") }} probe {SEEK} calls++ }}
        probe end {{ log("end") }} probe error {{ println(calls >= 10) }}"""
    result = run("-e", script, "-c", command(sides, 1, 10))
    assert (result.returncode, result.stdout) == (1, "1\n")
    assert "five" in result.stderr


@needs("bpf")
def test_attaching_leaves_nothing_of_the_kernels_in_the_target(sides):
    with running(sides, 3, -1) as target:
        maps = pathlib.Path(f"/proc/{target.pid}/maps")
        with attached(QUERIES, target.pid) as tracer:
            assert "bpf-map" in maps.read_text()
            assert target.ask(300) == "done"
        assert (tracer.out, tracer.err) == (expected_queries(300), "")
        assert "bpf-map" not in maps.read_text()


@needs("bpf")
def test_a_target_that_comes_later(build_target, tmp_path):
    name = unique_name()
    script = """global n probe process.mark("step") { n["steps"] += target_set_pid(pid()) }
        probe syscall.write { if (target_set_pid(pid()) && fd == 99) n["writes"]++ }"""
    with selecting(script, "-v", "--name", name) as tracer:
        output("await", "fork", "fire=3", "write=4", program=copy_as(build_target("selected"), tmp_path, name))
    assert (sorted(tracer.out.split()), IN_PROCESS in tracer.err) == (['n["steps"]=3', 'n["writes"]=4'], True)


@needs("bpf")
def test_a_scrape_has_the_globals_of_both_sides(sides):
    script = f"global events, latest probe {BEGIN} {{ events++; latest = $arg1 }} probe {SEEK} events++ }}"
    with running(sides, 1, -1) as target, serving("-e", script, "-x", target.pid) as tracer:
        assert target.ask(100) == "done"
        page = scrape(tracer.address).text
        assert {"events_total 300", "latest 99"} <= set(page.splitlines())


@needs("bpf")
@pytest.mark.parametrize("script, reason", [
    (f"global g probe {BEGIN} {{ g = g + 1 }} probe {SEEK} g = g + 1 }} probe end {{ println(g - 5) }}",
     "global 'g' is changed in the kernel, and used in programs"),
    (f"global g probe {BEGIN} {{ g[tid()] = 1 }} probe {SEEK} delete g[tid()] }} probe end {{ println(1) }}",
     "global 'g' is changed in the kernel, and used in programs"),
    (f"global g probe {BEGIN} {{ g[tid(), 1] = 1 }} probe {SEEK} if (offset == 0) println([tid(), *] in g) }}",
     "global 'g' is read in the kernel, by foreach or with a *"),
    (f"global g probe {BEGIN} {{ g[pid()] = 1 }} probe {SEEK} if (offset == 0) println(g[pid()]) }}",
     "global 'g' is changed in programs and read in the kernel, and tid() is not always its first key"),
    (f"global g probe {BEGIN} {{ g[tid()] = 1 }} probe {SEEK} if (offset == 0) println(g[tid()]) }}"
     "probe timer.s(99) { delete g }",
     "global 'g' is read in the kernel, and also used by a timer or its like"),
    (f"global k, t, g probe {BEGIN} {{ if ($arg1 == 0) println(g + 1) }} probe {SEEK} k++ }} probe timer.s(99) {{ t = k }}"
     "probe timer.s(98) { g = t }", "global 'g' could show a target what the kernel's probes gather"),
    (f"global p, g probe {BEGIN} {{ p += $arg1 }} probe {SEEK} if (offset == 0) println(g + 1) }} probe timer.s(99) {{ g = p }}",
     "global 'g' could let a target steer the kernel's probes"),
    (f"probe {BEGIN} {{ if ($arg1 == 0) println(task_current() != 0) }}", f"probe {BEGIN} needs the kernel itself"),
    (f"probe {BEGIN} {{ println(1); exit() }} probe {SEEK} println(2) }}",
     f"probe {BEGIN} calls exit(), which must stop all hits at once"),
], ids=["shared", "deleted in the kernel", "a slice", "by process", "with a timer", "a leak", "steering", "kernel only", "exit"])
def test_what_cannot_be_split_gets_uprobes(sides, script, reason):
    assert notes_apart(run("-v", "-e", script, "-c", command(sides, 1, 2))) == (
        "1\n", f"the probes in programs are uprobes, because {reason}")


@needs("bpf")
def test_a_timer_may_reset_the_globals_of_both_sides(sides):
    script = f"""global worst, names, calls probe {BEGIN} {{ if ($arg1 > worst) worst = $arg1; names[$arg1] = "" }} probe {SEEK} calls++ }}
        probe timer.s(99), end {{ printdln(" ", worst, calls); worst = 0; calls = 0; delete names }}"""
    assert split(script, sides, 1, 5, options=["-w"]) == "4 10\n"


@needs("bpf")
def test_the_runtime_that_is_asked_for_runs_all_probes(sides):
    result = run("-v", "--runtime=bpf", "-e", QUERIES, "-c", command(sides, 1, 3))
    assert (result.stdout, IN_PROCESS in result.stderr) == (expected_queries(1), False)


@needs("bpf")
def test_a_target_cannot_see_what_the_kernel_gathers(build_target):
    """It searches its mapping of the region, where it does find a text of its own side's."""
    script = f"""global ours, theirs, both
        probe process.mark("hit") {{ ours = "needle-ours"; both["a"]++ }}
        probe syscall.* {{ {MINE} theirs[name] = "needle-theirs"; both["needle-theirs"]++ }}
        probe timer.ms(1), end {{ if (both["a"] < 0) println("never") }}
        probe timer.ms(1), end {{ if (ours == theirs["x"] . "?") println("never") }}"""
    found = [split(script, build_target("scribbler"), text, 64, 11) for text in ("needle-ours", "needle-theirs")]
    assert found == ["1\n", "0\n"]


@needs("bpf")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("read", ["1", "strlen(own[tid()])"], ids=["apart", "read in the kernel"])
def test_a_target_that_writes_over_its_region_spoils_nothing_in_the_kernel(build_target, seed, read):
    """It can end the run, and the region is then taken away under it."""
    script = f"""global own, both, sizes, calls, read
        probe process.mark("hit") {{ own[tid()] = sprint($arg1); both[sprint($arg1), 1]++; sizes[$arg1 % 9] <<< $arg1 }}
        probe syscall.* {{ {MINE} calls[name]++; try {{ read += {read} }} catch {{}} }}
        probe timer.ms(1) {{ foreach (key in sizes limit 3) read += @percentile(sizes[key], 50) + both["1", 1] }}
        probe end, error {{ println("execs ", calls["execve"] + read * 0) }}"""
    result = run("-v", "--suppress-handler-errors", "-e", script, "-c", command(build_target("scribbler"), seed, 2))
    assert result.returncode in (0, 1) and IN_PROCESS in result.stderr
    assert set(re.findall(r"execs (\d+)", result.stdout)) == {"1"}


@pytest.fixture
def counting_guest(public_folder):
    """Its vDSO reads the time from the processor's counter. Linux does not trust that of an emulated x86-64, and on a busy host cannot
    measure its rate, which does not matter here."""
    machine = Guest(public_folder, kernel_settings=["tsc=reliable", "tsc_early_khz=2500000", "clocksource=tsc"] * (MACHINE == "x86_64"))
    yield machine
    machine.stop()
    machine.check_log()


@pytest.mark.slow
@needs("guest", "native-guest")
def test_in_the_guest_beside_a_function_of_the_kernel(counting_guest, sides):
    def in_guest(script, *target):
        text, note = notes_apart(counting_guest.shell(command(counting_guest.tscript, "-v", "-e", script, "-c", command(*target))))
        assert note == IN_PROCESS
        return text

    assert in_guest(QUERIES, sides, 4, 30) == expected_queries(40)
    check_order(in_guest(ORDERED, sides, 2, 100), 2, 100)
    timed = f"""global query, offsets probe {BEGIN} {{ query[tid()] = $arg1 }}
        probe kernel.function("ksys_read").return {{ {MINE} offsets += @entry(query[tid()]) }}
        probe {SEEK} offsets += query[tid()] }} probe end {{ println(offsets) }}"""
    assert in_guest(timed, sides, 1, 10) == "90\n"


@pytest.mark.slow
@needs("guest", "native-guest")
def test_beside_a_module(counting_guest, sides):
    """Under emulation kbuild takes minutes, so its part comes from a cache that is filled here."""
    guest = counting_guest
    if guest.headers.is_relative_to(guest.root):
        unmet("the guest sees only headers that are installed, and those of its kernel are not")
    cache = guest.folder / "cache"
    output("-r", guest.release, "-p4", "-m", guest.folder / "warm", "-e", "probe timer.profile { }",
           env={**os.environ, "TSCRIPT_CACHE": str(cache)})
    script = ORDERED.replace('"seek", offset', '"seek", offset + %{ 0 %}')
    line = command(guest.tscript, "-v", "-g", "-e", script, "-c", command(sides, 2, 100))
    result = guest.shell(f"TSCRIPT_CACHE={cache} {line}", seconds=600)
    text, note = notes_apart(result)
    assert (note, "using the kmod runtime" in result.stderr) == (IN_PROCESS, True)
    check_order(text, 2, 100)
