"""Several hosts at once, and --merge."""
import json
import os
import shutil
import signal

import pytest

from harness import MINE, children, command, controller_of, failure, output, run, start
from hosts import USERS, faulty
from traces import read_events

THREE = ["--remote", "one", "--remote", "ssh://two", "--remote", "three"]
TURNS = {"one": 100003, "two": 20011, "three": 7}
REPORT = """
    global total, n = 5, same = 7, word = "unset", by_kind, spread, turns, names, plain, per_thread
    probe begin { word = "set"; names[1] = "first" }
    probe process.mark("hit") {
        total <<< $arg3 * 1000 - 5000; n++; by_kind[sprint("kind ", $arg1), $arg1]++; spread[$arg1] <<< $arg3
        turns <<< $arg3; plain = plain + 2; per_thread[tid()] = per_thread[tid()] + 1; names[2] = execname()
    }
    probe end {
        println(@count(total), " ", @sum(total), " ", @min(total), " ", @max(total), " ", @avg(total), " ", @variance(total))
        println(n, " ", same, " ", word, " ", plain, " ", @percentile(total, 50), " ", @percentile(total, 99))
        foreach ([text, kind] in by_kind) println(text, " ", by_kind[text, kind], " ", @percentile(spread[kind], 90))
        foreach (number in names) println(names[number])
        foreach (thread in per_thread) all += per_thread[thread]
        println(all)
        print(@hist_log(total)); print(@hist_linear(turns, 0, 100000, 10000))
    }"""
SMALL = """global s, a, t probe process.mark("hit") { s <<< $arg3; a[execname(), $arg1] <<< $arg3; t["key"] = "text" }
           probe end { println(@count(s)); print(@hist_log(s)); foreach ([k, j] in a-) log(sprint(k, @percentile(a[k, j], 50), t[k])) }"""


@pytest.fixture(scope="module")
def work(hosts, build_target):
    """The same command does a different amount on each host, with a program that is built differently."""
    for (user, turns), flags in zip(TURNS.items(), [[], ["-O0"], []]):
        shutil.copy(build_target("hits", "-static", "-g", *flags), hosts.root(user) / "opt/remote-hits")
        (hosts.root(user) / "opt/remote-work").write_text(f"exec /opt/remote-hits 1 {turns}\n")
    return ["-c", "sh /opt/remote-work"]


def test_lines_are_prefixed_by_host(hosts, work):
    script = """global n probe process("/opt/remote-hits").function("work") { printf("a"); printf("b\\n") }
                probe process.mark("hit") { n++ } probe end { warn("note"); print(n) }"""
    result = run(*THREE, "-e", script, *work, env=hosts.env)
    assert sorted(result.stdout.splitlines()) == sorted(f"{user}: {text}" for user in TURNS for text in ("ab", TURNS[user]))
    assert sorted(result.stderr.splitlines()) == sorted(f"{user}: tscript: warning: note" for user in TURNS)
    assert result.returncode == 0


def test_json_and_a_file(hosts, tmp_path):
    text = output("--remote", "one,two", "--format=json", "-o", tmp_path / "out", "-e", "probe begin { println(uid()) }",
                  "-c", "echo {", env=hosts.env)
    assert sorted(text.splitlines()) == ["one: {", "two: {"]
    assert sorted(map(json.loads, (tmp_path / "out").read_text().splitlines()), key=str) == [
        {"host": user, "type": "line", "text": str(USERS[user])} for user in ("one", "two")]


def test_a_file_is_replaced_only_once_a_host_runs(hosts, tmp_path):
    path = tmp_path / "out"
    path.write_text("earlier results")
    result = run("--remote", "one,two", "-o", path, "-e", "probe begin { missing() }", env=hosts.env)
    assert (result.returncode, path.read_text()) == (1, "earlier results")
    output("--remote", "one,two", "--merge", "-o", path, "-e", "global n probe oneshot { n++ }", env=hosts.env)
    assert path.read_text() == "n=2\n"


def test_a_syntax_error_is_shown_once(hosts):
    assert failure(*THREE, "-e", "probe begin {", env=hosts.env) == failure("-e", "probe begin {")
    # Only a host can say which branch is its own.
    script = f'%( kernel_vr == "{os.uname().release}" %? broken %: probe begin {{}} %)'
    assert output("--remote-shell", faulty("%h"), "--remote", "older,older-too", "-p1", "-e", script).count("probe begin") == 2


def test_a_reader_that_has_seen_enough_before_a_slow_host_answers():
    shell = command("sh", "-c", '[ %h = slow ] && exec sleep 100; exec "$@"', "-")
    with start("--remote-shell", shell, "--remote", "quick,slow", "-e", 'probe timer.ms(1) { log("again") }') as tracer:
        assert tracer.stdout.readline() == "quick: again\n"
        tracer.stdout.close()
        assert (tracer.wait(), tracer.stderr.read()) == (0, "")


def test_the_output_of_a_single_host_is_unchanged():
    assert output("--remote-shell", "env", "--merge", "-e", 'probe end { print("|end") }', "-c", "printf unended") == "unended|end"


def test_a_host_whose_connection_drops(hosts):
    script = 'global n probe begin { n += uid(); log("armed") } probe end { println(n) }'
    with start("--remote", "one,two", "--merge", "-e", script, env=hosts.env) as tracer:
        assert {tracer.stdout.readline(), tracer.stdout.readline()} == {"one: armed\n", "two: armed\n"}
        controller = controller_of(tracer)
        first = children(controller)[0]
        os.kill(children(first)[0], signal.SIGKILL)
        assert tracer.stderr.readline() == "one: tscript: error: lost the connection to one\n"
        os.kill(controller, signal.SIGINT)
        assert (tracer.stdout.read(), tracer.wait()) == (f"{USERS['two']}\n", 1)
        assert "the totals leave out one" in tracer.stderr.read()


@pytest.mark.parametrize("settings", [[], ["-G", "n=100", "-G", "same=8"]], ids=["plain", "-G"])
def test_three_targets_merge_to_the_exact_total(hosts, work, hits, settings):
    merged = output(*THREE, "--merge", "-e", REPORT, *settings, *work, env=hosts.env)
    together = output("-e", REPORT, *settings, "-c", "; ".join(f"{hits} 1 {turns}" for turns in TURNS.values()))
    assert merged.replace("remote-hits", "hits") == together
    values = [turn * 1000 - 5000 for turns in TURNS.values() for turn in range(turns)]
    assert merged.split()[:4] == [str(number) for number in (len(values), sum(values), min(values), max(values))]


def test_kernel_probes_merge(hosts, host_bpf):
    script = f"global written probe syscall.write {{ {MINE} written[fd] += count }}"
    text = output("--remote", "admin,here", "--remote-sudo", "--merge", "-e", script, "-c", "echo 1234", env=hosts.env)
    assert sorted(text.splitlines()) == ["admin: 1234", "here: 1234", "written[1]=10"]


def test_a_script_in_two_places_merges(hosts, host_bpf, hits):
    script = f"""global step = 2, both, locked probe process.mark("hit") {{ both += step; locked = locked + 1 }}
        probe syscall.exit_group {{ {MINE} both += step }} probe end {{ printdln(" ", step, both, locked) }}"""
    result = run("-v", "--remote", "here", "--merge", "-e", script, "-c", command(hits, 1, 100), env=hosts.env)
    assert (result.stdout, "the probes in programs run in-process" in result.stderr) == ("2 202 100\n", True), result.stderr


def test_a_host_that_fails_is_named_while_the_others_finish(hosts, work):
    script = f"""global n probe process.mark("hit") {{ n++; if (uid() == {USERS["two"]} && n == 9) error("broken") }}
                 probe end {{ println(n) }} probe error {{ log("gave up") }}"""
    result = run(*THREE, "--remote", "down", "--merge", "-e", script, *work, env=hosts.env)
    assert (result.returncode, result.stdout) == (1, f"two: gave up\n{TURNS['one'] + TURNS['three']}\n")
    assert "down: tscript: error: cannot reach down\n" in result.stderr and "\ntwo: <input>:1:" in "\n" + result.stderr
    assert result.stderr.endswith("error: 2 of 4 hosts failed: two, down\ntscript: warning: the totals leave out two, down\n")


def test_ctrl_c_ends_every_host_and_merges(hosts):
    script = 'global n probe begin { n += uid(); log("armed") } probe end { println(n) }'
    with start(*THREE, "--merge", "-e", script, env=hosts.env, start_new_session=True) as tracer:
        assert {tracer.stdout.readline() for _ in TURNS} == {f"{user}: armed\n" for user in TURNS}
        os.killpg(tracer.pid, signal.SIGINT)
        assert (tracer.stdout.read(), tracer.stderr.read(), tracer.wait()) == (f"{sum(USERS[user] for user in TURNS)}\n", "", 0)


def test_what_cannot_be_added_up(hosts):
    result = run("--remote", "two,one", "--merge", "-e", "global who probe oneshot { who = uid() } probe end { print(who) }", env=hosts.env)
    assert (result.returncode, result.stdout) == (0, str(USERS["two"]))
    assert "'who' differs between hosts" in result.stderr
    script = "global a probe begin { a = 1 } probe end { log(usymname(a)) }"
    assert "with --merge, this probe runs here" in failure("--remote", "one", "--merge", "-e", script, env=hosts.env)
    script = "global a[1] probe oneshot { a[uid()]++ } probe end { foreach (k in a) println(k) }"
    assert "Array overflow" in failure("--remote", "one,two", "--merge", "-e", script, env=hosts.env)


def test_a_bundle_for_merging(hosts, tmp_path):
    for name, options in (("plain", []), ("merging", ["--merge"])):
        output("--remote", "one", *options, "-p4", "-m", tmp_path / name, "-e", "global n probe oneshot { n++ }", env=hosts.env)
    assert output(*THREE, "--merge", tmp_path / "merging.tpb", env=hosts.env) == "n=3\n"
    assert output(tmp_path / "merging.tpb") == "n=1\n"
    assert run(*THREE, "--merge", tmp_path / "plain.tpb", env=hosts.env).stdout == "n=3\n"


def test_a_stored_bundle_merges(hosts, tmp_path):
    script = """global n = 5, s, who probe oneshot { n += 2; s["key"] <<< 3; who = "me" }
                probe end { printdln(" ", n, @sum(s["key"]), who) }"""
    output("--remote", "one", "--merge", "-p4", "-m", tmp_path / "stored", "-e", script, env=hosts.env)
    assert output(*THREE, "--merge", tmp_path / "stored.tpb", env=hosts.env) == "11 9 me\n"


def test_record_makes_a_folder_for_each_host(hosts, work, tmp_path):
    output("record", "--remote", "two", "--remote", "three", "-e", "test:hit", "-o", tmp_path, *work, env=hosts.env)
    assert {folder.name: len(read_events(folder)) for folder in tmp_path.iterdir()} == {user: TURNS[user] for user in ("two", "three")}


def test_damaged_results_are_left_out_whole(hits):
    result = run("--remote-shell", faulty("%h"), "--remote", "short,sound,long", "--merge", "-e", SMALL, "-c", command(hits, 1, 9))
    assert (result.returncode, result.stdout.splitlines()[0]) == (1, "9")
    assert [line.split()[5] for line in result.stderr.splitlines()] == ["short", "long"]


@pytest.mark.parametrize("rounds", [1, pytest.param(60, marks=pytest.mark.soak)])
def test_scrambled_results_never_crash_the_merge(hits, rounds):
    for first in range(0, 8 * rounds, 8):
        names = ",".join(map(str, range(first, first + 8)))
        result = run("--remote-shell", faulty("%h"), "--remote", f"sound,{names}", "--merge", "-e", SMALL, "-c", command(hits, 1, 9))
        assert result.returncode in (0, 1) and "hosts failed" not in result.stderr, result.stderr
