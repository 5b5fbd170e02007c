"""What tscript writes: who can read it, what rotation does to it, and that a target's text stays text in it."""
import contextlib
import json
import os
import re
import shutil
import signal

import pytest

from harness import NOBODY, SUITE, TSCRIPT, command, controller_of, failure, output, run, start, wait_until
from needs import needs
from recordings import User
from traces import record

FOLDED = SUITE / "tools/profile/samples/sample.folded"
# An escape, the same as a C1 control, that without its encoding, a turn of direction, and an ordinary letter
HOSTILE = os.fsdecode(b"\x1b[J\xc2\x9b\x9b\xe2\x80\xae\xc3\xa9")
SPELLED = r"\x1b[J\xc2\x9b\x9b\xe2\x80\xaeé"


# ---- Privacy ----

def open_to_others(folder):
    return [path for path in folder.rglob("*") if path.stat().st_mode & 0o077]


def test_a_trace_and_what_is_made_of_it(hits, tmp_path):
    for earlier in ("old.pftrace", "old.html", "linked"):
        (tmp_path / earlier).touch(0o644)
    (tmp_path / "link.folded").symlink_to("linked")
    for arguments in (["record", "-e", "test:hit", "-o", "above/trace", "-c", command(hits, 1, 1)],
                      ["convert", "above", "-o", "new.pftrace"], ["convert", "above", "-o", "old.pftrace"],
                      ["profile", "--import", FOLDED, "-o", "old.html", "-o", "new.pprof", "-o", "link.folded"]):
        output(*arguments, cwd=tmp_path, umask=0)
    assert open_to_others(tmp_path) == []


def test_a_named_recording(hits, public_folder):
    user = User(public_folder, {"umask": 0})
    trace = user.create("test:hit")
    user.output("start", "-c", command(hits, 1, 1))
    user.output("stop")
    assert list(trace.rglob("metadata")) and open_to_others(user.home) == []


@needs("root")
def test_under_sudo(hits, public_folder):
    """A file in the folder of sudo's user is for them to open. A trace stays root's, and they are told so."""
    user = User(public_folder, {"user": NOBODY, "group": NOBODY, "program": shutil.copy(TSCRIPT, public_folder / "unprivileged")})
    sudo = {"env": {**os.environ, "SUDO_UID": str(NOBODY)}, "cwd": user.home}
    output("record", "-e", "test:hit", "-o", "trace", "-c", command(hits, 1, 1), **sudo)
    output("convert", "trace", "-o", "own.pftrace", **sudo)
    output("profile", "--import", FOLDED, "-o", "own.html", "-o", "trace/roots.html", **sudo)
    assert sorted(path.name for path in user.home.rglob("*") if path.stat().st_uid == NOBODY) == ["own.html", "own.pftrace"]
    assert open_to_others(user.home) == []
    for place in (user.home, user.home / "trace"):
        assert "Permission denied; a trace is private" in user.failure("view", place)


# ---- Rotation ----

@contextlib.contextmanager
def echoing(log, *options, **streams):
    """Yields a function that has the script print a line, and waits until the file ends with it."""
    with start(*options, "-e", "probe input.line { print(line) }", **streams) as process:
        def say(line):
            print(line, file=process.stdin, flush=True)
            wait_until(lambda: log.exists() and log.read_text().endswith(f"{line}\n"))
        try:
            yield say
        finally:
            os.kill(controller_of(process), signal.SIGTERM)
    assert process.returncode == 0


def test_a_file_that_is_emptied_renamed_or_removed(tmp_path):
    log = tmp_path / "log"
    with echoing(log, "-o", log) as say:
        say("before")
        log.write_text("")
        say("emptied")
        log.chmod(0o600)
        log.rename(tmp_path / "log.1")
        say("renamed")
        assert log.stat().st_mode & 0o777 == 0o600
        log.rename(tmp_path / "log.2")
        log.write_text("heading\n")
        say("replaced")
        assert log.read_text() == "heading\nreplaced\n"
        log.unlink()
        say("removed")
    assert [(tmp_path / name).read_text() for name in ("log.1", "log.2", "log")] == ["emptied\n", "renamed\n", "removed\n"]


def test_a_redirected_output_that_is_emptied(tmp_path):
    log = tmp_path / "log"
    with log.open("w") as redirected, echoing(log, stdout=redirected) as say:
        say("before")
        log.write_text("")
        say("emptied")
    assert log.read_text() == "emptied\n"


def test_the_output_follows_no_link_that_takes_its_place(tmp_path):
    log, moved, other = tmp_path / "log", tmp_path / "moved", tmp_path / "other"
    other.touch()
    with start("-o", log, "-e", 'probe begin { log("first") } probe input.line { print(line); exit() }') as process:
        wait_until(lambda: log.exists() and log.read_text())
        log.rename(moved)
        log.symlink_to(other)
        process.communicate("second\n")
    assert (moved.read_text(), other.read_text()) == ("first\nsecond\n", "")


@pytest.mark.parametrize("to_file", [False, True])
def test_the_advice_on_lost_output_fits(to_file, hits, tmp_path):
    """The controller is stopped while the program prints more than its buffer holds."""
    options = ["-o", tmp_path / "log"] if to_file else []
    with start(*options, "--on-full=drop", "-e", 'probe process.mark("hit") { println($arg3) }',
               "-c", f"echo ready; read line; {hits} 1 100000; echo done") as process:
        assert process.stdout.readline() == "ready\n"
        os.kill(controller_of(process), signal.SIGSTOP)
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "done\n"
        os.kill(controller_of(process), signal.SIGCONT)
        said = process.communicate()[1]
    assert re.search(r"lost output.*; print less, or (.*)", said)[1] == (
        "let the target wait with --on-full=wait" if to_file else "write to a file with -o")


# ---- Escapes ----

@pytest.fixture(scope="module")
def quoting(build_target):
    return build_target("quoting", "-g")


def test_globals_that_print_themselves(quoting):
    script = 'global n, last probe process.mark("text") { last = user_string($arg1); n[execname()] = user_string($arg1) }'
    arguments = ["-e", script, "-c", command(quoting, HOSTILE, "two\nlines")]
    assert output("-w", *arguments) == f'n["{SPELLED}"]="two\\x0alines"\nlast="two\\x0alines"\n'
    text = output("-w", "--format=json", *arguments)
    assert json.loads(text.splitlines()[0])["keys"] == ["\x1b[J\x9b\ufffd\u202eé"] and text.replace("é", "").isascii()


def test_messages_are_spelled_and_printf_is_not(quoting):
    result = run("-e", 'probe process.mark("text") { s = user_string($arg1); printf("%s", s); warn(s); error(s) }',
                 "-c", command(quoting, HOSTILE))
    assert result.stdout == os.fsencode(HOSTILE).decode(errors="replace")
    assert re.findall(r"(warning|error): ([^,\n]*)", result.stderr) == [("warning", SPELLED), ("error", SPELLED)]


def test_names_in_listings_and_errors(quoting, tmp_path):
    program = tmp_path / "program"
    output("--redefine-sym", f"quote=q{HOSTILE}", "--strip-debug", quoting, program, program="objcopy")
    for text in (output("-l", f'process("{program}").function("q*")'), failure("-e", "probe begin {}", "-c", HOSTILE),
                 failure("-e", f'probe process("{program}").function("q\\033[J") {{}}')):
        assert re.search(r"\\(x1b|033)\[J", text) and not re.search("[\x1b\x9b\ufffd\u202e]", text)


def test_view(quoting, tmp_path):
    record(tmp_path / "trace", f'process("{quoting}").function("quote")', quoting, HOSTILE)
    metadata = tmp_path / "trace/ust/metadata"
    metadata.write_text(metadata.read_text().replace('hostname = "', 'hostname = "\x1b'))
    shown = output("view", tmp_path / "trace")
    assert shown.replace(r"\e", r"\x1b").count(SPELLED) == 2 and "\x1b" not in shown


def test_a_profile(tmp_path):
    (tmp_path / "stacks").write_bytes(os.fsencode(f"main;{HOSTILE} 1\n"))
    assert SPELLED in output("profile", "--import", tmp_path / "stacks")
