"""A run that nobody watches: -S, -F, the signals for its output, and what it tells a service manager."""
import contextlib
import json
import os
import pathlib
import select
import signal
import socket

import pytest

from harness import (BUILD, TIMEOUT, children, command, controller_of, failure, is_gone, output, run, running, start, stopped, succeeded,
                     wait_until)
from needs import needs

ECHO = "probe input.line { print(line) }"


def counting(count):
    return f'probe oneshot {{ for (i = 0; i < {count}; i++) printf("line %d\\n", i) }}'


def lines(count):
    return "".join(f"line {number}\n" for number in range(count))


def series(folder):
    """The text of each log.N, in order."""
    return dict(sorted((int(path.suffix[1:]), path.read_text()) for path in folder.glob("log.[0-9]*")))


def check_filled(files, limit):
    """Each has whole lines, and had no room for the next one."""
    texts = list(files.values())
    assert len(texts) > 2 and all(text.endswith("\n") and len(text) <= limit for text in texts)
    assert all(len(text) + following.index("\n") + 1 > limit for text, following in zip(texts, texts[1:]))


# ---- -S ----

@pytest.mark.parametrize("size, limit, count", [("1", 1 << 20, 200000), ("4k", 4096, 3000)])
def test_files_of_a_size(size, limit, count, tmp_path):
    output("-S", size, "-o", "log", "-DMAXACTION=1000000", "-e", counting(count), cwd=tmp_path)
    files = series(tmp_path)
    check_filled(files, limit)
    assert "".join(files.values()) == lines(count) and len(os.listdir(tmp_path)) == len(files) == max(files) + 1


def test_a_bundle_keeps_the_latest_files(tmp_path):
    bundle = output("-p4", "-e", counting(3000), cwd=tmp_path).strip()
    output(bundle, "-S4K,3", "-o", "log", program=BUILD / "tscript-run", cwd=tmp_path)
    files = series(tmp_path)
    check_filled(files, 4096)
    last = len(lines(3000)) // 4096
    assert list(files) == [last - 2, last - 1, last] and lines(3000).endswith("\n" + "".join(files.values()))


def test_threads_whose_lines_come_in_pieces(hits, tmp_path):
    script = 'probe process.mark("hit") { printf("%d ", tid()); print("of "); println($arg3) }'
    expected = sorted(line.split()[2] for line in output("-e", script, "-c", command(hits, 4, 10000)).splitlines())
    output("-S16K", "-o", tmp_path / "log", "-e", script, "-c", command(hits, 4, 10000))
    texts = series(tmp_path).values()
    assert len(texts) > 20 and all(text.endswith("\n") and text.rindex("\n", 0, -1) < 16384 for text in texts)
    assert len(expected) == 40000 and sorted(line.split()[2] for text in texts for line in text.splitlines()) == expected


def test_each_file_of_json_stands_alone(tmp_path):
    output("-S4K", "--format=json", "-o", tmp_path / "log", "-e", counting(500))
    check_filled(series(tmp_path), 4096)
    assert [json.loads(line)["text"] for text in series(tmp_path).values() for line in text.splitlines()] == lines(500).splitlines()


def test_long_lines(tmp_path):
    """One that is longer than a file gets its own. Output with no end of line at all is still kept within bounds."""
    output("-S1K", "-o", tmp_path / "log", "-e", 'probe oneshot { log("a"); for (i = 0; i < 500; i++) print("12345"); log("\\nb") }')
    assert series(tmp_path) == {0: "a\n", 1: "12345" * 500 + "\n", 2: "b\n"}
    output("-S1,2", "-o", tmp_path / "log", "-e", 'probe oneshot { for (i = 0; i < 50000; i++) printf("%100d", i) }')
    files = series(tmp_path)
    assert len(files) == 2 and sum(map(len, files.values())) < 3 << 20 and files[max(files)].endswith(" 49999")


def test_a_later_run_goes_on_with_the_series(tmp_path):
    others = {"log", "log.01", "log.2.gz", "log.x", "logs.1"}
    for name in others:
        (tmp_path / name).write_text("other\n")
    for text in ("first", "second", "", "", "", "third", "fourth"):
        output("-S1,3", "-o", tmp_path / "log", "-e", 'probe oneshot { if (@1 != "") log(@1) }', text)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "log.1": "second\n", "log.2": "third\n", "log.3": "fourth\n", **dict.fromkeys(others, "other\n")}


def test_switch_file_counts_in_the_series(tmp_path):
    output("-S1,2", "-o", tmp_path / "log", "-e", 'probe oneshot { log("a"); switch_file(); log("b"); switch_file(); log("c") }')
    assert series(tmp_path) == {1: "b\n", 2: "c\n"}


def test_a_folder_that_takes_no_more_files(ordinary_user, public_folder):
    folder = public_folder / "closing"
    folder.mkdir()
    folder.chmod(0o777)
    with start("-S1K", "-o", folder / "log", "-e", ECHO, **ordinary_user) as process:
        wait_until((folder / "log.0").exists)
        folder.chmod(0o555)
        process.stdin.write(lines(300))
        process.stdin.flush()
        wait_until(lambda: series(folder) == {0: lines(300)})
        folder.chmod(0o777)
        print("last", file=process.stdin, flush=True)
        wait_until(lambda: series(folder) == {0: lines(300), 1: "last\n"})
        process.terminate()
        said = process.communicate()[1]
    assert said == f"tscript: warning: the output stays where it is, as '{folder}/log.1' cannot be created: Permission denied\n"


@pytest.mark.parametrize("names", [["here"], ["here", "one"]], ids=["one host", "two hosts"])
def test_the_output_of_hosts(names, hosts, tmp_path):
    output(*[f"--remote={name}" for name in names], "-S4K", "-o", tmp_path / "log", "-e", counting(2000), env=hosts.env)
    texts = series(tmp_path).values()
    assert len(texts) > 3 and all(text.endswith("\n") and text.rindex("\n", 0, -1) < 4096 for text in texts)
    for prefix in [f"{name}: " for name in names] if len(names) > 1 else [""]:
        own = [line.removeprefix(prefix) for text in texts for line in text.splitlines() if line.startswith(prefix)]
        assert own == lines(2000).splitlines()


@pytest.mark.parametrize("options, message", [
    *[(["-o", "log", "-S", size], "-S takes SIZE or SIZE,COUNT") for size in ("0", "-1", "", "1.5", "1T", "1MM", ",3", "9" * 30)],
    *[(["-o", "log", "-S", size], "the count of -S takes a number") for size in ("1,", "1,0", "1,2,3")],
    (["-S1"], "needs -o FILE"), (["-S1", "-o", "."], "is something else"), (["-S1", "-o", "missing/log"], "No such file"),
    (["-F"], "needs -o FILE"), (["-F", "-o", "log", "-c", "true"], "takes no -c"), (["-F", "-o", "missing/log"], "No such file")])
def test_mistakes(options, message, tmp_path):
    assert message in failure(*options, "-e", "probe oneshot {}", cwd=tmp_path)
    assert os.listdir(tmp_path) == []


# ---- Signals ----

@contextlib.contextmanager
def signalled(*options, script=""):
    """Yields the controller's pid, once it is under way."""
    with start(*options, "-e", 'probe begin { warn("begun") } ' + script) as process:
        assert "begun" in process.stderr.readline()
        process.controller = controller_of(process)
        try:
            yield process
        finally:
            process.terminate()
            said = process.communicate()[1]
    assert (process.returncode, said) == (0, "")


def test_signals_reach_an_idle_script(tmp_path):
    log = tmp_path / "log"
    with signalled("-o", log, script='probe begin { log("first") } probe end { log("last") }') as process:
        wait_until(log.read_text)
        log.rename(tmp_path / "moved")
        os.kill(process.controller, signal.SIGUSR1)
        wait_until(log.exists)
        for number in (1, 2):
            os.kill(process.controller, signal.SIGUSR2)
            wait_until((tmp_path / f"log.{number}").exists)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"moved": "first\n", "log": "", "log.1": "", "log.2": "last\n"}


@pytest.mark.parametrize("number, first, second", [(signal.SIGUSR1, "moved", "log"), (signal.SIGUSR2, "log", "log.1")])
def test_a_line_that_has_begun_ends_in_its_file(number, first, second, tmp_path):
    log = tmp_path / "log"
    with signalled("-o", log, script='probe begin { print("begun, ") } probe input.line { print(line, "next\\n") }') as process:
        wait_until(log.read_text)
        log.rename(tmp_path / first)
        os.kill(process.controller, number)
        print("ended", file=process.stdin, flush=True)
        wait_until((tmp_path / second).exists)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {first: "begun, ended\n", second: "next\n"}


def test_the_signals_mean_nothing_without_a_file():
    with signalled(script=ECHO) as process:
        for number in (signal.SIGUSR1, signal.SIGUSR2):
            os.kill(process.controller, number)
            print(number.name, file=process.stdin, flush=True)
            assert process.stdout.readline() == f"{number.name}\n"


@pytest.mark.parametrize("ignored", [[], ["--ignore-signal=USR2"]])
def test_a_command_inherits_its_signals(ignored):
    look = ["grep", "^Sig[BI]", "/proc/self/status"]
    assert output(*ignored, BUILD / "tscript", "-e", "probe begin {}", "-c", command(*look), program="env") == output(
        *ignored, *look, program="env")


# ---- -F ----

@pytest.fixture
def waiter(build_target):
    with running(build_target("busy"), 0) as process:
        yield process


@contextlib.contextmanager
def in_background(*arguments, **options):
    """The pipes of run() have to close for it to return."""
    result = run("-F", "-T", TIMEOUT, *arguments, **options)
    assert result.returncode == 0, result.stderr
    result.pid = int(result.stdout)
    handle = os.pidfd_open(result.pid)
    try:
        yield result
    finally:
        signal.pidfd_send_signal(handle, signal.SIGTERM)
        assert select.select([handle], [], [], TIMEOUT)[0]
        os.close(handle)


COUNT = 'global n; probe begin { warn("early") } probe process.mark("asked") { n++ } probe end { warn("late"); println(n) }'


@needs("attach")
@pytest.mark.parametrize("program", ["tscript", "tscript-run"])
def test_the_probes_are_attached_when_it_returns(program, waiter, tmp_path):
    bundle = output("-p4", "-m", tmp_path / "count", "-e", COUNT, "-x", waiter.pid).strip()
    with in_background(bundle, "-x", waiter.pid, "-S1", "-o", tmp_path / "log", program=BUILD / program) as result:
        assert waiter.ask("fire") == "fired"
        assert os.getsid(result.pid) == result.pid
    assert "early" in result.stderr and "late" not in result.stderr and series(tmp_path) == {0: "3000\n"}
    assert (tmp_path / "log-errors").read_text() == result.stderr.replace("early", "late")


def test_a_standard_error_that_is_a_file_stays(tmp_path):
    script = 'probe begin { warn("early") } probe end { warn("late") }'
    with start("-F", "-T", TIMEOUT, "-o", tmp_path / "log", "-e", script, stderr=(tmp_path / "said").open("w")) as process:
        pid = int(process.communicate()[0])
    os.kill(pid, signal.SIGTERM)
    wait_until(lambda: is_gone(pid))
    assert [line.split()[-1] for line in (tmp_path / "said").read_text().splitlines()] == ["early", "late"]
    assert sorted(os.listdir(tmp_path)) == ["log", "said"]


@pytest.mark.parametrize("arguments, message", [
    (["-e", "probe begin { oops("], "error"), (["-e", 'probe begin { error("no good") }'], "no good"),
    (["-e", "probe begin {}", "-G", "absent=1"], "absent"), (["-e", 'probe process.begin {}'], "need a target")])
def test_a_failure_at_the_start_is_the_callers(arguments, message, tmp_path):
    plain = run("-o", tmp_path / "log", *arguments)
    result = run("-F", "-o", tmp_path / "log", *arguments)
    assert (result.returncode, result.stdout, result.stderr) == (1, "", plain.stderr) and message in result.stderr


def test_a_script_that_ends_at_its_start(tmp_path):
    assert succeeded(run("-F", "-o", tmp_path / "log", "-e", counting(3))) == "" and (tmp_path / "log").read_text() == lines(3)


# ---- Service managers ----

@needs("attach")
@pytest.mark.parametrize("is_abstract", [False, True])
def test_the_manager_hears_when_the_probes_are_attached(is_abstract, waiter, tmp_path):
    address = "@" * is_abstract + str(tmp_path / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(address.replace("@", "\0"))
        manager.settimeout(TIMEOUT)
        environment = {**os.environ, "NOTIFY_SOCKET": address}
        with start("-w", "-e", COUNT, "-x", waiter.pid, env=environment) as process:
            assert manager.recv(100) == b"READY=1\n"
            assert waiter.ask("fire") == "fired"
            process.terminate()
            assert process.communicate() == ("3000\n", "")
        # A command may be the service itself.
        output("-e", "probe begin {}", "-c", "true", env=environment)
        failure("-e", 'probe begin { error("no") }', env=environment)
        assert not select.select([manager], [], [], 0)[0]


@needs("attach")
def test_in_a_container_it_waits_for_its_supervisor(waiter):
    """Without the variable, it leaves within a second of the signal."""
    with start("-e", 'probe begin { log("armed") } probe process.mark("asked") { print("") }', "-x", waiter.pid,
               env={**os.environ, "TSCRIPT_STOP_SECONDS": str(TIMEOUT)}) as process:
        assert process.stdout.readline() == "armed\n"
        controller = controller_of(process)
        handle = os.pidfd_open(controller)
        with stopped(children(controller)[0]):
            os.kill(controller, signal.SIGTERM)
            assert not select.select([handle], [], [], 1.2)[0]
        os.close(handle)
        assert process.wait() == 0
    assert "\nTracerPid:\t0\n" in pathlib.Path(f"/proc/{waiter.pid}/status").read_text()
