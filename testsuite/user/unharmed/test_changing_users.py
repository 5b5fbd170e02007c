"""A target that becomes another user during the run reads nothing that was gathered from the rest."""
import pytest

from harness import command, output, run, trace
from needs import needs

pytestmark = needs("root")
GATHER = """global n probe process.mark("hit") { n[user_string($arg1)]++ }
            probe end { foreach (secret+ in n) printf("%dx %s\\n", n[secret], secret) }"""


@pytest.mark.parametrize("steps, handled, warning", [
    ("1000 1000", ["2x secret-1000"], None),
    ("root. 1000.", ["1x secret-1000.", "1x secret-root."], None),
    ("root 1000", ["1x secret-root"], "no more hits are handled"),
    ("root. 1000", ["1x secret-root."], "no more hits are handled"),
    ("1000 root root. 1000", ["2x secret-1000"], "skipped hits: 2 came from root's processes"),
    ("1000 1001", ["1x secret-1000"], "no more hits are handled")])
def test_in_process(build_target, steps, handled, warning):
    result = run("-e", GATHER, "-c", command(build_target("dropper"), *steps.split()))
    assert result.stdout.splitlines() == handled
    assert warning in result.stderr and "--runtime=bpf" in result.stderr if warning else not result.stderr


def test_a_program_that_starts_as_another_user(build_target):
    dropper = build_target("dropper")
    result = run("-e", GATHER, "-c", f"{dropper} root.; setpriv --reuid 1000 {dropper} 1000")
    assert (result.stdout, "it runs as another user" in result.stderr) == ("1x secret-root.\n", True)
    assert trace(GATHER, "setpriv", "--reuid", 1000, dropper, 1000) == "1x secret-1000\n"


@pytest.mark.parametrize("flags", [[], ["-ldflags=-s -w"]], ids=["whole", "stripped"])
def test_go_changes_its_user_past_the_c_library(build_target, build_go, flags):
    program = build_go("go_dropper", *flags)
    by_user = f'global n probe process("{program}").function("main.work") {{ n[uid()]++ }} probe end {{ printdln(" ", n[0], n[1000]) }}'
    assert trace(by_user, program) == "shares true\n100000 100000\n"
    result = run("-e", GATHER, "-c", f"{build_target('dropper')} root.; {program}")
    assert (result.stdout, "no more hits are handled" in result.stderr) == ("shares false\n1x secret-root.\n", True)


def test_a_change_that_no_hook_sees_is_found_afterwards(build_target):
    result = run("-e", GATHER, "-c", command(build_target("dropper", "-static", "-s", "-DPATIENT"), "root", 1000, 1001))
    assert (result.returncode, "has read" in result.stdout, "1x secret-root\n" in result.stdout) == (0, False, True)
    assert "no more hits are handled" in result.stderr


def test_a_script_that_only_counts_has_nothing_to_hide(build_target):
    assert trace('global n probe process.mark("hit") { n++ }', build_target("dropper"), "root", 1000, 1001, "root.") == "n=4\n"


@needs("bpf")
def test_uprobes_handle_every_user(build_target):
    assert output("--runtime=bpf", "-e", GATHER, "-c", f"{build_target('dropper')} root 1000 1001").splitlines() == [
        "1x secret-1000", "1x secret-1001", "1x secret-root"]
