"""Counts are exact, whatever the threads and processes do."""
import re
import time

import pytest

from harness import BUILDS, command, controller_of, failure, output, run, start, trace

COUNT = 'global n probe process.mark("hit") { n++ }'


@pytest.mark.parametrize("update, total, storage", [
    ("a[k] <<< 1", "@sum(a[k])", "sharded"), ("a[k] += 1", "a[k]", "sharded"), ("a[k] = a[k] + 1", "a[k]", "locked")])
def test_eight_threads(hits, update, total, storage):
    script = f'global a probe process.mark("hit") {{ k = $arg1; {update} }} probe end {{ foreach (k+ in a) log(sprint({total})) }}'
    assert f"/* {storage} */" in output("-p2", "-e", script)
    assert trace(script, hits, 8, 1000000) == "2000000\n" * 4


def test_aggregates_merge_across_threads(hits):
    script = """global s probe process.mark("hit") { s <<< $arg3 - $arg2 }
                probe end { printdln(" ", @count(s), @sum(s), @min(s), @max(s), @avg(s), @hist_log(s)[64]) }"""
    values = [turn - thread for thread in range(8) for turn in range(1000)]
    assert trace(script, hits, 8, 1000) == f"8000 {sum(values)} -7 999 {sum(values) // 8000} 8\n"


@pytest.mark.parametrize("update, read", [("a[$arg1] <<< 1", "@count(a[k])"), ("a[$arg1] = a[$arg1] + 1", "a[k]")])
def test_a_timer_that_prints_and_deletes_loses_nothing(hits, update, read):
    script = f"""global a probe process.mark("hit") {{ {update} }}
                 probe timer.ms(1), end {{ n = 0; foreach (k in a) n += {read}; println(n); delete a }}"""
    parts = [int(line) for line in trace(script, hits, 8, 3000000).split()]
    assert sum(parts) == 24000000
    assert sum(part > 0 for part in parts) > 1


@pytest.mark.parametrize("update", ["a[tid(), $arg1] = a[tid(), $arg1] + 1", "t = tid(); a[t, $arg1] = a[t, $arg1] + 1",
                                    "add($arg1)", "t = $arg2; if ($arg1) t = tid(); a[t, $arg1] = a[t, $arg1] + 1"])
@pytest.mark.parametrize("timer", ["n += a[t, k]; delete a", "seen += a[t, k]"], ids=["emptied", "read"])
def test_arrays_indexed_by_thread(hits, update, timer):
    script = f"""global a, n, seen function add(k) {{ a[tid(), k] = a[tid(), k] + 1 }}
                 probe begin {{ a[target(), 9] = 5 }} probe process.mark("hit") {{ {update} }}
                 probe timer.ms(1) {{ foreach ([t, k] in a) {timer} }}
                 probe end {{ foreach ([t, k] in a) n += a[t, k]; println(n + 0 * seen) }}"""
    assert trace(script, hits, 8, 200000) == "1600005\n"


@pytest.mark.parametrize("handler, is_striped", [
    ("a[tid()] = a[tid()] + 1", True), ("t = tid(); if (t in a) delete a[t]; else a[t] = 1", True),
    ("a[tid()] = a[pid()]", False), ("a[t] = a[t] + 1; t = tid()", False), ("t = tid(); t++; a[t] = a[t] + 1", False),
    ("if ($arg1) t = tid(); a[t] = a[t] + 1", False), ("a[tid()] = a[tid()] + 1; delete a", False)])
def test_which_arrays_are_striped(handler, is_striped):
    assert ("stripes_gather" in output("-p3", "-e", f'global a probe process.mark("hit") {{ {handler} }} '
                                       "probe end { println(a[0]) }")) == is_striped


def test_striped_arrays_keep_strings_and_the_order_of_insertion(build_target):
    script = """global a, turn probe process.mark("hit") { a[tid()] = a[tid()] . sprint(turn++); if (turn == 200) exit() }
                probe timer.ms(5) { delete a[0] } probe end { foreach (t in a) log(a[t]) }"""
    assert trace(script, build_target("processes"), "many_threads").split() == [str(turn) for turn in range(200)]


def test_keys_that_differ_only_after_the_nul(build_target):
    script = 'global a probe process.mark("address") { a[user_string($arg1)]++ }'
    assert trace(script, build_target("memory"), "same-start") == 'survived\na["same"]=2\n'


def test_a_timer_never_sees_half_a_hit(hits):
    script = """global sharded, locked probe process.mark("hit") { sharded++; locked = locked + 1 }
                probe timer.ms(1), end { if (sharded != locked) log("torn") }"""
    assert trace(script, hits, 4, 2000000) == ""


def test_timers_go_on_while_one_hit_is_stopped_and_others_print(hits):
    """The first process spends nearly all its time in the handler, and is stopped there."""
    script = """global sum, printed
        probe process.mark("hit") {
            if ($arg2) { println($arg3); printed++ } else for (i = 0; i < 20000; i++) sum += randint(9)
        }
        probe timer.ms(20) { if (printed) warn(sprint("tick ", ++ticks)); delete printed } global ticks"""
    steps = f"exec 2>/dev/null; {hits} 1 2000000000 & sleep 0.3; kill -STOP $!; {hits} 2 -1; kill -9 $!"
    with start("-o", "/dev/null", "-e", script, "-c", steps) as process:
        assert any("tick 3" in line for line in process.stderr)
        process.communicate()


@pytest.mark.parametrize("last", [0, 3])
def test_no_hit_follows_exit(hits, last):
    """A thread's first hit and its later ones come in by different ways."""
    script = f'probe process.mark("hit") {{ println($arg3); if ($arg3 == {last}) exit() }}'
    assert trace(script, hits, 1, 1000000).split() == [str(turn) for turn in range(last + 1)]


def test_a_timer_can_change_what_handlers_read(hits):
    script = """global go probe timer.ms(5) { go = 1 } probe process.mark("hit") { if (go) exit() }
                probe end { log("seen") }"""
    with start("-e", script, "-c", command(hits, 1, -1)) as process:
        process.wait()
        assert "seen" in process.communicate()[0].split()


def test_sharded_arrays_keep_the_order_of_insertion(hits):
    script = 'global a probe process.mark("hit") { a[$arg3 * 7 % 50]++ } probe timer.us(100) { } probe end { foreach (k in a) println(k) }'
    assert trace(script, hits, 1, 500000).split() == [str(turn * 7 % 50) for turn in range(50)]


def test_a_declared_size_holds_across_shards(hits):
    assert "size limit (7) of 'a'" in failure("-e", 'global a[7] probe process.mark("hit") { a[$arg2]++ }', "-c",
                                              command(hits, 8, 10))


def test_a_million_keys_from_handlers(hits):
    script = 'global a probe process.mark("hit") { a[$arg3] <<< 1 } probe end { foreach (k in a) n += @count(a[k]) == 2; println(n) }'
    assert trace(script, hits, 2, 1000000) == "1000000\n"


def test_each_thread_prints_in_order_and_nothing_is_lost(hits):
    script = 'probe process.mark("hit") { printf("%d ", $arg2); printf("%d\\n", $arg3) }'
    with start("-e", script, "-c", command(hits, 4, 100000)) as process:
        time.sleep(0.5)  # the rings fill up meanwhile
        text, errors = process.communicate()
    turns = {}
    for line in text.splitlines():
        thread, turn = line.split()
        turns.setdefault(thread, []).append(int(turn))
    assert (errors, list(turns.values())) == ("", [list(range(100000))] * 4)


@pytest.mark.parametrize("count", [1000000, pytest.param(5000000, marks=pytest.mark.soak)])
def test_printed_and_lost_add_up(hits, count):
    script = 'probe process.mark("hit") { println($arg3) } probe end { log("end") }'
    with start("--on-full=drop", "-e", script, "-c", command(hits, 2, count)) as process:
        controller_of(process)
        time.sleep(1)
        text, errors = process.communicate()
    *printed, last = text.split()
    assert (len(printed) + int(re.search(r"lost output: (\d+)", errors)[1]), last) == (2 * count, "end")


@pytest.mark.parametrize("compiler, flags", BUILDS)
def test_processes_however_the_target_was_built(build_target, compiler, flags):
    program = build_target("processes", *flags, compiler=compiler)
    plugin = build_target("plugin", *flags[:1], "-shared", "-fPIC", compiler=compiler)
    modes = ["children", "spawn", "exec_from_thread", "stopped", "ignored_signal", "small_stack", f"libraries {plugin}",
             "in_signal_handler"]
    script = 'global n probe process.mark("*") { n = n + strlen(sprintf("%d", gettimeofday_s() > 0)) } probe end { println(n) }'
    in_handlers, counted = output("-e", script, "-c", " && ".join(f"{program} {mode}" for mode in modes)).split()
    assert int(counted) == 4000 + 2000 + 2000 + 2000 + 1 + 1000 + 3 + int(in_handlers)


@pytest.mark.parametrize("flags", [[], ["-static"]], ids=["dynamic", "static"])
@pytest.mark.parametrize("mode, count", [("children", 4000), ("spawn", 2000), ("exec_from_thread", 2000),
                                         ("stopped", 2000), ("ignored_signal", 1)])
def test_processes(build_target, as_user, flags, mode, count):
    assert trace(COUNT, build_target("processes", *flags), mode, **as_user) == f"n={count}\n"


def test_threads_reuse_memory(build_target):
    script = 'global a probe process.mark("hit") { a[$arg1]++; print("") }'
    assert output("--memory=8M", "-e", script, "-c", command(build_target("processes"), "many_threads")) == "a[0]=10000\n"


def test_a_pipeline(hits):
    assert output("-e", COUNT, "-c", f"{hits} 1 5 | {hits} 2 5") == "n=15\n"


def test_a_library_that_is_opened_and_closed(build_target, as_user):
    plugin = build_target("plugin", "-shared", "-fPIC")
    script = 'probe process.mark("loaded") { println($arg1) }'
    assert trace(script, build_target("processes"), "libraries", plugin, **as_user) == "1\n" * 3


def test_a_marker_in_a_signal_handler(build_target):
    script = 'global n probe process.mark("hit") { n = n + 1 } probe end { println(n) }'
    expected, counted = trace(script, build_target("processes"), "in_signal_handler").split()
    assert counted == expected


def test_a_killed_process_leaves_no_lock_taken(build_target):
    script = """global a probe process.mark("hit") { a[$arg1] = a[$arg1] + 1 }
                probe process.mark("afterwards") { println(a[0] > 0) }"""
    result = run("-e", script, "-c", command(build_target("processes"), "killed_children"))
    assert (result.stdout, result.returncode) == ("1\n", 0)
    assert re.fullmatch(r"tscript: warning: skipped hits: \d+ may be incomplete[^\n]*\n", result.stderr)


def test_process_context(build_target):
    script = """probe process.mark("hit") { printdln(",", execname(), pid() == target(), tid() == pid()) }
                probe begin { printdln(",", execname(), pid() == target()) }"""
    assert trace(script, build_target("processes"), "renamed") == (
        "tscript,0\nprocesses,1,1\nanother name,1,1\nanother name,1,0\n")


def test_the_clock(hits):
    before = time.time_ns()
    script = 'probe process.mark("hit") { printdln(" ", gettimeofday_ns(), gettimeofday_us(), gettimeofday_ms(), gettimeofday_s()) }'
    times = map(int, trace(script, hits, 1, 1).split())
    for value, unit in zip(times, [1, 10**3, 10**6, 10**9], strict=True):
        assert before // unit <= value <= time.time_ns() // unit
