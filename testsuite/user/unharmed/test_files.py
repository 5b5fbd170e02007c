"""tscript lets go of the files that no target maps."""
import os
import pathlib
import shutil

import pytest

from harness import TSCRIPT, children, command, controller_of, run, start, wait_until
from needs import USER_AND_BPF, needs, own_namespace

COUNT = 'global n; probe process.mark("hit") { n++ } probe end { println(n) }'
# Each round makes, runs and deletes a program of over a megabyte. The disk holds fifteen, and must be free at the end.
# The kernel takes a quarter of a second or more to remove each uprobe.
ROUNDS = """mount -t tmpfs -o size=16m none $1 || exit
for i in $(seq $3); do cp $2 $1/made && $1/made 1 3 && rm $1/made || exit; done
for i in $(seq 1000); do umount $1 2>/dev/null && exit; sleep 0.1; done; exit 1"""


@pytest.fixture
def large_program(build_target, public_folder):
    program = shutil.copy(build_target("hits", "-static"), public_folder / f"large-{os.getpid()}")
    os.truncate(program, 1 << 20 | 1)
    return program


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_a_small_disk_does_not_fill_up(large_program, tmp_path, runtime):
    result = run(*own_namespace("mount"), TSCRIPT, f"--runtime={runtime}", "-e", COUNT, "-c",
                 command("sh", "-c", ROUNDS, "-", tmp_path, large_program, 40), program="unshare")
    assert (result.returncode, result.stdout, result.stderr) == (0, "120\n", "")


@needs("guest")
@pytest.mark.parametrize("runtime", ["bpf", "kmod"])
def test_a_small_disk_in_the_guest(guest, large_program, runtime):
    assert guest.shell("mkdir -p /tmp/small").returncode == 0
    result = guest.run_bundle(guest.compile(runtime, "-e", COUNT), "-c", command("sh", "-c", ROUNDS, "-", "/tmp/small", large_program, 20))
    assert (result.returncode, result.stdout, result.stderr) == (0, "60\n", "")


def holdings(pid):
    """Descriptors, mappings of files, and kilobytes of its own."""
    place = pathlib.Path(f"/proc/{pid}")
    memory, = [int(line.split()[1]) for line in (place / "status").read_text().splitlines() if line.startswith("RssAnon")]
    return len(os.listdir(place / "fd")), (place / "maps").read_text().count(" /"), memory


@pytest.mark.parametrize("runtime, rounds", [("user", 150), pytest.param("bpf", 25, marks=needs("bpf"))])
def test_the_supervisor_does_not_grow(hits, tmp_path, runtime, rounds):
    loop = f"while read _; do for i in $(seq {rounds}); do cp $1 $2/$i && $2/$i 1 1 && rm $2/$i; done; echo done; done"
    with start(f"--runtime={runtime}", "-e", COUNT, "-c", command("sh", "-c", loop, "-", hits, tmp_path)) as script:
        def run_programs():
            print(file=script.stdin, flush=True)
            assert script.stdout.readline() == "done\n"
        run_programs()
        supervisor, = children(controller_of(script))
        descriptors, mappings, memory = holdings(supervisor)
        run_programs()
        wait_until(lambda: str(tmp_path) not in pathlib.Path(f"/proc/{supervisor}/maps").read_text())
        wait_until(lambda: holdings(supervisor)[0] <= descriptors and holdings(supervisor)[1] <= mappings)
        grown = holdings(supervisor)[2] - memory
        assert script.communicate() == (f"{2 * rounds}\n", "")
    # A sanitizer keeps what has been freed.
    assert grown < 512 or "TSCRIPT_REPORT_PREFIX" in os.environ


def test_a_file_that_has_gone_still_explains_a_misspelling(hits, tmp_path):
    target = command("sh", "-c", "cp $1 $2 && $2 1 1 && rm $2 && sleep 0", "-", hits, tmp_path / "made")
    result = run("-e", 'probe process.mark("hitt") {}', "-c", target)
    assert result.returncode == 1 and "did you mean 'hit'" in result.stderr
