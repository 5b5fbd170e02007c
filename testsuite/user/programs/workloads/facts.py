"""Prints what Python itself says of its collections, of two imports and of an auditing event."""
import gc
import sys


def note_collection(phase, details):
    if phase == "stop":
        print("collection", details["generation"], details["collected"])


def note_event(event, arguments):
    if event == "facts.middle":
        print("event", event, id(arguments))


gc.disable()
gc.collect()
gc.callbacks.append(note_collection)
sys.addaudithook(note_event)
sys.audit("facts.start")
for generation in (0, 2):
    for _ in range(10 + generation):
        cycle = []
        cycle.append(cycle)
    del cycle
    gc.collect(generation)
sys.audit("facts.middle", 1, 2)
for name in ("colorsys", "no_such_module"):
    print("importing", name)
    try:
        __import__(name)
    except ImportError:
        pass
    print("imported", name, int(name in sys.modules))
sys.audit("facts.end")
gc.callbacks.clear()
