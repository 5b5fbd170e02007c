"""Generated code is named by the maps that its runtime writes. Each program spends 70% and 30% of its time in two functions."""
import glob
import os

import pytest

from harness import SUITE, command, run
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
