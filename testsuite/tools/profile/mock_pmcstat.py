#!/usr/bin/python3
"""Stands in for FreeBSD's pmcstat. It takes its options in order and ends as the real one does, and its call graphs are stored ones.

It samples nothing. The files that it uses lie beside it."""
import getopt
import json
import os
import pathlib
import signal
import subprocess
import sys

folder = pathlib.Path(sys.argv[0]).parent
options, command = getopt.getopt(sys.argv[1:], "dn:t:z:G:O:P:R:S:")
given = dict(options)
if (folder / "refusal").exists():
    sys.exit((folder / "refusal").read_text())

if "-R" in given:
    assert set(given) == {"-R", "-G", "-z"} and not command
    counter = json.loads(pathlib.Path(given["-R"]).read_text())
    (folder / "counter").write_text(json.dumps({**counter, "depth": int(given["-z"])}))
    pathlib.Path(given["-G"]).write_text((folder / "graphs").read_text())
    total = (folder / "total").read_text() if (folder / "total").exists() else 100
    print(f"CONVERSION STATISTICS:\n {'#exec/elf':40} 1\n {'#samples/total':40} {total}")
    sys.exit()

state = {"period": 65536, "descendants": False}
for name, value in options:
    if name == "-d":
        state["descendants"] = not state["descendants"]
    elif name == "-n":
        state["period"] = int(value)
    elif name in ("-P", "-S"):
        counter = {"mode": name, "event": value, **state}
assert (command or "-t" in given) if counter["mode"] == "-P" else not {"-d", "-t"} & set(given)
(folder / "arguments").write_text(json.dumps(options))

# Its kqueue sees a signal that is ignored, as SIGINT is in the background. It exits with 0 whatever its command does.
child = subprocess.Popen(command) if command else None
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
while not (child and child.poll() is not None):
    if signal.sigtimedwait([signal.SIGINT], 0.02):
        if child:
            os.kill(child.pid, signal.SIGINT)
        break
pathlib.Path(given["-O"]).write_text(json.dumps(counter))
