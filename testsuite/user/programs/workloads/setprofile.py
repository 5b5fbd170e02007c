"""Runs a script, and counts its events with sys.setprofile or sys.settrace. Each process prints its counts as it exits.

    setprofile.py setprofile|settrace SCRIPT
"""
import atexit
import collections
import os
import runpy
import sys
import threading

PROBES = {"call": "python.function.entry", "return": "python.function.return", "line": "python.line"}
hook, script = sys.argv[1:]
events = []


def profile(frame, event, _):
    if frame.f_code.co_filename == script and event in PROBES:
        events.append(f"{PROBES[event]} {frame.f_code.co_name} {frame.f_lineno}")


def trace(frame, event, _):
    if event == "line":
        profile(frame, event, None)
    return trace if frame.f_code.co_filename == script else None


os.register_at_fork(after_in_child=events.clear)
atexit.register(lambda: sys.stderr.writelines(f"{count} {event}\n" for event, count in collections.Counter(events).items()))
for module in (threading, sys):
    getattr(module, hook)(profile if hook == "setprofile" else trace)
runpy.run_path(script, run_name="__main__")
