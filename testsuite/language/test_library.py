"""Library functions whose results depend on the machine, and the forms of output."""
import json
import math
import os
import re
import time

import pytest

from harness import NOBODY, command, failure, output, run, trace

IDS = 'printdln(" ", uid(), euid(), gid(), egid(), ppid() > 1, stp_pid() != pid(), pn())'


def test_ids_in_a_target(hits, as_user):
    user, group = (NOBODY, NOBODY) if as_user else (os.getuid(), os.getgid())
    script = f'probe mine = process.mark("hit") {{ }} probe mine {{ {IDS}; log(pp()) }}'
    assert trace(script, hits, 1, 1, **as_user) == f'{user} {user} {group} {group} 1 1 mine\nprocess.mark("hit")\n'


def test_forms_of_reading(build_target):
    script = r"""global turn probe process.mark("address") { turn++
        if (turn == 2) printf("%s %s %s %.3m|%6.2M|%#.*M\n", user_string_quoted($arg1), user_string_n_quoted($arg1, 2),
                              user_buffer_quoted($arg1, 5, 99), $arg1, $arg1, 5, $arg1)
        if (turn == 2) printdln("|", user_string_n($arg1, -1), user_string_n_quoted($arg1, 9, 8), user_string_n_quoted($arg1, 9, 7))
        if (turn == 4) printdln("|", user_long($arg1), user_int_warn($arg1), user_string($arg1, "none"), user_string_warn($arg1),
                                user_string_quoted($arg1)) }"""
    result = run("-e", script, "-c", build_target("memory"))
    assert result.stdout.replace("survived\n", "").splitlines() == [
        '"edge" "ed" "edge\\000" edg|  6564|6564676500', '|"edge"|"ed"...', "0|0|none||0x0"]
    assert result.stderr == "tscript: warning: user copy fault at 0x0\ntscript: warning: user string copy fault at 0x0\n"


def test_dates():
    moments = [0, -1, 951782400, 951868800, 1709164800, 4107542399, -2**31]
    script = "probe oneshot {" + "".join(f"log(ctime({moment}));" for moment in moments) + "log(tz_ctime(0)) }"
    assert output("-e", script, env={"TZ": "ABC-5:30"}).splitlines() == [
        *(time.asctime(time.gmtime(moment)) for moment in moments), "Thu Jan  1 05:30:00 1970 ABC"]


@pytest.mark.parametrize("zone", ["XYZ-5:30", "CET-1CEST,M3.5.0,M10.5.0/3", "EST5EDT,M3.2.0,M11.1.0"])
def test_time_zones(zone):
    """The moments are on both sides of the changes in 2024."""
    moments = [change - before for change in (1710054000, 1711846800, 1729990800, 1730613600) for before in (1, 0)]
    script = "probe oneshot {" + "".join(f"log(tz_ctime({moment}));" for moment in moments) + 'println(tz_gmtoff(), " ", tz_name()) }'
    *dates, now = output("-e", script, env={"TZ": zone}).splitlines()
    assert dates == output("-f", "-", "+%a %b %e %T %Y %Z", program="date", input="".join(f"@{moment}\n" for moment in moments),
                           env={"TZ": zone}).splitlines()
    sign, hours, minutes, name = re.match(r"(.)(..)(..) (.*)", output("+%z %Z", program="date", env={"TZ": zone})).groups()
    assert now == f"{-int(sign + hours) * 3600 - int(sign + minutes) * 60} {name}"


def test_a_jiffy_is_the_kernels():
    coarse_clock = 6
    tick = time.clock_getres(coarse_clock)
    assert output("-e", "probe oneshot { println(HZ()) }") == f"{round(1 / tick)}\n"
    script = "global n probe timer.jiffies(10) { n++ } probe timer.us(%d) { println(n); exit() }"
    assert output("-e", script % (tick * 15e6)) == "1\n"


def test_numbered_arguments():
    script = 'probe oneshot { printdln("|", argv_1, argv_2, argv_3, argv_32, argv[2]) }'
    assert output("-e", script, "one", "two") == "one|two|||two\n"
    result = run("-e", script, *range(1, 34))
    assert (result.stdout, result.stderr) == ("1|2|3|32|2\n", "tscript: warning: argv has only the first 32 arguments\n")


@pytest.mark.parametrize("call, value", [
    ("bytes_to_string(100)", "  100"), ("bytes_to_string(512 << 10)", " 512K"), ("bytes_to_string(25 << 19)", "12.5M"),
    ("signal_str(29)", "IO/POLL"), ("signal_str(32)", "RTMIN"), ("signal_str(34)", "RTMIN+2"), ("signal_str(0) . signal_str(65)", ""),
    ("errno_str(0)", ""), ("errno_str(3333)", "E#3333"), ("return_str(1, -3333)", "-3333"), ("return_str(2, -2)", "-2 (ENOENT)"),
    ("randint(0)", "0"), ("sprintd(\" \", indent_depth(4), indent_depth(0), indent_depth(-4), indent_depth(-1))", "3 3 3 0"),
    ("sock_prot_num2str(58) . sock_prot_num2str(34) . sock_prot_num2str(200)", "IPV6-ICMP3PCUNDEF"),
    ('sock_prot_str2num("OSPF")', "89"), ("sock_fam_num2str(23)", "IRDA"), ("sa_handler_str(-1)", "error")])
def test_values_that_systemtap_gives(call, value):
    assert output("-e", f"probe oneshot {{ println({call}) }}") == value + "\n"


def test_terminal_control_and_a_queue_started_afresh():
    assert output("-e", """probe oneshot { ansi_cursor_move(7, 2); ansi_set_color(31, 42, 1); ansi_set_color(31, 42, 0)
        qs_wait("q"); qsq_start("q"); qs_run("q"); qs_done("q"); for (start = local_clock_us(); local_clock_us() == start;) { }
        print(qsq_throughput("q", 1 << 40)) }""") == "\033[2;7H\033[42;31;1m\033[42;31m0"


def test_the_monotonic_clock_and_stopwatches():
    before = time.monotonic_ns() // 10**6
    now, ran, paused = map(int, output("-e", """
        probe begin { start_stopwatch("a"); start_stopwatch("b"); stop_stopwatch("b") }
        probe timer.ms(50) { println(local_clock_ms(), " ", read_stopwatch_ms("a"), " ", read_stopwatch_ms("b")); exit() }""").split())
    assert before <= now <= time.monotonic_ns() // 10**6 and paused < 49 <= ran


def test_indenting():
    text = output("-e", 'probe oneshot { for (i = 0; i < 4; i++) println(thread_indent(i < 2 ? 1 : -1), "x") }')
    assert re.findall(r"^ *\d+ tscript\(\d+\):( *x)$", text, re.M) == ["x", " x", " x", "x"]


def test_random_numbers():
    script = "global seen probe oneshot { for (i = 0; i < 7000; i++) seen[randint(7)]++; foreach (n = k+ in seen) println(k, \" \", n) }"
    counts = dict(map(int, line.split()) for line in output("-e", script).splitlines())
    assert list(counts) == list(range(7)) and min(counts.values()) > 700


def test_system_needs_g(hits, tmp_path):
    script = 'probe process.mark("hit") { system(sprintf("sleep 0.1; echo %d >>ran", $arg3)) }'
    assert "<input>:1:29: note: needed by this line" in failure("-e", script, "-c", command(hits, 1, 2))
    output("-g", "-e", script, "-c", command(hits, 1, 2), cwd=tmp_path)
    assert sorted((tmp_path / "ran").read_text().split()) == ["0", "1"]


@pytest.mark.parametrize("formula, function", [
    ("i", lambda i: i), ("i * i * i - 1000000", lambda i: i**3 - 10**6),
    ("(i * 7919 % 1000) << i % 53", lambda i: i * 7919 % 1000 << i % 53),
    ("-(1 << i % 63) - i", lambda i: -(1 << i % 63) - i)])
def test_percentiles(hits, formula, function):
    script = f"""global one, many probe process.mark("hit") {{ i = $arg3; one <<< {formula}; many[1] <<< {formula} }}
                 probe timer.ms(1) {{ }}
                 probe end {{ for (p = 0; p <= 100; p++) println(@percentile(one, p), " ", @percentile(many[1], p)) }}"""
    values = sorted([function(i) for i in range(20000)] * 3)
    lines = trace(script, hits, 3, 20000).splitlines()
    for percent, line in zip(range(101), lines, strict=True):
        true = values[max(math.ceil(len(values) * percent / 100), 1) - 1]
        assert all(abs(int(word) - true) * 100 <= abs(true) for word in line.split())


def test_percentiles_give_their_memory_back():
    assert output("--memory=1M", "-e", """global one, many probe oneshot { for (i = 0; i < 50000; i++) {
        delete one; delete many; one <<< i; many[i] <<< i << 20 }
        println(@percentile(one, 50), @percentile(many[i - 1], 50) >> 20) }""") == "4999949999\n"


def test_json():
    script = r"""global calls, took, empty, label, s, t
        probe oneshot { printf("a \"quoted\"\t"); printf("line\nand caf\303\251 \377\n"); print("tail")
            s <<< -5; s <<< 0; s <<< 2; s <<< 3; t <<< -1; t <<< 25; t <<< 99
            print(@hist_log(s)); print(@hist_linear(t, 0, 20, 10))
            calls["open", 3] = 7; took <<< 1; took <<< 5; label = "x@y"; if (0) empty <<< 1 }"""
    assert [json.loads(line) for line in output("--format=json", "-e", script).splitlines()] == [
        {"type": "line", "text": 'a "quoted"\tline'}, {"type": "line", "text": "and caf\u00e9 \ufffd"}, {"type": "line", "text": "tail"},
        {"type": "histogram", "buckets": [{"low": -7, "high": -4, "count": 1}, {"low": 0, "high": 0, "count": 1},
                                          {"low": 2, "high": 3, "count": 2}]},
        {"type": "histogram", "buckets": [{"low": -2**63, "high": -1, "count": 1}, {"low": 20, "high": 29, "count": 1},
                                          {"low": 30, "high": 2**63 - 1, "count": 1}]},
        {"type": "global", "name": "calls", "keys": ["open", 3], "value": 7},
        {"type": "global", "name": "took", "keys": [], "value": {"count": 2, "min": 1, "max": 5, "sum": 6, "avg": 3}},
        {"type": "global", "name": "empty", "keys": [], "value": {"count": 0}},
        {"type": "global", "name": "label", "keys": [], "value": "x@y"}]


def test_what_wrappers_around_stap_pass():
    assert output("-d", "/bin/ls", "--ldd", "--all-modules", "-DSTP_NO_OVERLOAD", "-e", 'probe oneshot { log("ran") }') == "ran\n"
    assert "version 4.8" in output("--version")
    assert output("-w", "--skip-badvars", "-e", "probe oneshot { println($absent) }") == "0\n"


def test_an_error_in_a_macro_or_tapset_leads_back(tmp_path):
    (tmp_path / "lib.stpm").write_text('@define bad %( 1 + "a" %)')
    (tmp_path / "lib.stp").write_text("function broken() { return absent() }")
    assert "<input>:2:1: note: expanded from here" in failure("-I", tmp_path, "-e", "probe begin {\n@bad }")
    assert "<input>:2:1: note: needed by this line" in failure("-I", tmp_path, "-e", "probe begin {\nbroken() }")
