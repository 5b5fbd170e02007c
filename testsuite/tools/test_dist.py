"""make dist: its archive, in a root that has nothing else."""
import os
import pathlib
import re
import shutil
import subprocess

import pytest

from harness import BUILD, NOBODY, SUITE, command, made_once, make, output, run, succeeded
from needs import needs, own_namespace
from traces import leave_to_library

HOME = "/it's: $HERE"  # where the archive is unpacked
COUNT = 'global n; probe process.mark("hit") { n++ } probe end { println(n) }'


@pytest.fixture(scope="module")
def unpacked(public_folder, tmp_path_factory):
    def unpack(scratch):
        archive = make("dist", "RUNNERS=", f"DIST_FOLDER={scratch}", "DIST_COMPRESSION=1").strip()
        name = f"tscript-{output('-V').split()[1]}-{os.uname().machine}"
        assert archive == f"{scratch}/{name}.tar.gz"
        output("-xpf", archive, "-C", scratch, program="tar")
        return scratch / name
    # The parent of a worker's folder is the whole run's.
    base = tmp_path_factory.getbasetemp()
    shared = made_once((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "dist", unpack)
    return shutil.copytree(shared, public_folder / "bare" / HOME[1:], symlinks=True)


@pytest.fixture(scope="module")
def bare_root(unpacked, build_target):
    root = unpacked.parent
    for name in ("proc", "dev", "tmp"):
        (root / name).mkdir()
    (root / "tmp").chmod(0o1777)
    shutil.copy(build_target("hits", "-static", "-g"), root)
    return root


@pytest.fixture(params=["root", pytest.param("ordinary", marks=needs("root"))])
def bare(request, bare_root):
    """Runs a program of the archive there."""
    mounts = [command("mount", "--rbind", f"/{name}", bare_root / name) for name in ("proc", "dev")]
    user = [f"--userspec={NOBODY}:{NOBODY}", "--groups="] if request.param == "ordinary" else []

    def run_there(*arguments, program="tscript", **options):
        steps = " && ".join([*mounts, "exec " + command("chroot", *user, bare_root, f"{HOME}/bin/{program}", *arguments)])
        return run(*own_namespace("mount"), "sh", "-c", steps, program="unshare", env={"PATH": "/usr/sbin:/usr/bin"}, **options)
    run_there.scratch = f"/tmp/{request.param}"
    return run_there


def test_a_script_and_its_bundle(bare):
    script = COUNT + ' probe process.function("main") { println($argc) }'
    assert succeeded(bare("-e", script, "-c", "/hits 2 500")) == "3\n1000\n"
    bundle = succeeded(bare("-p4", "-m", bare.scratch, "-e", script, "-c", "/hits")).strip()
    assert succeeded(bare(bundle, "-c", "/hits 2 50", program="tscript-run")) == "3\n100\n"


def test_traces_are_written_and_read(bare, bare_root):
    trace = bare.scratch + "-trace"
    assert bare("record", "-e", 'process.mark("hit")', "-o", trace, "-c", "/hits 1 7").returncode == 0
    assert succeeded(bare("view", trace)).count("test:hit") == 7
    assert succeeded(bare("--replay", trace, "-e", COUNT)) == "7\n"
    leave_to_library(bare_root / trace[1:])
    assert succeeded(bare("view", trace)).count("test:hit") == 7


def test_it_has_the_library_that_serves_metrics(bare, unpacked):
    result = bare("--listen", 0, "-e", "global n probe timer.ms(1) { n = 1; exit() }")
    assert (result.returncode, result.stdout) == (0, "n=1\n") and "serving http://127.0.0.1:" in result.stderr
    assert list(unpacked.glob("share/doc/tscript/third-party/libmicrohttpd12*"))


def test_doctor(bare):
    assert re.search(r"user runtime +yes", succeeded(bare("doctor")))


def test_a_profile_in_utf16(bare, bare_root):
    (bare_root / "tmp/profile").write_text("main;é€\U0001f600 3\n", encoding="utf-16")
    assert bare("profile", "--import", "/tmp/profile", "-o", "-").stdout == "main;é€\U0001f600 3\n"


def test_what_is_missing_is_named(bare, bare_root):
    assert "there is no user 'daemon' in /etc/passwd" in bare("--user", "daemon", "-e", COUNT, "-c", "/hits 1 1").stderr
    output("-g", "-o", bare_root / "tmp/plain", bare_root / "hits", program="strip")
    assert "cannot use DEBUGINFOD_URLS" in bare("-e", 'probe process.function("main") { println($argc) }', "-c", "/tmp/plain").stderr


def test_top_needs_a_description_of_the_terminal(bare_root, unpacked):
    """With the machine's own hidden."""
    folders = filter(os.path.isdir, ["/etc/terminfo", "/lib/terminfo", "/usr/share/terminfo"])
    hide = [command("mount", "-t", "tmpfs", "none", folder) for folder in folders]
    top = command(unpacked / "bin/tscript", "top", SUITE / "formats" / "v1-trace")
    ours, theirs = os.openpty()
    with open(ours), open(theirs) as terminal:
        result = subprocess.run(["unshare", *own_namespace("mount"), "sh", "-c", " && ".join([*hide, "exec " + top])], text=True,
                                stdin=terminal, stdout=terminal, stderr=subprocess.PIPE, env={"TERM": "xterm"}, timeout=30)
    assert result.returncode == 1 and "install its terminfo description, or use --batch" in result.stderr


def test_a_system_whose_c_library_is_musl(unpacked, public_folder):
    """The target is linked against it too, and its functions can be probed."""
    root = public_folder / "musl"
    for name in ("proc", "lib"):
        (root / name).mkdir(parents=True)
    shutil.copytree(unpacked, root / "opt", symlinks=True)
    shutil.copy("/lib/ld-musl-x86_64.so.1", root / "lib")
    output("-O2", "-idirafter", "/usr/include/x86_64-linux-gnu", "-o", root / "hits", SUITE / "targets/markers/hits.c", program="musl-gcc")
    script = COUNT + ' probe process("/lib/ld-musl-x86_64.so.1").function("pthread_create") { n += 1000 }'
    steps = [command("mount", "--rbind", "/proc", root / "proc"),
             command("exec", "/usr/sbin/chroot", root, "/opt/bin/tscript", "-e", script, "-c", "/hits 2 50")]
    assert output(*own_namespace("mount"), "sh", "-c", " && ".join(steps), program="unshare") == "2100\n"


def test_a_command_inherits_nothing_from_the_way_tscript_starts(unpacked, tmp_path):
    link = tmp_path / "another-name"
    link.symlink_to(unpacked / "bin/tscript")
    environment = {"PATH": "/usr/bin", "LD_LIBRARY_PATH": "/nonexistent", "A": "b c"}
    script = 'probe process("libc.so.6").function("abort") { log("never") }'
    for shown in (["env"], ["ls", "/proc/self/fd"], ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]):
        assert output("-w", "-e", script, "-c", command(*shown), program=link, env=environment) == output(
            *shown[1:], program=shown[0], env=environment)


def test_no_library_of_the_machine_is_loaded(unpacked, tmp_path, build_target):
    """Not libdebuginfod, which libdw looks for, nor one that a variable names."""
    (tmp_path / "libz.so.1").write_text("not a library")
    output("-o", tmp_path / "plain", build_target("hits", "-g"), program="strip")
    result = run("-e", 'probe process.function("main") { println($argc) }', "-c", tmp_path / "plain", program=unpacked / "bin/tscript",
                 env={"LD_DEBUG": "files", "LD_LIBRARY_PATH": str(tmp_path), "LD_PRELOAD": "/usr/lib/x86_64-linux-gnu/libanl.so.1"})
    loaded = re.findall(r"calling init: (.*)", result.stderr)
    assert "has no debuginfo" in result.stderr and len(loaded) > 5
    assert {pathlib.Path(path).resolve().parent for path in loaded} == {unpacked / "lib/tscript"}


def test_the_process_has_its_own_name(unpacked):
    assert output("-e", 'probe oneshot { log(execname()) }', program=unpacked / "bin/tscript") == "tscript\n"


def test_a_launcher_that_was_taken_out_says_so(unpacked, tmp_path):
    result = run("-V", program=shutil.copy(unpacked / "bin/tscript", tmp_path))
    assert result.returncode == 1 and "keep the unpacked folder whole" in result.stderr


def test_every_library_has_its_terms(unpacked):
    notices = unpacked / "share/doc/tscript/third-party"
    names = {path.name for folder in (unpacked / "lib/tscript", BUILD / "remote/files") for path in folder.iterdir()}
    others = names - {"tscript", "tscript-run", "own-libraries.so", "runner-arm64"}
    owners = {line.split(":")[0] for line in output("-S", *[f"*/x86_64-linux-gnu/*{name}" for name in others],
                                                    program="dpkg-query").splitlines()}
    listed = set(re.findall(r"(?m)^(\S+) is built from \S+ \(= \S+\)$", (notices / "SOURCES").read_text()))
    assert len(owners) > 5 and owners <= listed
    assert all((notices / name).stat().st_size for name in listed) and (notices / "common-licenses/LGPL-2.1").exists()
