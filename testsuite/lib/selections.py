"""Runs that select their targets. On this machine they select by a name that only the test's own processes have."""
import contextlib
import secrets
import shutil
import signal
import subprocess

from harness import TIMEOUT, start, words

COUNT = 'global n probe process.mark("step") { n[$arg1]++ } probe end { foreach (k+ in n) printf("%d:%d ", k, n[k]) }'


def unique_name():
    return "sel" + secrets.token_hex(5)


def copy_as(program, folder, name=None):
    return shutil.copy(program, folder / (name or unique_name()))


@contextlib.contextmanager
def selecting(script, *arguments, **options):
    """Yields once the run is under way, and then ends it as Ctrl-C does. Its `out` and `err` are then set."""
    with start(*arguments, "-e", 'probe begin { log("armed") } ' + script, **options) as process:
        assert process.stdout.readline() == "armed\n", process.stderr.read()
        try:
            yield process
            assert process.poll() is None
        finally:
            process.send_signal(signal.SIGINT)
            process.out, process.err = process.stdout.read(), process.stderr.read()
        assert process.wait() == 0, process.err


@contextlib.contextmanager
def paused(program, *steps, **options):
    """Yields at the program's step `line`. It goes on with `finish()`, or afterwards, and its `out` is then set."""
    with subprocess.Popen(words(program, *steps), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options) as process:
        def finish():
            if process.returncode is None:
                process.out = process.communicate("\n", timeout=TIMEOUT)[0]
            assert process.returncode == 0

        process.finish = finish
        try:
            assert process.stdout.readline() == "waiting\n"
            yield process
            finish()
        finally:
            process.kill()


def waiting_for(*options):
    return f"tscript: warning: no process matches {' '.join(options)} yet; waiting for one\n"
