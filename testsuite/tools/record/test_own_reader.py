"""tscript reads its own traces by itself, and must do that just as libbabeltrace2 does."""
import os
import re
import shutil

import pytest

import own_traces
from harness import SUITE, run
from own_traces import event, packet, varied
from traces import babeltrace, leave_to_library, record

SCRIPT = 'probe begin, end { println(gettimeofday_ns()) } probe event("*") { printdln(" ", gettimeofday_ns(), cpu(), $$name, $$vars) }'


def outcomes(folder):
    """What each command says, and whether the library was loaded for it."""
    results = []
    for arguments in ["view", folder], ["--replay", folder, "-e", SCRIPT], ["convert", folder, "-o", folder.parent / "converted"]:
        result = run(*arguments, env={**os.environ, "TZ": "XYZ-5:45", "LD_DEBUG": "files",
                                      "LD_DEBUG_OUTPUT": str(folder.parent / "loaded")})
        # From version 2.1 on, the library does not warn of an unknown number of losses, and names a stream after any of its files.
        results.append((result.returncode, result.stdout, re.sub(r"WARNING: Tracer may have.*\n|channel0_\d", "", result.stderr)))
    logs = list(folder.parent.glob("loaded.*"))
    uses_library = any("libbabeltrace2.so" in log.read_text() for log in logs)
    for log in logs:
        log.unlink()
    return [*results, (folder.parent / "converted").read_bytes()], uses_library


def check_beside_library(folder):
    """Returns the lines of `view`."""
    ours, uses_library = outcomes(folder)
    assert not uses_library and [status for status, _, _ in ours[:-1]] == [0, 0, 0], ours
    assert outcomes(leave_to_library(folder)) == (ours, True)
    return ours[0][1].splitlines()


@pytest.mark.parametrize("name", ["v1-trace", "v1-arm64-trace"])
def test_stored_traces(name, tmp_path):
    assert len(check_beside_library(shutil.copytree(SUITE / "formats" / name, tmp_path / "trace"))) > 5


def test_a_new_recording(hits, tmp_path):
    record(tmp_path / "trace", "*:hit", hits, 3, 4000)
    assert len(check_beside_library(tmp_path / "trace")) == 12000


def test_ties_losses_and_every_kind_of_field(tmp_path):
    folder = own_traces.write(tmp_path / "trace", varied())
    assert re.findall(r"Tracer (.*) between", run("view", folder).stderr) == [
        "discarded 1 event", "may have discarded events", "discarded 5 events"]
    assert len(check_beside_library(folder)) == 8


def test_events_that_are_larger_than_what_is_read_at_once(tmp_path):
    """libbabeltrace2 takes long to print such a string, so the right lines are known beforehand."""
    texts = [letter * size for letter, size in zip("abcd", [65500, 10, 200000, 65536])]
    stream = packet(0, 0, 1, 1, [event(1, "text", text.encode() + b"\0") for text in texts])
    folder = own_traces.write(tmp_path, {"metadata": own_traces.metadata(), "channel0_0": stream})
    assert [line.split('"')[3] for line in run("view", folder).stdout.splitlines()] == texts


@pytest.mark.parametrize("damaged", [
    event(1, "nothing"), event(10, "nothing"), event(3, "text", b"no end"), b"\0\0\3", b"\1" + event(3, "nothing")[1:],
    event(3, "lists", b"\xff")], ids=["backwards", "after-its-packet", "string", "head", "id", "sequence"])
def test_from_damage_on_the_library_reads(damaged, tmp_path, monkeypatch):
    """Which damage it tolerates depends on its version. It reads ahead, so it may stop a few events before the damage."""
    # The library then leaks. Only with whole stacks does LeakSanitizer see that it is the library's doing.
    monkeypatch.setenv("ASAN_OPTIONS", "fast_unwind_on_malloc=0")
    stream = packet(0, 0, 1, 9, [*(event(2, "text", b"%d\0" % number) for number in range(40)), damaged])
    runs = []
    for comment in b"", b"/* edited */":
        folder = own_traces.write(tmp_path, {"metadata": own_traces.metadata() + comment, "channel0_0": stream})
        runs.append([run("view", folder), run("--replay", folder, "-e", 'probe event("*") { println($$vars) }')])
    for ours, theirs in zip(*runs):
        assert (ours.returncode, ours.stderr) == (theirs.returncode, theirs.stderr) and ours.stdout.startswith(theirs.stdout)
        assert re.findall(r'text ?= ?"?(\d+)', ours.stdout) == [str(number) for number in range(40)]
        assert ours.stdout.count("\n") == 41 and not ours.returncode or f"the trace in '{folder}' is damaged: " in ours.stderr


@pytest.mark.parametrize("files", [
    {"channel0_0": packet(0, 0, 1, 2, [event(2, "nothing")]) + packet(0, 2, 3, 4, [event(4, "nothing")])},
    {"channel0_0": packet(0, 0, 1, 2, [event(2, "nothing")]), "copy": packet(0, 0, 1, 2, [event(2, "nothing")])},
    {"channel0_0": packet(0, 0, 1, 2, [event(2, "nothing", b"\1")]),
     "metadata": own_traces.metadata(events={"nothing": [f'enum : {own_traces.integer(8)} {{ "one" = 1 ... 1, }} _kind']})},
], ids=["missing-packet", "repeated-packet", "enumeration"])
def test_the_rest_is_left_to_the_library(files, tmp_path):
    folder = own_traces.write(tmp_path, {"metadata": own_traces.metadata(), **files})
    assert run("view", folder).stdout == babeltrace(folder).stdout != ""
