"""top, --replay and view on the live sessions of a real lttng-relayd."""
import contextlib
import os
import pathlib
import re
import signal
import socket
import struct
import tempfile

import pytest

import lttng as real
from harness import TIMEOUT, children, controller_of, failure, is_gone, output, running, start, stopped, wait_until
from relays import LOOPBACK, Sender, relay_daemon, reserved_port
from tops import EPOCH, MS, Story, batch, read_batch, screen_rows, top_in_tmux, write_trace

SWITCHES = 'global n probe event("sched_switch") { println(++n) } probe end { println("end ", n) } probe error { println("error") }'
COMMANDS = {"top": ["top"], "replay": ["-e", SWITCHES, "--replay"], "view": ["view"]}
EACH_COMMAND = pytest.mark.parametrize("words", COMMANDS.values(), ids=COMMANDS)


@pytest.fixture(scope="module")
def lttng(public_folder, ordinary_user):
    home = pathlib.Path(tempfile.mkdtemp(dir=public_folder))
    os.chown(home, ordinary_user.get("user", -1), -1)
    return real.Lttng(home, ordinary_user)


@pytest.fixture
def relay(lttng):
    with relay_daemon(lttng) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """Three switches, the last at 2,100 ms."""
    told = Story()
    told.exists(100, "server", files={3: "/data"})
    told.exists(200, "backup")
    told.run(100, 1500, faults=7)
    told.call("read", 4096, fd=3)
    told.run(200, 600)
    return told.write(tmp_path_factory.mktemp("story") / "trace")


@contextlib.contextmanager
def watching(relay, story, *words):
    """Yields the command once it is attached to a session that has the story."""
    with Sender(relay, "demo") as sender, start(*words, sender.address) as process:
        try:
            relay.await_viewer("demo")
            sender.send(story)
            yield sender, process
        finally:
            process.terminate()


def read_until(stream, wanted):
    text = ""
    while wanted not in text:
        assert (line := stream.readline()), text
        text += line
    return text


def ending_of(process):
    return process.stdout.read(), process.stderr.read(), process.wait()


# ---- A kernel's events ----

def test_top_shows_what_it_would_for_the_stored_trace(relay, story):
    with watching(relay, story, "top") as (sender, top):
        shown = read_until(top.stdout, "I/O by")
        sender.close()
        rest, errors, status = ending_of(top)
    assert read_batch(shown + rest) == batch(story)
    assert [[row["CPU-MS"] for row in interval.tables["CPU"]] for interval in batch(story)] == [[1000], [500, 500], [100]]
    assert (status, errors) == (0, f"tscript: the session {sender.address} was destroyed\n")


def test_the_screen_keeps_its_history_when_the_relay_goes_away(relay, story):
    with Sender(relay, "demo") as sender, top_in_tmux(sender.address) as top:
        top.shows("^waiting for the first interval")
        sender.send(story)
        top.shows("^live 2/2 .* testbed$")
        sender.idle_until(4500 * MS)
        top.shows("^live 4/4")
        relay.process.kill()
        top.shows(r"^failed 5/5.*\nthe relay daemon at 127\.0\.0\.1:\d+ has gone away$")
        assert screen_rows(top.press("Home", "^paused 1/5"))[0]["CPU-MS"] == 1000
        top.press("q", "has gone away\ntop left with 1")


def test_timers_follow_an_idle_session(relay, story):
    script = SWITCHES + ' probe timer.s(3) { println("at ", gettimeofday_s()) }'
    with watching(relay, story, "-T", 10, "-e", script, "--replay") as (sender, replay):
        assert read_until(replay.stdout, "3\n") == "1\n2\n3\n"
        sender.idle_until(6500 * MS)
        assert [replay.stdout.readline() for _ in range(2)] == [f"at {EPOCH + 3}\n", f"at {EPOCH + 6}\n"]
        sender.idle_until(60000 * MS)
        assert ending_of(replay)[::2] == (f"at {EPOCH + 9}\nend 3\n", 0)


@pytest.mark.parametrize("cause, status, message", [("destroy", 0, "was destroyed"), ("kill", 1, "has gone away"), ("interrupt", 0, ""),
                                                    ("crash", 1, "libbabeltrace2 crashed")])
def test_end_probes_run_however_it_ends(relay, story, cause, status, message):
    with watching(relay, story, *COMMANDS["replay"]) as (sender, replay):
        read_until(replay.stdout, "3\n")
        viewer, = children(controller_of(replay))
        {"destroy": sender.close, "kill": relay.process.kill, "interrupt": lambda: replay.send_signal(signal.SIGINT),
         "crash": lambda: os.kill(viewer, signal.SIGKILL)}[cause]()
        rest, errors, code = ending_of(replay)
    assert (rest, code, errors.count("error:")) == ("end 3\n", status, status) and message in errors and is_gone(viewer)


def test_view_prints_the_same_lines(relay, story):
    lines = output("view", story).splitlines(keepends=True)
    with watching(relay, story, "view") as (sender, view):
        assert [view.stdout.readline() for _ in lines] == lines
        assert "has a viewer already" in failure("top", sender.address)
        viewer, = children(controller_of(view))
        os.kill(controller_of(view), signal.SIGKILL)
        wait_until(lambda: is_gone(viewer))


def test_many_sequences_that_are_declared_later(relay, story):
    numbers = range(2000)
    fields = " ".join(f"word_t _count{number}; word_t _list{number}[_count{number}];" for number in numbers)
    words = [99, 3000 * MS, 0, *(word for number in numbers for word in (1, number))]
    bits = 64 * (5 + len(words))
    with watching(relay, story, "view") as (sender, view):
        for _ in output("view", story).splitlines():
            view.stdout.readline()
        sender.declare(f'/* CTF 1.8 */ event {{ id = 99; name = "wide"; fields := struct {{ {fields} }}; }};'.encode())
        sender.send_packets(struct.pack(f"<{5 + len(words)}Q", 3000 * MS, 3000 * MS, bits, bits, 0, *words))
        assert re.findall(r"\[0\] = (\d+)", view.stdout.readline()) == list(map(str, numbers))
        sender.close()
        assert ending_of(view)[::2] == ("", 0)


def test_a_later_trace_has_the_same_handlers_if_its_fields_are_the_same(relay, tmp_path):
    traces = [write_trace(tmp_path / str(time), [(time, 0, "hit", fields), (time, 0, "done", {"at": time})])
              for time, fields in [(1, {"a": 10}), (2, {"b": 0, "a": 20}), (3, {"a": 30})]]
    with watching(relay, traces[0], "-e", 'probe event("hit") { println($a) } probe event("done") { println("done") }',
                  "--replay") as (sender, replay):
        assert read_until(replay.stdout, "done") == "10\ndone\n"
        for trace, expected in zip(traces[1:], ["done\n", "30\ndone\n"]):
            sender.send(trace)
            assert read_until(replay.stdout, "done") == expected
        replay.terminate()
        assert ending_of(replay)[1].count("misses the events hit,") == 1


@pytest.mark.slow
def test_a_listing_waits_for_the_types(relay, story):
    with watching(relay, story, "-L", 'event("s*")', "--replay") as (_, listing):
        assert ending_of(listing)[::2] == (output("-L", 'event("s*")', "--replay", story), 0)


def test_an_event_that_is_never_declared(relay, story):
    with watching(relay, story, "-e", 'probe event("sched_swich") {}', "--replay") as (sender, replay):
        assert 'waiting, as event("sched_swich") has not been declared' in read_until(replay.stderr, "sched_switch")
        sender.close()
        _, errors, status = ending_of(replay)
    assert status == 1 and re.search(r"stopped waiting: .* was destroyed\n.*error: .*has not been declared", errors)


# ---- Addresses, and relays that do not serve ----

def test_choosing_a_session(relay):
    assert "has no live session" in failure("top", relay.address)
    with Sender(relay, "stored", is_live=False) as stored, Sender(relay, "one") as one:
        assert "is not a live session" in failure("top", stored.address)
        assert failure("top", f"{relay.address}/host/testbed/none").endswith(f"no session 'none' from the host 'testbed'; it has:\n"
                                                                             f"  {one.address}\n")
        with Sender(relay, "two") as two:
            assert failure("view", relay.address).endswith(f"name one:\n  {one.address}\n  {two.address}\n")
        wait_until(lambda: "/two " not in relay.listing())
        with start("top", relay.address) as top:
            assert top.stderr.readline() == f"tscript: reading {one.address}\n"
            one.close()
            assert ending_of(top)[1:] == (f"tscript: the session {one.address} was destroyed\n"
                                          "tscript: warning: there were no events to show\n", 0)


@EACH_COMMAND
def test_a_relay_that_refuses(words):
    with reserved_port() as port:
        assert f"cannot reach a relay daemon at {LOOPBACK}:{port}: Connection refused" in failure(*words, f"net://{LOOPBACK}:{port}")


@contextlib.contextmanager
def answered_by_nobody(*words):
    with socket.create_server((LOOPBACK, 0)) as server, start(*words, f"net://{LOOPBACK}:{server.getsockname()[1]}") as process:
        server.settimeout(TIMEOUT)
        with server.accept()[0] as connection:
            yield process, connection


def test_a_server_of_another_kind():
    with answered_by_nobody("top") as (top, connection):
        connection.sendall(b"HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\n")
        _, errors, status = ending_of(top)
    assert status == 1 and "does not answer as a relay daemon does" in errors


@EACH_COMMAND
def test_ctrl_c_before_the_relay_answers(words):
    with answered_by_nobody(*words) as (process, _):
        process.send_signal(signal.SIGINT)
        _, errors, status = ending_of(process)
    assert status == 1 and "interrupted before the relay daemon" in errors


def test_ctrl_c_while_the_relay_hangs(relay, story):
    with watching(relay, story, *COMMANDS["replay"]) as (_, replay):
        read_until(replay.stdout, "3\n")
        with stopped(relay.process.pid):
            replay.send_signal(signal.SIGINT)
            assert ending_of(replay)[::2] == ("end 3\n", 0)


@pytest.mark.slow
def test_a_relay_that_hangs_is_given_up(relay, story):
    with watching(relay, story, *COMMANDS["replay"]) as (sender, replay):
        read_until(replay.stdout, "3\n")
        with stopped(relay.process.pid):
            assert "has not answered for 20 seconds" in failure("top", sender.address)
            rest, errors, status = ending_of(replay)
    assert (rest, status) == ("end 3\n", 1) and "has not answered for 20 seconds" in errors


@pytest.mark.parametrize("rest", ["", ":0", ":65536", ":1:2", ":x", ":1/demo", ":1/host", ":1/host//demo", ":1/host/a/b/c"])
def test_a_malformed_address(rest):
    assert "is not the address of a live session" in failure("top", f"net://{LOOPBACK if rest else ''}{rest}")


def test_what_a_live_session_cannot_do(tmp_path):
    with reserved_port() as port:
        address = f"net://{LOOPBACK}:{port}"
        assert "-b is for a recording" in failure("top", "-b", address)
        assert "takes no live session" in failure("convert", address, "-o", tmp_path / "out")
        assert "only by IPv4" in failure("top", f"net6://[::1]:{port}")
        assert "cannot reach" not in failure("--replay", address, "-e", "probe {")


# ---- Programs, traced by the real LTTng ----

@pytest.fixture(scope="module")
def daemon(lttng):
    with lttng.daemon():
        yield


@pytest.fixture
def session(lttng, daemon, relay):
    def create(*channel, contexts=("vpid", "vtid", "procname"), events="web:*"):
        lttng("create", "demo", "--live=20000", "-U", relay.destination)
        lttng("enable-channel", "-u", *channel, "all")
        lttng("enable-event", "-u", "-c", "all", events)
        if contexts:
            lttng("add-context", "-u", *(f"--type={name}" for name in contexts))
        lttng("start")
        return f"{relay.address}/host/{socket.gethostname()}/demo"
    yield create
    lttng.run("destroy", "demo")


@pytest.fixture(scope="module")
def serve(lttng, build_target):
    """Starts a program that passes its tracepoints for so many requests, and then waits."""
    options = {**lttng.options, "env": {**lttng.options["env"], "LTTNG_UST_REGISTER_TIMEOUT": "-1"}}
    return lambda count: running(build_target("providers", *real.PROVIDER_FLAGS), count, "wait", **options)


def web_events(count):
    return count + len(range(0, count, 7)) + count // 10


def test_top_counts_the_events_of_programs(lttng, relay, session, serve):
    with start("top", "-d", "0.05", session()) as top:
        relay.await_viewer("demo")
        with serve(300) as first:
            shown = read_until(top.stdout, "providers")
        with serve(50) as second:
            lttng("destroy")
        rest, errors, status = ending_of(top)
    rows = [row for interval in read_batch(shown + rest) for row in interval.tables.get("Events", [])]
    assert {row["NAME"] for row in rows} == {"providers"} and status == 0 and "was destroyed" in errors
    assert [sum(row["EVENTS"] for row in rows if row["PID"] == program.pid) for program in (first, second)] == [
        web_events(300), web_events(50)]


@pytest.mark.slow
def test_a_reader_that_is_far_behind_when_the_session_ends(lttng, relay, session, serve):
    script = 'global n probe event("web:request") { if (!n++) println("first") } probe end { println(n) }'
    with start("--replay", session("--subbuf-size=8M", "--num-subbuf=16"), "-e", script) as replay:
        relay.await_viewer("demo")
        with serve(1):
            assert replay.stdout.readline() == "first\n"
        with stopped(controller_of(replay)), serve(1000000):
            lttng("destroy")
        assert ending_of(replay)[::2] == ("1000001\n", 0)


@pytest.mark.slow
def test_the_screen_opens_on_the_events_of_programs(relay, session, serve):
    with top_in_tmux("-d", "0.05", session(contexts=())) as top:
        relay.await_viewer("demo")
        with serve(1):
            top.shows(r"^live (?s:.*)^Events by process(?s:.*)F5 events")
            top.press("F2", "say nothing of CPU time")
            relay.process.terminate()
            top.shows("has gone away")
        top.press("q", r"counted as \(others\)(?s:.*)top left with 1")


def test_a_script_waits_for_its_events_and_misses_none(lttng, relay, session, serve):
    script = """global n probe process.provider("web").mark("request") { n[$path]++ }
        probe process.provider("wire").mark("packet") { if ($id == 14) println($note, " ", $body[1]) }
        probe end { println(n["/index.html"]) }"""
    with start("--replay", session(), "-e", script) as replay:
        read_until(replay.stderr, "waiting for the session's first events")
        with serve(10) as program:
            read_until(replay.stderr, 'mark("packet") has not been declared')
            lttng("enable-event", "-u", "-c", "all", "wire:*")
            program.ask()
            assert replay.stdout.readline() == "x -14\n"
            lttng("destroy")
        assert ending_of(replay)[::2] == ("4\n", 0)


@pytest.mark.slow
def test_types_that_are_declared_later(lttng, relay, session, serve):
    script = """global n probe event("*") { if (!n[$$name]++) println($$name) } probe event("*:re*") { n["ids"] += $id }
        probe end { println(n["store:read"], " ", n["ids"]) }"""
    with start("--replay", session(), "-e", script) as replay:
        relay.await_viewer("demo")
        with serve(10) as program:
            read_until(replay.stdout, "web:idle")
            lttng("enable-event", "-u", "-c", "all", "store:*")
            program.ask()
            read_until(replay.stdout, "store:read")
            lttng("destroy")
        rest, errors, status = ending_of(replay)
    assert (rest, status) == (f"5 {sum(range(20))}\n", 0)
    assert re.findall(r"probe (\S+) misses the events (\S+),", errors) == [('event("*:re*")', "store:read")]


@pytest.mark.slow
def test_buffers_for_each_process_get_a_warning(lttng, relay, session, serve):
    with start("--replay", session("--buffers-pid"), "-e", 'probe event("web:request") { println(pid(), " ", $path) }') as replay:
        relay.await_viewer("demo")
        with serve(1) as program:
            assert replay.stdout.readline() == f"{program.pid} /\n"
            replay.terminate()
        assert ending_of(replay)[1].count("leave out --buffers-pid") == 1
