"""Programs that gain privilege by exec still do when an ordinary user traces what starts them."""
import os
import pathlib
import shutil
import subprocess
import tempfile

import pytest

from harness import command, output, run
from needs import needs

pytestmark = [needs("root"), pytest.mark.parametrize("as_user", ["ordinary"], indirect=True)]
COUNT = 'global n; probe process.mark("hit") ? { n++ } probe end { println("hits ", n) }'
DAEMON = 1
# The mode, what tscript says of it, and what shows that it has worked.
KINDS = {"setuid": (0o4755, "is setuid", f"Uid:\t65534\t{DAEMON}"), "setgid": (0o2755, "is setgid", f"Gid:\t65534\t{DAEMON}"),
         "unreadable": (0o4711, "is setuid", f"Uid:\t65534\t{DAEMON}"),
         "capable": (0o755, "has file capabilities", "CapEff:\t0000000000000400")}


@pytest.fixture
def install(build_target, public_folder):
    with tempfile.TemporaryDirectory(dir=public_folder) as folder:
        os.chmod(folder, 0o755)

        def copy(kind, *flags):
            program = shutil.copy(build_target("privileged", *flags), pathlib.Path(folder) / kind)
            os.chown(program, DAEMON, DAEMON)
            os.chmod(program, KINDS[kind][0])
            if kind == "capable":
                subprocess.run(["setcap", "cap_net_bind_service=ep", program], check=True)
            return program
        yield copy


def untraced(as_user, program, *arguments):
    return run(*arguments, **{**as_user, "program": program}).stdout


def warning(kind):
    return f"tscript: warning: '{kind}' {KINDS[kind][1]}, so it is not probed, and neither are its children; run tscript as root\n"


@pytest.mark.parametrize("kind, way", [*((kind, "fork") for kind in KINDS), *(("setuid", way) for way in ("spawn", "vfork", "execveat")),
                                       ("unreadable", "spawn")])
def test_a_child(build_target, install, as_user, kind, way):
    target = [build_target("privileged"), way, install(kind)]
    expected = untraced(as_user, *target)
    result = run("-e", COUNT, "-c", command(*target), **as_user)
    assert KINDS[kind][2] in expected and "status 7" in expected
    assert (result.stdout, result.stderr) == (expected + "hits 2\n", warning(kind))


def test_through_a_descriptor(build_target, install, as_user):
    """Older kernels name the process after the descriptor's number."""
    target = [build_target("privileged"), "fexecve", install("setuid")]
    expected = untraced(as_user, *target).splitlines()[1:]
    assert KINDS["setuid"][2] in expected[0]
    assert run("-e", COUNT, "-c", command(*target), **as_user).stdout.splitlines()[1:] == [*expected, "hits 2"]


@pytest.mark.parametrize("kind, flags", [("setuid", []), ("capable", []), ("setgid", ["-static"])])
def test_the_command_itself(install, as_user, kind, flags):
    program = install(kind, *flags)
    expected = untraced(as_user, program, "show")
    result = run("-e", COUNT, "-c", command(program, "show"), **as_user)
    assert KINDS[kind][2] in expected and result.stdout == expected + "hits 0\n"
    assert warning(kind) in result.stderr and "exited with status 7" in result.stderr


def test_one_that_would_gain_nothing_is_still_probed(build_target, install, as_user):
    target = ["setpriv", "--no-new-privs", install("setuid"), "fork", build_target("privileged")]
    assert output("-e", COUNT, "-c", command(*target), **as_user) == untraced(as_user, *target) + "hits 2\n"


def test_an_unreadable_program_without_privilege_is_unharmed(build_target, install, as_user):
    program = install("unreadable")
    os.chmod(program, 0o711)
    target = [build_target("privileged"), "fork", program]
    assert run("-e", COUNT, "-c", command(*target), **as_user).stdout == untraced(as_user, *target) + "hits 2\n"
