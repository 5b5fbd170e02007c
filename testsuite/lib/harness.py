"""Running tscript and the programs that tests probe."""
import contextlib
import fcntl
import itertools
import os
import pathlib
import re
import shlex
import signal
import subprocess
import tempfile
import time

import pytest

SUITE = pathlib.Path(__file__).resolve().parents[1]
ROOT = SUITE.parent
BUILD = pathlib.Path(os.environ.get("TSCRIPT_BUILD", ROOT / "build"))
TSCRIPT = BUILD / "tscript"
# By tscript's names: the machine that runs the tests, and the one that the guest emulates
MACHINE = os.uname().machine.replace("aarch64", "arm64")
GUEST_MACHINE = os.environ.get("TSCRIPT_GUEST_MACHINE", MACHINE)
TRIPLES = {"x86_64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu"}
RUBY = "/usr/bin/ruby"
LIBRUBY = os.path.realpath(f"/usr/lib/{TRIPLES[MACHINE]}/libruby-3.1.so.3.1")  # on Debian 12
NOBODY = 65534
TIMEOUT = int(os.environ.get("TSCRIPT_TEST_TIMEOUT", "120"))
# By how much a wait is longer, where it must outlast a run of tscript
SLOWNESS = max(TIMEOUT // 120, 1)
MINE = "if (pid() != target()) next;"
COMPILERS = {"gcc": "gcc", "clang": "clang-19"}
BUILDS = [pytest.param(compiler, [level, *linking], id=" ".join([compiler, level, *linking]))
          for compiler, level, linking in itertools.product(
              COMPILERS, ["-O0", "-O2"], [["-pie", "-fPIE"], ["-no-pie", "-fno-PIE"]])]
# No test may ask a server for debuginfo, unless it has started that server.
os.environ.pop("DEBUGINFOD_URLS", None)
os.environ["TSCRIPT_CACHE"] = str(BUILD / "test-cache")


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


def start(*arguments, program=TSCRIPT, seconds=TIMEOUT, **options):
    """A run in the background. The target's standard streams are the same pipes."""
    for stream in ("stdin", "stdout", "stderr"):
        options.setdefault(stream, subprocess.PIPE)
    return subprocess.Popen(words("timeout", "--foreground", "-s", "KILL", seconds, program, *arguments), text=True,
                            errors="replace", **options)


def make(*arguments, **environment):
    """Nothing is built again, whatever has changed since the tests began."""
    return output("-s", "-C", ROOT, "-o", "all", f"BUILD={BUILD}", *arguments, program="make", umask=0o077,
                  env={**os.environ, "MAKEFLAGS": "", "MAKELEVEL": "", **environment})


def made_once(place, make):
    """A folder that all test processes share. The first to come calls make(scratch), which returns the folder to keep."""
    place.parent.mkdir(exist_ok=True)
    with open(f"{place}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not place.exists():
            with tempfile.TemporaryDirectory(dir=place.parent) as scratch:
                make(pathlib.Path(scratch)).rename(place)
    return place.resolve()


def download_debs(folder, *names):
    download = ["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download", *names]
    if subprocess.run(download, cwd=folder).returncode:
        subprocess.run(["apt-get", "-qq", "update"], check=True)
        subprocess.run(download, cwd=folder, check=True)


def unpack_debs(folder, *names):
    """Downloads Debian's packages, and returns a folder with their files. Nothing is installed."""
    download_debs(folder, *names)
    for package in folder.glob("*.deb"):
        subprocess.run(words("dpkg-deb", "-x", package, folder / "root"), check=True)
    # From Debian 13 on, packages count on the link that a system has.
    if not (folder / "root/lib").exists():
        (folder / "root/lib").symlink_to("usr/lib")
    return folder / "root"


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


def is_gone(pid):
    try:
        return "\nState:\tZ" in pathlib.Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: "\nState:\tT" in pathlib.Path(f"/proc/{pid}/status").read_text())
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@contextlib.contextmanager
def running(*arguments, **options):
    """A program to attach to. It prints "ready", answers each line of input, and prints "unharmed" when that ends."""
    with subprocess.Popen(words(*arguments), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options) as process:
        def ask(line=""):
            print(line, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        process.ask = ask
        try:
            assert process.stdout.readline() == "ready\n"
            yield process
            assert (process.communicate(timeout=TIMEOUT)[0], process.returncode) == ("unharmed\n", 0)
        finally:
            process.kill()


@contextlib.contextmanager
def attached(script, *pids, arguments=(), **options):
    """Yields once the probes are armed, and then ends the run as Ctrl-C does. Its `out` and `err` are then set."""
    targets = [word for pid in pids for word in ("-x", pid)]
    with start(*arguments, "-e", 'probe begin { log("armed") } ' + script, *targets, **options) as process:
        assert process.stdout.readline() == "armed\n", process.stderr.read()
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            process.out, process.err = process.stdout.read(), process.stderr.read()
        assert process.wait() == 0, process.err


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
