"""A script's frames are what its interpreter says they are."""
import collections
import os
import pathlib
import re
import shutil

import pytest

from harness import SUITE, command, output, run, succeeded
from interpreters import Interpreter
from needs import USER_AND_BPF, needs
from profiles import folded, samples_of

WORKLOADS = SUITE / "user/programs/workloads"
PYTHON = "/usr/bin/python3"
RUBY = "/usr/bin/ruby"
# The names are taken at the end, when the code and the process have gone.
GATHER = """global n probe %s { n[script_backtrace()]++ }
    probe end { foreach (stack in n) printf("= %%d %%s\\n", n[stack], str_replace(sprint_ustack(stack), "\\n", ";")) }"""
IN_KERNEL = GATHER.replace("{ n[", "{ if (target_set_pid(pid())) n[") % "syscall.getppid"


def compare(text):
    seen = collections.Counter({stack: int(count) for count, stack in re.findall(r"^= (\d+) (.*)", text, re.M)})
    own = collections.Counter(line for line in text.splitlines() if re.match(r"(look|ppid|Process.ppid) at", line))
    assert seen == own and len(own) > 55


@needs("bpf")
def test_each_build_at_a_system_call(python):
    compare(output("-DMAXSTRINGLEN=16384", "-e", IN_KERNEL, "-c", command(*python.command, WORKLOADS / "tracebacks.py")))


@needs("bpf")
def test_each_ruby_at_a_system_call(ruby):
    compare(output("-DMAXSTRINGLEN=16384", "-e", IN_KERNEL, "-c", command(*ruby.command, WORKLOADS / "backtraces.rb")))


@pytest.mark.parametrize("runtime", USER_AND_BPF)
@pytest.mark.parametrize("program, work", [(PYTHON, "tracebacks.py"), (RUBY, "backtraces.rb")])
def test_in_a_probe_on_a_function(runtime, program, work):
    compare(output(f"--runtime={runtime}", "-DMAXSTRINGLEN=16384", "-e", GATHER % 'process("libc").function("getppid").call',
                   "-c", command(program, WORKLOADS / work)))


def test_in_the_kernel(in_kernel):
    script = 'probe syscall.getppid { if (pid() == target()) println(fold_ustack(script_backtrace())) }'
    assert succeeded(in_kernel(script, "-c", command(PYTHON, "-Sc", "import posix\ndef ask(): posix.getppid()\nask()"))) == "<module>;ask\n"
    assert succeeded(in_kernel(script, "-c", command(RUBY, "--disable-gems", "-e", "tap { Process.ppid }"))) \
        == "<main>;tap;block in <main>;ppid\n"


@needs("bpf")
def test_each_run_of_frames_is_inside_its_native_call(python):
    script = """probe syscall.getppid { if (pid() == target()) {
        println(fold_ustack(mixed_backtrace())); println(fold_ustack(ubacktrace())); frame = strtol(script_backtrace(), 16)
        printdln(" ", frame_kind(frame), frame_kind(uaddr()), usymname(frame), usymfile(frame), usymline(frame)) } }"""
    work = """import ctypes, os, time
def compare(*_): return inner()
def inner(): time.sleep(1); return os.getppid()
ctypes.CDLL(None).qsort(ctypes.create_string_buffer(2), 2, 1, ctypes.CFUNCTYPE(ctypes.c_int)(compare))"""
    mixed, native, innermost = output("-e", script, "-c", command(*python.command, "-c", work)).splitlines()
    assert re.sub(r";(<module>|compare|inner)(?=;)", "", mixed) == native and innermost == "python native inner <string> 3"
    # From 3.15 on, each instruction may have a function of its own.
    evaluator = r"_PyEval_EvalFrameDefault[^;]*" if python.version < (3, 15) else "[^;]*"
    assert re.search(rf";{evaluator};<module>;.*;qsort\w*;.*;{evaluator};compare;(.*;)?inner;.*getppid", mixed)


def test_an_unknown_version_has_only_native_frames(tmp_path):
    library, = re.findall(r"/\S*libruby\S*", output(RUBY, program="ldd"))
    version = output("-e", "print RUBY_VERSION", program=RUBY).encode()
    (tmp_path / os.path.basename(library)).write_bytes(
        pathlib.Path(library).read_bytes().replace(version + b"\0", b"9" + version[1:] + b"\0"))
    script = 'probe process("libc").function("getppid").call { printdln(" ", script_backtrace() == "", mixed_backtrace() == ubacktrace()) }'
    result = run("-e", script, "-c", command("env", f"LD_LIBRARY_PATH={tmp_path}", RUBY, "--disable-gems", "-e", "Process.ppid"))
    assert result.stdout == "1 1\n" and "has only native frames, as tscript reads those of the usual builds of Ruby" in result.stderr


def test_a_program_that_is_no_interpreter(hits):
    script = 'probe process.mark("hit") { printdln(" ", script_backtrace() == "", mixed_backtrace() == ubacktrace()) }'
    assert "1 1\n" in output("-e", script, "-c", command(hits, 1, 1))


@needs("bpf")
def test_each_run_of_rubys_frames_is_inside_its_native_call(ruby):
    script = """probe syscall.getppid { if (pid() == target()) {
        println(fold_ustack(mixed_backtrace())); println(frame_kind(strtol(script_backtrace(), 16))) } }"""
    work = "def inner; sleep 1; Process.ppid; 0; end; def outer; [1, 2].sort { inner }; end; outer"
    mixed, kind = output("-e", script, "-c", command(*ruby.command, "--disable-gems", "-e", work)).splitlines()
    named = re.sub(r"\b(Object#|Array#|Process\.)", "", mixed)
    assert re.search(r";ruby_run_node;.*;<main>;outer;sort;.+;block in outer;inner;ppid;.*getppid$", named) and kind == "ruby"


def check_shares(interpreter, work, path, *options, **user):
    """`path` is a pattern for the whole stack down to either function."""
    result = run("profile", *options, "-o", "-", "-c", command(*interpreter.command, work), **user)
    counts = folded(result.stdout)
    seventy, thirty = (samples_of(counts, f"^[^;]*;{path}{name}(;|$)") for name in ("seventy", "thirty"))
    assert 100 * seventy / (seventy + thirty) == pytest.approx(70, abs=3), result.stderr
    return counts, seventy + thirty


RUBY_PATH = r"<main>;(Object#)?work;(Integer#)?times;block in (Object#)?work;(Object#)?"


@needs("bpf")
def test_a_profile_of_python(python):
    counts, whole = check_shares(python, WORKLOADS / "shares.py", "<module>;work;")
    assert whole >= 0.99 * samples_of(counts, "seventy|thirty") and not samples_of(counts, "_PyEval.*;work")
    check_shares(python, WORKLOADS / "shares.py", ".*;PyEval_EvalCode;.*<module>;.*work;(.*;)?", "--native")


@needs("bpf")
def test_a_profile_of_ruby(ruby):
    counts, whole = check_shares(ruby, WORKLOADS / "shares.rb", RUBY_PATH)
    assert whole >= 0.99 * samples_of(counts, "seventy|thirty") >= 0.99 * 2900
    assert samples_of(counts, r"\[(unknown|truncated)\].*work|work.*\[unknown\]") <= 0.01 * whole


def test_profiles_from_outside(ruby, ordinary_user, public_folder):
    for interpreter, work, path in [(ruby, "shares.rb", RUBY_PATH), (Interpreter([PYTHON], PYTHON, ()), "shares.py", "<module>;work;")]:
        counts, whole = check_shares(interpreter, shutil.copy(WORKLOADS / work, public_folder), path, **ordinary_user)
        assert whole >= 0.99 * samples_of(counts, "seventy|thirty") >= 0.99 * 500
