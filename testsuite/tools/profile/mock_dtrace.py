#!/usr/bin/python3
"""Stands in for FreeBSD's dtrace. It notes its arguments, treats -c and signals as the real one does, and prints a stored profile.

It does not run the D script. The files that it uses lie beside it."""
import getopt
import json
import pathlib
import re
import signal
import subprocess
import sys

folder = pathlib.Path(sys.argv[0]).parent
options, others = getopt.getopt(sys.argv[1:], "o:x:n:c:p:")
given = dict(options)
assert not others
if (folder / "refusal").exists():
    sys.exit((folder / "refusal").read_text())

signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
(folder / "draft").write_text(json.dumps(options))
(folder / "draft").rename(folder / "arguments")
print(f"dtrace: description '{given['-n'].split('/')[0]}' matched 4 probes", file=sys.stderr, flush=True)
if "-c" in given:
    command = subprocess.Popen(given["-c"].split())
    ending = f"exited with status {command.returncode}" if command.wait() else "has exited"
    print(f"dtrace: pid {command.pid} {ending}", file=sys.stderr)
else:
    limit = re.search(r"tick-(\d+)ms { exit\(0\); }", given["-n"])
    signal.sigtimedwait([signal.SIGTERM], int(limit[1]) / 1000 if limit else 60)

with open(given["-o"], "a") as profile:
    for line in (folder / "profile").read_text().splitlines():
        if not line.startswith("dtrace: description"):
            print(line, file=sys.stderr if line.startswith("dtrace: ") else profile)
(folder / "ended").touch()
