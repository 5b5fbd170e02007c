"""Strings go into a trace as they were, and come out as they went in."""
import os
import re
import struct

import pytest

from harness import TIMEOUT, command, output, run, start, wait_until
from traces import ask_perfetto, record, replay

CALLS = "creat,renameat2,symlinkat,unlinkat,execve,execveat,openat"
WORDS = ["error" if turn % 7 == 0 else "" for turn in range(200)]
METADATA = """/* CTF 1.8 */
typealias integer { size = 8; align = 8; signed = false; } := u8;
typealias integer { size = 8; align = 8; signed = false; encoding = UTF8; } := letter;
trace { major = 1; minor = 8; byte_order = le; };
stream { event.context := struct { string who; }; };
event { name = "words"; fields := struct {
    string pair[2]; letter fixed[8]; u8 size; letter sized[size]; u8 count; string list[count];
    enum : u8 { text = 0 } tag; variant <tag> { string text; } choice;
    floating_point { exp_dig = 11; mant_dig = 53; align = 8; } real;
}; };
"""


def strings_of(text, pattern):
    """The name and the quoted arguments of each call."""
    return [(name, re.findall(r'"([^"]*)"', arguments)) for name, arguments in re.findall(pattern, text)]


def recorded_strings(trace):
    return strings_of(run("view", trace).stdout, r"syscall_entry_(\w+):.*\{ (.*) \}\n")


@pytest.fixture(scope="module")
def untouched(build_target, tmp_path_factory):
    """The program, and the strings of its calls as strace sees them. That has none where the address is bad."""
    program, folder = build_target("untouched", "-static"), tmp_path_factory.mktemp("strace")
    (folder / "pipe").touch()
    output("-f", "-o", "log", "-e", f"trace={CALLS}", program, program="strace", cwd=folder)
    return program, [(name, strings or [""]) for name, strings in strings_of((folder / "log").read_text(), r"(?m)^\d+ +(\w+)\(([^[\n]*)")]


def record_calls(program):
    events = ",".join(f"syscall.{name}" for name in CALLS.split(",")).replace("syscall.creat", "nd_syscall.creat")
    return ["record", "--no-context", "-e", events, "-o", "trace", "-c", program]


def test_paths_in_untouched_pages(host_bpf, untouched, tmp_path):
    """The last call is in the trace while it still blocks."""
    program, expected = untouched
    os.mkfifo(tmp_path / "pipe")
    with start(*record_calls(program), cwd=tmp_path) as process:
        try:
            wait_until(lambda: ("openat", ["pipe"]) in recorded_strings(tmp_path / "trace"))
        finally:
            (tmp_path / "pipe").write_text("")
        assert process.communicate() == ("", "")
    assert recorded_strings(tmp_path / "trace") == expected


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["bpf", "kmod"])
def test_paths_in_untouched_pages_in_the_guest(guest, untouched, runtime):
    program, expected = untouched
    trace = guest.folder / f"untouched-{runtime}"
    result = guest.shell(f"""set -e; export HOME=$(mktemp -d); cd; touch pipe
        {command(guest.tscript, *record_calls(program), f"--runtime={runtime}")}; cp -r trace {trace}""", 10 * TIMEOUT)
    assert result.returncode == 0, result.stderr
    assert [call for call in recorded_strings(trace) if call[0] != "openat"] == [call for call in expected if call[0] != "openat"]
    assert recorded_strings(trace)[-1] == ("openat", ["pipe"])


def test_empty_strings(build_target, tmp_path):
    program, trace = build_target("quoting", "-g"), tmp_path / "trace"
    record(trace, f'process("{program}").function("quote")', program, *WORDS)
    assert re.findall(r'text = "(.*)"', output("view", trace)) == WORDS
    assert replay(trace, 'probe event("*") { println($text) }').splitlines() == WORDS
    texts, = ask_perfetto(trace, tmp_path, "select extract_arg(arg_set_id, 'debug.text') from slice order by ts")
    assert [text for text, in texts] == WORDS


def test_empty_strings_in_every_kind_of_field(tmp_path):
    (tmp_path / "metadata").write_text(METADATA)
    (tmp_path / "stream").write_bytes(b"".join(
        (word + b"\0") * 3 + word.ljust(8, b"\0") + bytes([len(word)]) + word + b"\1" + word + b"\0\0" + word + b"\0"
        + struct.pack("<d", 1234567.125) for word in map(str.encode, WORDS)))
    assert [re.findall(r'"(\w*)"', line.replace('"text"', "")) for line in output("view", tmp_path).splitlines()] == [
        [word] * 7 for word in WORDS]
    assert replay(tmp_path, 'probe event("*") { printdln(",", $who, $pair_0, $pair_1, $fixed, $sized, $real) }').splitlines() == [
        f"{word}," * 5 + "1234567.125" for word in WORDS]
