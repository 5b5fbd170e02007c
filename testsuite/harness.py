"""Running tscript and building the programs that tests probe."""
import os
import pathlib
import re
import shlex
import subprocess
import time

SUITE = pathlib.Path(__file__).resolve().parent
ROOT = SUITE.parent
BUILD = pathlib.Path(os.environ.get("TSCRIPT_BUILD", ROOT / "build"))
TSCRIPT = BUILD / "tscript"
RUBY = "/usr/bin/ruby"
NOBODY = 65534
TIMEOUT = int(os.environ.get("TSCRIPT_TEST_TIMEOUT", "120"))
MINE = "if (pid() != target()) next;"
COMPILERS = {"gcc": "gcc", "clang": "clang-19"}


def words(*parts):
    return [str(part) for part in parts]


def command(*parts):
    """The text to give to -c."""
    return shlex.join(words(*parts))


def run(*arguments, program=TSCRIPT, **options):
    options.setdefault("stdin", None if "input" in options else subprocess.DEVNULL)
    options.setdefault("timeout", TIMEOUT)
    return subprocess.run(words(program, *arguments), capture_output=True, text=True, errors="replace", **options)


def succeeded(result):
    """The output of a run that must succeed and say nothing on standard error."""
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return result.stdout


def output(*arguments, **options):
    return succeeded(run(*arguments, **options))


def trace(script, *target, **options):
    return output("-e", script, "-c", command(*target), **options)


def start(*arguments, **options):
    """A run in the background. The target's standard streams are the same pipes."""
    for stream in ("stdin", "stdout", "stderr"):
        options.setdefault(stream, subprocess.PIPE)
    return subprocess.Popen(words("timeout", "--foreground", "-s", "KILL", TIMEOUT, TSCRIPT, *arguments), text=True,
                            errors="replace", **options)


def children(pid):
    return [int(word) for word in pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.002)
    return value


def controller_of(process):
    """The pid of the tscript that start() started."""
    return wait_until(lambda: children(process.pid))[0]


def failure(*arguments, **options):
    """The standard error of a run that must fail with exactly one error."""
    result = run(*arguments, **options)
    assert result.returncode == 1, result.stderr
    assert result.stderr.count("error:") == 1, result.stderr
    return result.stderr


def check_example_output(text, class_names):
    first, *lines = text.splitlines()
    rows = [re.fullmatch(r"(\d+)x ([^.]+)\.(.+)", line).groups() for line in lines]
    counts = [int(count) for count, _, _ in rows]
    assert (first, len(rows)) == ("120", 30)
    assert counts == sorted(counts, reverse=True)
    assert {name for _, name, _ in rows} <= class_names
