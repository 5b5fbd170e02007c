"""What `make ARCH=arm64` builds, together with this machine's tscript: each reaches the other's kind of host, and reads its traces."""
import pathlib
import re
import shutil
import subprocess
import sys
import tempfile

import pytest

import foreign
from guest import Guest
from harness import BUILD, ROOT, SUITE, TIMEOUT, command, make, output, run, succeeded, words
from needs import needs
from traces import SAMPLE, leave_to_library, read_events, replay

pytestmark = [pytest.mark.arm64, needs("x86_64", "guest")]
SYSROOT = BUILD / "sysroot-arm64"
EMULATED = ["-L", SYSROOT, BUILD / "arm64/tscript"]
COUNTS = """global n, kinds probe process.mark("hit") { n++; kinds[%( arch == "arm64" %? "arm64" %: "x86_64" %)] <<< $arg3 }
    probe end { println(n); foreach (kind+ in kinds) println(kind, " ", @sum(kinds[kind])) }"""
NUMBERS = 'global number probe oneshot { number = @const("SYS_openat") } probe end { println(number, " ", syscall_name(number)) }'
# The other end of relay.py. `read` waits without starting a program, which is slow there.
GUEST_END = """exec 3<> <(:)
for ((number = 0; ; number++)); do
    until [ -e $number ]; do [ -e done ] && exit; read -rt 0.05 -u 3; done
    [ -s $number ] && cat $number || break
done | { (cd /; exec sh 3<&-) >>output 2>>errors; : >done; }
"""


@pytest.fixture(scope="module")
def board(public_folder):
    guest = Guest(public_folder, machine="arm64", packages=foreign.SMALL)
    yield guest
    guest.stop()


@pytest.fixture
def reach(board):
    """Runs tscript with these hosts, of which "board" is the guest."""
    def run_with(hosts, *arguments, subcommand=()):
        folder = pathlib.Path(tempfile.mkdtemp(dir=board.folder))
        board.submit(f"{command('cd', folder)}; {GUEST_END}", TIMEOUT)
        shell = command(sys.executable, "-B", SUITE / "tools/remote/relay.py", folder, "%h")
        result = run(*subcommand, "--remote-shell", shell, "--remote", hosts, *arguments)
        (folder / "done").touch()
        board.answer(TIMEOUT)
        return result
    yield run_with
    board.check_log()


@pytest.fixture(scope="module")
def work(board, hits):
    """A command that fires the marker 1,000 times on either machine."""
    subprocess.run(words("aarch64-linux-gnu-gcc", f"--sysroot={SYSROOT}", "-O2", "-g", "-pthread", "-o", board.folder / "hits-aarch64",
                         next(SUITE.glob("targets/*/hits.c"))), check=True)
    (board.folder / "hits-x86_64").symlink_to(hits)
    return command("sh", "-c", f"exec {board.folder}/hits-$(uname -m) 1 1000")


def test_a_function_on_an_arm64_host(reach, board, work):
    script = 'probe process.function("main") { println($argc, " ", user_string($argv[2])) }'
    assert succeeded(reach("board", "-e", script, "-c", command(board.folder / "hits-aarch64", 1, 42))) == "3 42\n"


def test_merging_both_kinds(reach, work):
    assert succeeded(reach("board,here", "--merge", "-e", COUNTS, "-c", work)) == "2000\narm64 499500\nx86_64 499500\n"


def test_end_probes_know_the_hosts_system_calls(reach, tmp_path):
    bundle = succeeded(reach("board", "--merge", "-p4", "-m", tmp_path / "numbers", "-e", NUMBERS)).strip()
    result = reach("board", "--merge", bundle)
    assert (result.returncode, result.stdout) == (0, "56 openat\n") and "compiled afresh" in result.stderr


def test_numbers_of_both_kinds_are_not_mixed(reach):
    result = reach("here,board", "--merge", "-e", NUMBERS)
    assert (result.returncode, result.stdout) == (1, "257 openat\n")
    assert "number system calls differently" in result.stderr and "the totals leave out board" in result.stderr


def test_recording_an_arm64_host(reach, tmp_path):
    work = "bash -c 'ls /proc/sys | cat >/dev/null'"
    result = reach("board", "-e", "syscall.*", "-o", tmp_path / "trace", "-c", work, subcommand=["record"])
    assert result.returncode == 0, result.stderr
    events = read_events(tmp_path / "trace")
    assert [event.fields for event in events if event.name == "syscall_exit_pipe2"] == [{"ret": 0, "fildes_0": 3, "fildes_1": 4}]
    script = 'probe syscall.openat { if (filename_unquoted == "/proc/sys") println($id, " ", flags_str) }'
    assert replay(tmp_path / "trace", script) == "56 O_RDONLY|O_NONBLOCK|O_CLOEXEC|O_DIRECTORY\n"


def test_a_bundle_runs_on_arm64(board, work):
    bundle = output("-a", "arm64", "-p4", "-m", board.folder / "counts", "-e", COUNTS).strip()
    assert succeeded(board.run_bundle(bundle, "-c", work)) == "1000\narm64 499500\n"
    own = output("-p4", "-m", board.folder / "own", "-e", COUNTS).strip()
    assert "the bundle is for x86-64, and this machine is arm64" in board.run_bundle(own, "-c", work).stderr


def test_arm64_reaches_this_machine(hits):
    """QEMU runs only tscript. The shell that it starts is this machine's."""
    arguments = [*EMULATED, "--remote-shell", "env", "--merge", "-e"]
    assert output(*arguments, COUNTS, "-c", command(hits, 1, 1000), program="qemu-aarch64") == "1000\nx86_64 499500\n"
    assert output(*arguments, NUMBERS, program="qemu-aarch64") == "257 openat\n"


def test_arm64_replays_a_trace_from_this_machine():
    script = 'probe syscall.* { printdln(" ", $id, name, argstr) } probe begin { println(_sys_open_flag_str(0200000)) }'
    shown = output(*EMULATED, "--replay", SAMPLE, "-e", script, program="qemu-aarch64")
    assert shown == replay(SAMPLE, script) and "\n1 write 1, " in shown and "O_DIRECTORY" in shown


@pytest.mark.parametrize("machine, compiler", [("arm64", "aarch64-linux-gnu-gcc"), ("x86_64", "gcc")])
def test_every_macro_against_the_machines_headers(machine, compiler):
    """Both builds must agree with the other machine's C library too."""
    table = (BUILD / ("arm64" if machine == "arm64" else ".") / "probes/library_macros.h").read_text()
    described = (ROOT / f"arch/{machine}/description/description.c").read_text().partition("MACROS[]")[2].partition("};")[0]
    names = sorted(set(re.findall(r'\{"(\w+)"', table + described)) - {"O_LARGEFILE"}) + ["SYS_openat", "__NR_clone3"]
    script = "probe begin { " + " ".join(f'println("{name}", @const("{name}"))' for name in names) + " }"
    shown = output("-a", machine, "-p2", "-e", script)
    assert output(*EMULATED, "-a", machine, "-p2", "-e", script, program="qemu-aarch64") == shown
    values = re.findall(r'"(\w+)", (-?\d+)', shown)
    assert len(values) == len(names) > 500
    source = "".join(re.findall(r"#include.*\n", table)) + "#include <sys/syscall.h>\n"
    source += "".join(f'#ifdef {name}\n_Static_assert((long)({name}) == {value}, "{name}");\n#endif\n' for name, value in values)
    output("-D_GNU_SOURCE", "-fsyntax-only", "-xc", "-", program=compiler, input=source)


def package(*arguments, **environment):
    """The Makefile has built both machines' programs before the tests."""
    return make("-o", "native", "-o", "runners", *arguments, **environment).strip()


def machine_of(path):
    return re.search(r"Machine: +(.*)", output("-h", path, program="readelf"))[1]


def test_a_package_for_arm64(tmp_path):
    deb = package("deb", "ARCH=aarch64", f"DEB_FOLDER={tmp_path}", DPKG_DEB_COMPRESSOR_TYPE="none")
    assert deb.endswith("_arm64.deb") and output("-f", deb, "Architecture", program="dpkg-deb") == "arm64\n"
    depends = {part.split()[0] for part in output("-f", deb, "Depends", program="dpkg-deb").split(",")}
    assert depends > {"libc6", "zlib1g", "libbabeltrace2-0"} and any(name.startswith("libdw1") for name in depends)
    output("-x", deb, tmp_path, program="dpkg-deb")
    assert machine_of(tmp_path / "usr/bin/tscript") == "AArch64"
    shown = output("-L", SYSROOT, tmp_path / "usr/bin/tscript", "--remote-shell", "env", "-e", NUMBERS, program="qemu-aarch64")
    assert shown == "257 openat\n"
    assert "libc6 is built from glibc" in (tmp_path / "usr/share/doc/tscript/third-party/SOURCES").read_text()


def test_this_machines_package_has_the_runner_for_arm64(tmp_path):
    output("-x", package("deb", f"DEB_FOLDER={tmp_path}", DPKG_DEB_COMPRESSOR_TYPE="none"), tmp_path, program="dpkg-deb")
    assert (tmp_path / "usr/lib/tscript/runner-arm64").read_bytes() == (BUILD / "arm64/remote/packed/tscript-run").read_bytes()


def test_an_archive_for_arm64(board, work, tmp_path):
    archive = package("dist", "ARCH=arm64", f"DIST_FOLDER={tmp_path}", "DIST_COMPRESSION=1")
    assert archive.endswith("-aarch64.tar.gz")
    output("-xf", archive, "-C", board.folder, program="tar")
    home, = board.folder.glob("tscript-*-aarch64")
    assert {machine_of(path) for path in (home / "lib/tscript").iterdir() if path.name != "runner-x86_64"} == {"AArch64"}
    assert "X86-64" in machine_of(home / "lib/tscript/runner-x86_64")
    assert succeeded(board.shell(command(home / "bin/tscript", "-e", COUNTS, "-c", work))) == "1000\narm64 499500\n"
    trace = leave_to_library(shutil.copytree(SAMPLE, board.folder / "trace"))
    shown = succeeded(board.shell(command("env", "TZ=UTC", home / "bin/tscript", "view", trace)))
    assert shown == output("view", SAMPLE, env={"TZ": "UTC"})
