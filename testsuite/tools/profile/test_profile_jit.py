"""Generated code is named by the maps that its runtime writes. Each program spends 70% and 30% of its time in two functions."""
import glob
import os

import pytest

from harness import SUITE, command, run
from interpreters import python_build, ruby_build
from needs import needs
from profiles import folded, samples_of

SOURCES = SUITE / "targets/tools"


def profile(tmp_path, *target):
    result = run("profile", "-o", tmp_path / "cpu.folded", "-c", command(*target), cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    left = glob.glob(f"/tmp/perf-{result.stdout.split()[0]}.map")
    for path in left:
        os.remove(path)
    return folded((tmp_path / "cpu.folded").read_text()), result.stderr, left


def share(counts, frame):
    seventy, thirty = (samples_of(counts, frame % name) for name in ("seventy", "thirty"))
    return 100 * seventy / (seventy + thirty)


@needs("bpf")
def test_node(tmp_path):
    flags = ["--perf-basic-prof", "--interpreted-frames-native-stack", "--no-turbo-inlining"]
    counts, errors, _ = profile(tmp_path, "node", *flags, SOURCES / "shares_in_node.js")
    assert share(counts, ";work;%s(;|$)") == pytest.approx(70, abs=3) and "--perf-basic-prof" not in errors
    assert "only with --perf-basic-prof" in profile(tmp_path, "node", SOURCES / "shares_in_node.js")[1]


@needs("bpf")
@pytest.mark.parametrize("flags", [[], ["-XX:+PreserveFramePointer"]], ids=["plain", "with callers"])
def test_java_is_asked_for_its_map(tmp_path, flags):
    assert run("-d", tmp_path, SOURCES / "Shares.java", program="javac").returncode == 0
    apart = ["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Shares::*"]
    counts, errors, left = profile(tmp_path, "java", *flags, *apart, "Shares")
    assert share(counts, "JavaMain;.*" * len(flags) + r";long Shares.%s\(long\)") == pytest.approx(70, abs=3)
    assert (left, "-XX:+PreserveFramePointer" in errors) == ([], not flags)


@needs("bpf")
def test_a_jvm_that_would_not_answer_is_left_alone(tmp_path):
    assert run("-d", tmp_path, SOURCES / "Shares.java", program="javac").returncode == 0
    (tmp_path / "options").write_text("-XX:+DisableAttachMechanism\n")
    result = run("profile", "-c", "java @options Shares", cwd=tmp_path)
    assert "thread dump" not in result.stdout and "a JVM did not write its map" in result.stderr


def profile_with_map(tmp_path, interpreter, options, work, *own_options):
    """The shell prints the id that the interpreter will have, so that its map can be removed."""
    launch = command(*interpreter.command, *options, SUITE / "user/programs/workloads" / work)
    result = run("profile", *own_options, "-o", tmp_path / "cpu.folded", "-c", f"echo $$; exec {launch}")
    os.remove(f"/tmp/perf-{result.stdout.split()[0]}.map")
    return folded((tmp_path / "cpu.folded").read_text())


@needs("bpf")
def test_pythons_trampolines_are_named_and_fold_away(tmp_path, public_folder):
    python = python_build("debian-3.13", public_folder)
    assert share(profile_with_map(tmp_path, python, ["-X", "perf"], "shares.py"), "^[^;]*;<module>;work;%s$") == pytest.approx(70, abs=3)
    counts = profile_with_map(tmp_path, python, ["-X", "perf"], "shares.py", "--native")
    assert share(counts, r";(%s);_PyEval_EvalFrameDefault;\1") == pytest.approx(70, abs=3)


@needs("bpf", "conda-forge")
@pytest.mark.other_build
def test_yjit(tmp_path, public_folder):
    counts = profile_with_map(tmp_path, ruby_build("conda-3.4-yjit", public_folder), ["--yjit-perf"], "shares.rb", "--native")
    assert share(counts, r";main;.*;\[JIT\] %s@") == pytest.approx(70, abs=3)
