"""What a recording keeps: filters, log levels, exclusions and tracking. The expected answers are lttng-event-rule(7)'s."""
import collections
import os
import re

import pytest

import lttng
from harness import SUITE, command, failure, output, run
from needs import needs
from recordings import User, say
from traces import babeltrace, build_with_tracef, names_of, read_events, record, replay

TRACEF = "lttng_ust_tracef:event"
TURNS = range(12)
# arg1 is the turn, and arg2 is 5 less. arg3 is the turn in turns 0, 3, 6 and 9, a quarter of it in the next ones, and otherwise missing.
NUMBERS = {
    "arg1 == 3": [3],
    "arg2 < -3 || arg1 >= 0xbUL": [0, 1, 11],
    "arg1 & 6 == 2": [2, 3, 10, 11],
    "arg1 | 1 ^ 3 & 2 == 3": [0, 1, 2, 3],
    "arg2 >> 63 == 1 && ~arg2 << 1 > 04": [0, 1],
    "arg2 == 18446744073709551615 || -arg2 == +5": [0, 4],
    "1 << arg2": [5, 6, 7, 8, 9, 10, 11],
    "!(1 << arg2 == 2)": [5, 7, 8, 9, 10, 11],
    "arg1 == 1 || 1 >> 64 || 1": [1],
    "arg3 > 1.5": [3, 6, 7, 9, 10],
    "arg3 == 1 || -arg3 == -3": [3, 4],
    "arg1 == 2 || arg3 == 0": [0],
    "!arg3": [0],
    "arg3": [3, 6, 9],
    "arg3 && 1": [3, 4, 6, 7, 9, 10],
    "arg3 | 1": [0, 3, 6, 9],
    "arg3 == (arg3 < (arg1 > 2.5e0))": [0],
    "arg3 >= (arg1 < 9) /* a comment */ && // another\n arg1 != 6": [3, 4, 7, 9, 10],
    "(arg1 && arg2) == 2": [7],
    '$ctx.procname == "filt*" && $ctx.vtid == $ctx.vpid && $ctx.cpu_id >= 0 && !arg1': [0],
    "1 || colour": [],
    '1 || arg1 == "1"': [],
    "1 || arg1[0] || a.b[1][2] || c:d || $ctx.colour || $app.a:b": [],
    " || ".join(f"arg1 == {number}" for number in range(10, 110)): [10, 11],
}
# The words are "", a, ab, aba, abab, b.log, a*b, a\, a"b, x.log.gz, café, and one that is like a script.
TEXTS = {
    'word == "ab"': [2],
    'word == ""': [0],
    '"ab*" == word': [2, 3, 4],
    'word != "a*"': [0, 5, 9, 10, 11],
    'word == "*.log"': [5],
    'word == "a**b"': [2, 4, 6, 8],
    'word == "ab*ba"': [],
    'word == "*a*b*a*"': [3, 4],
    'word != "*b*b" && turn > 2 && turn < 6': [3, 5],
    r'word == "a\*b" || word == "a\\"': [6, 7],
    "word == 'a\"b' || word == \"*é\"": [8, 10],
    "word == '\") next; %s @1 $1 *'": [11],
    'word > "ab*" && word <= "x"': [5, 10],
    'word == word && "abc" == "a*c" && turn == 1': [1],
    "word == 1 || word": [],
    'word == "' + "*a" * 100 + '"': [],
}


@pytest.fixture
def user(public_folder):
    user = User(public_folder, {})
    yield user
    user.run("destroy", "-a")


@pytest.fixture(scope="module")
def filtered(build_target):
    return build_target("filtered", "-g")


@pytest.fixture(scope="module")
def messages(public_folder):
    return build_with_tracef(public_folder / "filtered-messages")


def turns_in(trace):
    """For each event, its first fields."""
    turns = collections.defaultdict(list)
    for name, turn in re.findall(r"(?m)^.*(numbers\d\d|text\d\d).*\{ (?:arg1|turn) = (\d+)", babeltrace(trace).stdout):
        turns[name].append(int(turn))
    return turns


def test_expressions(user, filtered):
    trace = user.create()
    for number, text in enumerate(NUMBERS):
        user.output("enable-event", "-u", f"test:numbers{number:02o}", "--filter", text)
    for number, text in enumerate(TEXTS):
        user.output("enable-event", "-u", f'process("{filtered}").function("text{number:02o}")', "-f", text)
    started = user.run("start", "-c", filtered)
    assert started.returncode == 0, started.stderr
    assert re.findall("the filter '(.*)' accepts nothing", started.stderr) == [list(NUMBERS)[22], "word == 1 || word"]
    user.output("stop")
    turns = turns_in(trace)
    assert {text: turns[f"numbers{number:02o}"] for number, text in enumerate(NUMBERS)} == NUMBERS
    assert {text: turns[f"text{number:02o}"] for number, text in enumerate(TEXTS)} == TEXTS


def test_an_event_with_several_rules_is_recorded_once(user, filtered):
    trace = user.create()
    point = f'process("{filtered}").function("text00")'
    for rule in [["test:numbers00"], ["test:numbers0*", "-f", "arg1 < 2", "-x", "test:numbers02"], ["test:numbers01", "-f", "arg1 == 1"],
                 ["test:numbers01", "-f", "arg1 == 5"], ["test:numbers0[1-4]", "-f", "arg1 == 1 || arg1 == 7", "-x", "*3"],
                 ["test:numbers0*", "-x", "test:numbers00,test:numbers0[1-6]"],
                 [f'process("{filtered}").mark("numbers0[56]")', "-f", "arg1 == 0 || arg1 == 9"],
                 [point, "-f", "turn < 2"], [point, "-f", "turn == 1 || turn == 3"]]:
        user.output("enable-event", "-u", *rule)
    user.output("disable-event", "-u", "test:numbers04,test:numbers06")
    user.output("start", "-c", filtered)
    user.output("stop")
    assert turns_in(trace) == {"numbers00": list(TURNS), "numbers01": [0, 1, 5, 7], "numbers02": [1, 7], "numbers03": [0, 1],
                               "numbers05": [0, 1, 9], "numbers06": [0, 9], "numbers07": list(TURNS), "text00": [0, 1, 3]}


@pytest.mark.parametrize("options, expected", [
    (["--loglevel", "TRACE_DEBUG_LINE"], {"test:hit": 4}), (["--loglevel-only=debug"], {TRACEF: 3}),
    (["--loglevel=DEBUG", "--filter", 'msg == "1 and*"'], {TRACEF: 1})])
def test_log_levels(hits, messages, tmp_path, options, expected):
    output("record", "-e", "*:*", *options, "-o", tmp_path / "trace", "-c", f"{hits} 1 4; {messages} 2")
    assert names_of(read_events(tmp_path / "trace")) == expected


def test_a_level_that_leaves_no_event(hits, tmp_path):
    result = run("record", "-e", "test:hit", "--loglevel=INFO", "-o", tmp_path / "trace", "-c", f"{hits} 1 4; echo ran")
    assert (result.returncode, result.stdout) == (0, "ran\n") and "the recording is empty" in result.stderr


@pytest.mark.parametrize("text, column, complaint", [
    ("", 1, "is missing"), ("a == ", 6, "is missing"), ("a = 1", 3, "write =="), ("(a == 1", 8, "')' is missing"), ("a)", 2, "has no '('"),
    ("a + 1 > 2", 3, "no arithmetic"), ("a b", 3, "operator is missing"), ('"é" == "abc', 8, "no end"), (r'a == "\n"', 7, "escapes"),
    ("a[b]", 3, "index"), ("a[-1]", 3, "index"), ("$pid == 1", 1, "$ctx.NAME"), ('1 == "a"', 3, "compared with a number"),
    ('a < "*b"', 3, "only with == and !="), ("a & 1.5", 5, "whole numbers"), ('!"a"', 2, "no string"), ('"a"', 1, "no condition"),
    ("a == 09", 6, "no number"), ("a == 18446744073709551616", 6, "64 bits"), ("a /* b", 3, "no end"), ("(" * 5000, 201, "200 operators")],
    ids=lambda value: str(value)[:20])
def test_a_malformed_filter(tmp_path, text, column, complaint):
    first, shown, pointer = failure("record", "-e", "tracef", "-o", tmp_path / "trace", "--filter", text, "-c", "true").splitlines()
    assert f"at column {column}: " in first and complaint in first
    assert pointer.strip() == "^" and shown[len(pointer) - 1:][:1] == text[column - 1:][:1]
    assert not (tmp_path / "trace").exists()


def test_rules_are_kept_and_shown(user):
    user.create()
    user.output("enable-event", "-u", "a:*", "-x", "a:b,a:c*", "--loglevel", "trace_info", "-c", "fast", "-f", ' x == "#" // why\r\n')
    user.output("enable-event", "-u", "a:*", "--loglevel-only", "ERR")
    user.output("track", "-u", "--pid", "7,8", "--vuid=root")
    user.output("untrack", "-u", "--vpid=7")
    user.output("untrack", "-u", "--vgid", "--all")
    for arguments, complaint in [
            (["enable-event", "-u", "-a", "-f", "x =="], "column 5"), (["enable-event", "-u", "-a", "--loglevel=LOUD"], "no log level"),
            (["enable-event", "-u", "-a", "--loglevel=1", "--loglevel-only=1"], "only one"), (["enable-event", "-p", "-a"], "not offered"),
            (["enable-event", "-u", "--probe=a", "b"], "need --kernel"), (["enable-event", "-k", "--probe=a b", "c"], "no place"),
            (["enable-event", "-k", "--function=a+4", "b"], "start of a function"), (["enable-event", "-k", "--probe=a", "b\""], "name"),
            (["enable-event", "-k", "--userspace-probe=./absent:main", "b"], "no file"), (["track", "-u"], "give one of --pid"),
            (["track", "-u", "-p"], "a list or --all"), (["track", "-u", "-p", "1,x"], "no process id"),
            (["track", "-u", "--vuid=no one"], "no user"), (["untrack", "-u", "-p9"], "not tracked"),
            (["untrack", "-k", "--pid=9"], "$ctx.pid != 9"), (["track", "-u", "-p", ",".join(map(str, range(1025)))], "at most 1024")]:
        assert complaint in user.failure(*arguments)
    assert user.output("status").splitlines()[2:] == [
        '  User event: a:* (marker) [enabled], but not a:b,a:c*, level INFO or more severe, channel fast, filter: x == "#"',
        "  User event: a:* (marker) [enabled], level ERR only", "  User events are kept for: vpid 8; vuid 0; vgid none"]
    assert "only kernel events have it" in user.run("add-context", "-u", "-t", "callstack-kernel").stderr
    assert {"net_ns", "callstack-kernel"} <= set(user.output("add-context", "--list").split())


def test_stored_rules_still_read(user):
    user.create()
    path, = user.home.glob(".tscript-*/demo.recording")
    sample = (SUITE / "formats" / "v2-rules.recording").read_text()
    path.write_text(sample, encoding="utf-16", newline="\r\n")
    assert [line.strip() for line in user.output("status").splitlines()[2:]] == [
        "Kernel event: inside (probe at vfs_read+0x5) [enabled]", "Kernel event: reading (function at vfs_read) [enabled]",
        "Kernel event: started (user-space probe at elf:/opt/some app:main) [enabled]", "Kernel events are kept for: pid 12,13",
        "Kernel contexts: callstack-kernel",
        "User event: app:* (marker) [enabled], but not app:noise*, level INFO or more severe, channel first, "
        'filter: size > 4 && $ctx.procname == "db*"',
        "User event: app:idle (marker) [disabled], level DEBUG only", "User events are kept for: vuid none"]
    path.write_text(sample.replace("size > 4", "size >"))
    assert "has the line 'with filter size > &&" in user.failure("status")


@needs("attach")
def test_tracking_changes_while_recording(user, messages):
    trace = user.create("tracef")
    user.output("untrack", "-u", "--vpid", "-a")
    user.output("start")
    with user.converse(messages) as first, user.converse(messages) as second:
        for step, change in enumerate([["track", f"--vpid={','.join(map(str, range(1 << 30, (1 << 30) + 1000)))},{first.pid}"],
                                       ["track", "--vpid", second.pid, "--vuid", os.getuid()], ["untrack", "-p", first.pid],
                                       ["track", "--all", "--vpid"], None]):
            say(first, f"first {step}")
            say(second, f"second {step}")
            if change:
                user.output(*change, "-u")
    user.output("stop")
    assert [event.fields["msg"] for event in read_events(trace)] == ["first 1", "first 2", "second 2", "second 3", "first 4", "second 4"]


@needs("root", "mount-namespace")
@pytest.mark.parametrize("runtime", ["user", pytest.param("bpf", marks=[needs("bpf"), pytest.mark.slow])])
def test_a_programs_namespaces(build_target, tmp_path, runtime):
    kinds = ["cgroup", "ipc", "mnt", "net", "pid", "user"]
    record(tmp_path / "trace", "test:place", build_target("namespaces"),
           options=["--no-context", "-t", ",".join(f"{kind}_ns" for kind in [*kinds, "uts"]), "-f", "$ctx.uts_ns == arg1",
                    f"--runtime={runtime}"])
    own = {f"{kind}_ns": os.stat(f"/proc/self/ns/{kind}").st_ino for kind in kinds}
    events = read_events(tmp_path / "trace")
    assert [event.context for event in events] == [{**own, "uts_ns": event.fields["arg1"]} for event in events]
    assert list(collections.Counter(event.fields["arg1"] for event in events).values()) == [50, 50]


def test_a_programs_stack(build_target, tmp_path):
    program = build_target("filtered", "-g", "-no-pie")
    record(tmp_path / "trace", f'process("{program}").function("text00")', program, options=["-t", "callstack-user", "-f", "turn == 1"])
    length, frames = re.search(r"_callstack_user_length = (\d+), callstack_user = \[ (.*?) \] \}",
                               babeltrace(tmp_path / "trace").stdout).groups()
    addresses = re.findall(r"0x\w+", frames)
    assert len(addresses) == int(length) and frames in output("view", tmp_path / "trace")
    assert replay(tmp_path / "trace", 'probe event("*") { println(execname(), $turn) }') == f"{program.name[:15]}1\n"
    assert output("-f", "-e", program, *addresses[:2], program="addr2line").splitlines()[::2] == ["text00", "main"]


@pytest.mark.slow
def test_odd_cases_against_lttng(ordinary_user, public_folder, build_target, messages, tmp_path):
    filters = ["(1 && 5) == 5", "(0 || 5) == 5", "(5 || 0) == 1", "0.5 && 1", "1.5 && 1", "2 & 2 == 2", "1 || 1 << 64 == 0",
               "1 << 64 == 0 || 1", "1 || colour", "-1 >> 63 == 1", "0xffffffffffffffff < 0", "010 == 8", "1e1 == 10", '"abc" == "a*"',
               '"ab*" == "a*"', 'msg > "1*"', 'msg >= "1*"', 'msg < "1 and"', 'msg == "*a*a*5"', 'msg != "*World"', "msg == 'I*'",
               "msg == msg", "msg", "_msg_length > 19", '$ctx.procname == "*mess*"', "$ctx.vpid == $ctx.vtid", "$ctx.net_ns > 0",
               "$ctx.colour || 1", "$ctx.cpu_id >= 0", "$ctx.vuid >= 0"]
    home = User(public_folder, ordinary_user).home
    real = lttng.Lttng(home, ordinary_user)
    output(build_target("messages", *lttng.LIBRARIES), home / "messages", program="cp")
    with real.daemon():
        for number, text in enumerate(filters):
            real("create", f"s{number}", "-o", home / f"s{number}")
            real("enable-channel", "-u", "small", "--subbuf-size=64k")
            real("enable-event", "-u", "-c", "small", TRACEF, "--filter", text)
            real("start")
        output(3, program=home / "messages", **real.options)
        real("destroy", "-a")
    theirs, ours = {}, {}
    for number, text in enumerate(filters):
        assert run("record", "-e", "tracef", "-f", text, "-o", tmp_path / str(number), "-c", command(messages, 3)).returncode == 0
        for kept, trace in [(theirs, home / f"s{number}"), (ours, tmp_path / str(number))]:
            kept[text] = re.findall(r' msg = "(.*)"', run(trace, program="babeltrace2").stdout)
    assert ours == theirs and sum(map(bool, theirs.values())) > len(filters) / 2
