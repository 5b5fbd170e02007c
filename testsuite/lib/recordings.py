"""Users of named recordings."""
import os
import pathlib
import re
import subprocess
import tempfile

from harness import NOBODY, failure, run, succeeded, words


class User:
    """Somebody with a home of their own, and so with recordings of their own."""

    def __init__(self, public_folder, options):
        self.home = pathlib.Path(tempfile.mkdtemp(dir=public_folder))
        if "user" in options:
            os.chown(self.home, NOBODY, NOBODY)
        # LTTng's library would wait only three seconds to be recorded.
        self.options = {**options, "env": {"PATH": "/usr/bin:/bin", "HOME": str(self.home), "LTTNG_UST_REGISTER_TIMEOUT": "-1"}}

    def run(self, *arguments, **options):
        return run(*arguments, **{**self.options, **options})

    def output(self, *arguments, **options):
        return succeeded(self.run(*arguments, **options))

    def failure(self, *arguments):
        return failure(*arguments, **self.options)

    def create(self, *events, name="demo"):
        trace = pathlib.Path(re.search("Traces will be written to (.*)", self.output("create", name))[1])
        if events:
            self.output("enable-event", "-u", *events)
        return trace

    def recorder(self):
        return int(re.search(r"active, in process (\d+)", self.output("status"))[1])

    def converse(self, program, count=1):
        options = {name: value for name, value in self.options.items() if name != "program"}
        process = subprocess.Popen(words(program, count, "wait"), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options)
        assert process.stdout.readline() == "ready\n"
        return process


def say(process, message):
    print(message, file=process.stdin, flush=True)
    assert process.stdout.readline() == "done\n"
