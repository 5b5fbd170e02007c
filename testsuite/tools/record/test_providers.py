"""Programs that are linked to LTTng's own library. The real LTTng says what is right."""
import os
import re
import signal

import pytest

import lttng
from harness import children, command, controller_of, failure, is_gone, output, running, start, trace, wait_until
from needs import USER_AND_BPF
from recordings import User, say
from traces import babeltrace, count_events, replay

OURS = "web:*,store:*,wire:*"
COUNT = 'global n probe process.provider("web").mark("request") { n++ } probe end { println(n) }'
FILTERS = [
    "id > 5 && id <= 12 || id == 0",
    'path == "/i*" && user != "ann"',
    'path == user || path == "/a\\*b"',
    "shard == 3 && size >= -2000",
    "seconds > 1.25 && share < 2.5e-1",
    "outcome == -1 || drift < -20",
    "hash & 0xff00 >> 4 == 0x900 || ~id & 3 == 0",
    "(id == 4 || id == 5 || id == 10) && body[3] > 16 || head[1] == -2",
    "id == 1 || swapped[0] == 0x03000000 || port == 8007",
    'tag == "ping p" && note != "pi*"',
    '$ctx.procname == "prov*" && id & 1 == 0 && $ctx.vpid == $ctx.vtid',
    "id == 3 || status == 500",
]
# Each is what to give to one or more calls of enable-event.
CHOICES = [[[OURS]], *([[OURS, "--filter", text]] for text in FILTERS),
           [[OURS, "--loglevel=WARNING"]], [[OURS, "--loglevel-only=TRACE_INFO"]], [["w*", "--exclude", "web:request,wire:*"]],
           [["web:*", "--filter", "id < 4"], ["w*", "--filter", "id > 2 && id < 9"], ["web:idle"]]]


def payloads(trace):
    """babeltrace2's lines, with log levels, and without the time, the host and the CPU."""
    lines = babeltrace("--fields=loglevel", trace).stdout.splitlines()
    return [re.sub(r"^\[.*?\] \(.*?\) |\{ cpu_id = \d+ \}", "", line) for line in lines]


def ids_in(trace):
    return [int(number) for number in re.findall(r"web:request: .*?\{ id = (\d+)", babeltrace(trace).stdout)]


@pytest.fixture(scope="module")
def providers(build_target):
    return build_target("providers", *lttng.PROVIDER_FLAGS, "-s")


@pytest.fixture
def user(public_folder, ordinary_user):
    somebody = User(public_folder, ordinary_user)
    yield somebody
    somebody.run("destroy", "-a")


@pytest.fixture(scope="module")
def reference(public_folder, ordinary_user, providers):
    """What the real LTTng records for each of the choices, all in one run of the program."""
    somebody = User(public_folder, ordinary_user)
    real = lttng.Lttng(somebody.home, ordinary_user)
    with real.daemon():
        for number, rules in enumerate(CHOICES):
            real("create", f"s{number}", "-o", somebody.home / str(number))
            for rule in rules:
                real("enable-event", "-u", *rule)
            real("start")
        somebody.output(30, program=providers)
        real("destroy", "-a")
    return [payloads(somebody.home / str(number)) for number in range(len(CHOICES))]


def test_the_same_events_as_lttng(user, providers, reference):
    """They are one test so that one process runs them, and LTTng only once."""
    for number, (rules, expected) in enumerate(zip(CHOICES, reference)):
        folder = user.create(name=f"s{number}")
        for rule in rules:
            user.output("enable-event", "-u", *rule)
        user.output("start")
        user.output(30, program=providers)
        user.output("destroy")
        assert expected and payloads(folder) == expected, rules
    assert len({tuple(lines) for lines in reference}) == len(CHOICES)


def test_the_tracef_tutorial(user, build_target):
    program = build_target("messages", *lttng.LIBRARIES)
    user.output("create", "demo")
    user.output("enable-event", "-u", "lttng_ust_tracef:*")
    user.output("start")
    user.output(1, program=program)
    assert "with 2 events written and 0 lost" in user.output("stop")
    line = r'lttng_ust_tracef:event: \{ cpu_id = \d+ \}, \{ _msg_length = 19, msg = "I said: Hello World" \}'
    assert re.search(line, user.output("view"))
    assert not (user.home / ".lttng").exists()


def test_one_that_is_running_and_a_change_of_rules(user, providers):
    with user.converse(providers, 10) as process:
        listing = user.output("list", "-u", "--fields")
        assert f"Process {process.pid}, providers:\n" in listing
        assert "  web:failure (level ERR): id (integer), status (integer)\n" in listing
        assert "  lttng_ust_tracef:event (level DEBUG): msg (string)\n" in listing
        folder = user.create("web:request")
        user.output("start")
        say(process, "")
        user.output("disable-event", "-u", "web:request")
        say(process, "")
        user.output("enable-event", "-u", "web:*", "--filter", "id > 34")
        say(process, "")
        user.output("stop")
        assert process.communicate("\n")[0] == "done\nunharmed\n"
    assert ids_in(folder) == [*range(10, 20), *range(35, 40)]


def test_programs_that_a_recording_is_not_about(user, providers, build_target):
    """One is under a debugger, and another lacks the file that the recording's script names."""
    (user.home / "own.tp").write_text(f'probe process("{providers}").provider("web").mark("request") {{ if ($id == 1) snapshot("one") }}')
    user.output("create", "--snapshot", "--script", user.home / "own.tp")
    user.output("enable-event", "-u", "-a")
    user.output("start")
    user.output(2, program=providers)
    user.output(1, program=build_target("messages", *lttng.LIBRARIES))
    user.output("-o", os.devnull, providers, 2, program="strace")
    result = user.run("stop")
    assert result.returncode == 0
    assert re.fullmatch(r"tscript: warning: 'providers' \(\d+\) was not recorded, as 'strace' was tracing it\n", result.stderr)


def test_another_home_is_left_alone(user, providers, public_folder, ordinary_user):
    with User(public_folder, ordinary_user).converse(providers) as process:
        user.create("web:*")
        user.output("start")
        assert "TracerPid:\t0\n" in open(f"/proc/{process.pid}/status").read()
        assert "No program" in user.output("list", "-u")


def test_beside_a_real_daemon(user, providers, ordinary_user):
    """Each records the same tracepoint, and starts and stops while the other goes on."""
    real = lttng.Lttng(user.home, ordinary_user)

    def start_theirs(name):
        for words_ in (["create", name, "-o", user.home / name], ["enable-event", "-u", "web:request"], ["start"]):
            real(*words_)

    with real.daemon():
        start_theirs("first")
        folder = user.create("web:request")
        assert "an LTTng daemon is running" in user.run("start").stderr
        with user.converse(providers, 10) as process:
            wait_until(lambda: list(folder.glob("ust/pid/*/metadata")))
            say(process, "")
            real("destroy")
            say(process, "")
            start_theirs("second")
            say(process, "")
            user.output("stop")
            say(process, "")
        real("destroy")
    assert [number for number in ids_in(folder) if number >= 10] == [*range(10, 40)]
    assert (ids_in(user.home / "first"), ids_in(user.home / "second")) == ([*range(20)], [*range(30, 50)])


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_a_script_has_the_fields(providers, runtime):
    script = """probe process.provider("web").mark("request") { printdln("|", $id, $path, $user, $size, $shard, user_string($arg2)) }
        probe process.provider("store").mark("*") { printdln("|", $$name, $outcome, $seconds, $drift) }
        probe process.mark("packet") { printdln("|", $port, $head[1], $swapped[0], $tag, $note, $_body_length) }"""
    assert output(f"--runtime={runtime}", "-e", script, "-c", command(providers, 2)).splitlines() == [
        "0|/|ann|-5000|0|/", "write|-1|0.0|3", "8000|0|0|ping p|p|0",
        "1|/index.html|/|-4000|1|/index.html", "read|0|0.125|2", "8001|-1|16777216|ack|ac|1"]


def test_mistakes_in_a_script(providers):
    assert "which has $id:long $status:long" in failure("-e", 'probe process.mark("failure") { print($state) }', "-c", f"{providers} 1")
    assert "has no such field" in failure("-e", 'probe process.provider("web").mark("*") { n = $status; print(n) }', "-c", f"{providers} 1")
    assert "has no element 3" in failure("-e", 'probe process.mark("packet") { print($head[3]) }', "-c", f"{providers} 1")
    assert output("-L", f'process("{providers}").mark("failure")').endswith('.mark("failure") $id:long $status:long\n')


@pytest.mark.parametrize("compiler, flags", [("gcc", ["-O0", "-no-pie", "-D_LGPL_SOURCE", "-llttng-ust-common"]),
                                             ("gcc", ["-xc++", "-Wno-narrowing", "-Wl,-z,pack-relative-relocs", "-lstdc++"]),
                                             ("clang", ["-fuse-ld=lld", "-flto"])], ids=["fixed", "c++", "lld"])
def test_other_builds(build_target, compiler, flags):
    assert trace(COUNT, build_target("providers", *lttng.PROVIDER_FLAGS, *flags, compiler=compiler), 1000) == "1000\n"


@pytest.mark.parametrize("fate", ["ends", "is killed"])
def test_a_provider_that_is_loaded_and_unloaded(build_target, fate):
    """A tracepoint that still led to it afterwards would crash the program."""
    host = build_target("providers", lttng.PROVIDER_HEADERS, "-DHOST", "-ldl")
    plugin = build_target("providers", *lttng.PROVIDER_FLAGS, "-DPLUGIN", "-shared", "-fPIC")
    script = 'probe process.provider("web").mark("request") { if ($arg1 % 5 == 0) println($arg1) }'
    with running(host, 5, "wait") as target, start("-w", "-e", 'probe begin { log("armed") } ' + script, "-x", target.pid) as tracer:
        assert tracer.stdout.readline() == "armed\n"
        assert [target.ask(line) for line in ("", plugin, "unload", "", plugin)] == ["done"] * 5
        assert [tracer.stdout.readline() for _ in range(2)] == ["10\n", "25\n"]
        supervisor, = children(controller_of(tracer))
        os.kill(*((supervisor, signal.SIGKILL) if fate == "is killed" else (controller_of(tracer), signal.SIGINT)))
        assert tracer.stdout.read() == ""
        wait_until(lambda: is_gone(supervisor))
        assert [target.ask(line) for line in ("unload", "", plugin)] == ["done"] * 3


def test_in_one_step_and_replayed(providers, tmp_path):
    output("record", "-e", "web:request,store:*", "--filter", "id >= 2", "-o", tmp_path / "trace", "-c", command(providers, 4))
    assert count_events(tmp_path / "trace") == 4
    assert replay(tmp_path / "trace", 'probe event("web:request") { println($id, $path) }') == "2/img/logo.png\n3/a*b\n"
    output("record", "-e", f'process("{providers}").mark("fail*"),web:failure', "-o", tmp_path / "point", "-c", command(providers, 8))
    assert count_events(tmp_path / "point") == 2
    assert ('has no marker "nothing" of provider web'
            in failure("record", "-e", "web:nothing", "-o", tmp_path / "none", "-c", command(providers, 1)))


def test_a_filter_reads_nothing_past_a_sequence(providers, tmp_path):
    """LTTng 2.13 does, as it compares an offset in bytes with a length in bits. The sequence has id % 6 elements."""
    output("record", "-e", "wire:packet", "--filter", "_body_length == 1 || body[3] > 0 || id == 2", "-o", tmp_path / "trace",
           "-c", command(providers, 12))
    assert replay(tmp_path / "trace", 'probe event("wire:packet") { printf("%d ", $id) }') == "1 4 5 7 10 11 "
