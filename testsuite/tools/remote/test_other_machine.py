"""Compiling for the other kind of machine, and reading its traces. Nothing here runs its code: test_cross_build.py does."""
import re
import shutil

import pytest

from harness import MACHINE, SUITE, TRIPLES, TSCRIPT, failure, output, run
from hosts import faulty
from traces import SAMPLE, babeltrace, read_events, replay

OTHER, = set(TRIPLES) - {MACHINE}
TITLES = {"x86_64": "x86-64", "arm64": "arm64"}
ARM64_SAMPLE = SUITE / "formats/v1-arm64-trace"
# From each machine's asm/fcntl.h and asm/unistd.h
MACROS = {"x86_64": {"O_DIRECT": 0o40000, "O_DIRECTORY": 0o200000, "O_NOFOLLOW": 0o400000, "O_LARGEFILE": 0o100000, "__NR_openat": 257},
          "arm64": {"O_DIRECT": 0o200000, "O_DIRECTORY": 0o40000, "O_NOFOLLOW": 0o100000, "O_LARGEFILE": 0o400000, "__NR_openat": 56}}


def build(path, text, *options, target=TRIPLES[OTHER]):
    path.parent.mkdir(parents=True, exist_ok=True)
    output(f"--target={target}", "-fuse-ld=lld", "-nostdlib", "-g", "-Wl,--build-id", "-o", path, *options, "-xc", "-",
           program="clang-19", input=text)
    return path


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A program and its library. The links lead nowhere on this machine, and the library's debuginfo is a file of its own."""
    folder = tmp_path_factory.mktemp("root[1]")
    library = build(folder / "opt/real/libsum.so.1.0", "int add(int first, long second) { return first + second; }", "-shared", "-fPIC",
                    "-Wl,-soname,libsum.so.1")
    build(folder / "usr/bin/adder-2", "int add(int, long); int _start(int turn) { return add(turn, 2); }", library)
    (folder / "usr/bin/adder").symlink_to("/usr/bin/../../../bin/adder-2")
    (folder / "bin").symlink_to("usr/bin")
    (folder / "usr/bin/loop").symlink_to("/bin/loop")
    (folder / "usr/lib" / TRIPLES[OTHER]).mkdir(parents=True)
    (folder / "usr/lib" / TRIPLES[OTHER] / "libsum.so.1").symlink_to("/opt/real/libsum.so.1.0")
    identity = re.search(r"Build ID: (\w+)", output("-n", library, program="readelf"))[1]
    debug = folder / f"usr/lib/debug/.build-id/{identity[:2]}/{identity[2:]}.debug"
    debug.parent.mkdir(parents=True)
    output("--only-keep-debug", library, debug, program="llvm-objcopy-19")
    output("--strip-debug", library, program="llvm-objcopy-19")
    return folder


def test_a_bundle_is_for_one_machine(tmp_path):
    script = 'probe oneshot { println(%( arch == "arm64" %? "arm64" %: "x86_64" %)) }'
    assert output("-e", script) == f"{MACHINE}\n", "the cache has it from now on"
    bundle = output("-a", TRIPLES[OTHER].split("-")[0], "-p4", "-m", tmp_path / "other", "-e", script).strip()
    complaint = f"is for {TITLES[OTHER]}, and this machine is {TITLES[MACHINE]}; 'tscript -a {MACHINE} -p4"
    for program in (TSCRIPT, TSCRIPT.with_name("tscript-run")):
        assert complaint in failure(bundle, program=program)
    assert run("-a", MACHINE, "-p4", "-m", tmp_path / "own", bundle).returncode == 0
    assert output(tmp_path / "own.tpb") == f"{MACHINE}\n"


def test_the_cache_keeps_machines_apart(tmp_path):
    for machine in (MACHINE, OTHER, MACHINE):
        bundle = output("-a", machine, "-p4", "-m", tmp_path / "same", "-e", "probe oneshot { println(7) }").strip()
        assert run(bundle).stdout == ("7\n" if machine == MACHINE else "")


@pytest.mark.parametrize("machine", TRIPLES)
def test_macros_are_those_of_the_machine(machine):
    script = "probe begin { " + " ".join(f'println("{name}", @const("{name}"))' for name in MACROS[machine]) + " }"
    shown = re.findall(r'"(\w+)", (\d+)', output("-a", machine, "-p2", "-e", script))
    assert {name: int(value) for name, value in shown} == MACROS[machine]


@pytest.mark.parametrize("machine, name", [("arm64", "MAP_32BIT"), ("arm64", "SYS_fork"), ("x86_64", "PROT_BTI")])
def test_a_macro_that_a_machine_lacks(machine, name):
    assert f"a constant '{name}'" in failure("-a", machine, "-p2", "-e", f'probe begin {{ print(@const("{name}")) }}')


@pytest.mark.parametrize("arguments", [
    ['process("libsum").function("add")'], ['process("adder").library("libsum").function("add")'],
    ['process("/opt/*/lib*").function("add")'], ['process.library("libsum").function("add")', "-c", "adder 1"]])
def test_programs_in_a_sysroot(root, arguments):
    listed = output("-a", OTHER, "--sysroot", root, "-L", *arguments)
    assert re.fullmatch(r'\S*"/opt/real/libsum.so.1.0"\)\.function\("add@\S+"\) \$first:int \$second:long\n', listed), listed


def test_a_bundle_has_the_paths_of_its_machine(root, tmp_path):
    script = 'probe process.function("_start") { println($turn) }'
    output("-a", OTHER, "--sysroot", root, "-p4", "-m", tmp_path / "first", "-e", script, "-c", "adder")
    assert run("-a", OTHER, "--sysroot", root, "-DMAXACTION=9", "-p4", "-m", tmp_path / "again", tmp_path / "first.tpb").returncode == 0
    for name in ("first.tpb", "again.tpb"):
        content = (tmp_path / name).read_bytes()
        assert b"/usr/bin/adder-2" in content and bytes(root / "usr") not in content


def test_a_program_that_was_compiled_here_uses_the_sysroots_libraries(root, tmp_path):
    program = shutil.copy(root / "usr/bin/adder-2", tmp_path)
    point = f'process("{program}").library("libsum").function("add")'
    assert "/opt/real/libsum.so.1.0" in output("-a", OTHER, "--sysroot", root, "-l", point)


def test_what_a_sysroot_lacks(root):
    def refusal(point, *more):
        return failure("-a", OTHER, "--sysroot", root, "-p4", "-e", f'probe {point}.function("*") {{}}', *more)

    for name in ("/bin/true", "true", "loop"):
        assert f'"{name}" in the folder of --sysroot' in refusal(f'process("{name}")')
    assert "there is no program 'true' in" in refusal("process", "-c", "true")
    assert "not with -x" in refusal("process", "-x", 1)


def test_a_program_of_the_wrong_machine(root):
    program = root / "usr/bin/adder-2"
    complaint = f"is for {TITLES[OTHER]}, and the script is being compiled for {TITLES[MACHINE]}"
    for point in (f'process("{program}").function("*")', f'process("{program}").mark("*")'):
        assert complaint in failure("-p4", "-e", f"probe {point} {{}}")
    assert "give --sysroot" in failure("-a", OTHER, "-p4", "-e", 'probe process("libc").function("malloc") {}')


@pytest.mark.parametrize("target", ["arm-linux-gnueabihf", "i686-linux-gnu"])
@pytest.mark.parametrize("machine", TRIPLES)
def test_a_32_bit_program(tmp_path, machine, target):
    program = build(tmp_path / "small", "void _start(void) {}", "-static", target=target)
    assert "is a 32-bit program" in failure("-a", machine, "-p4", "-e", f'probe process("{program}").function("*") {{}}')


@pytest.mark.parametrize("arguments, complaint", [
    (["-a", "mips", "-e", "probe begin {}"], "-a takes x86_64 or arm64, not 'mips'"),
    (["-a", OTHER, "-e", "probe begin {}"], "make a bundle with -p4, or use --remote"),
    (["-a", OTHER, "-p4", "-e", 'probe kernel.trace("sched_switch") {}'], "name the other machine's kernel with -r"),
    (["-a", OTHER, "-p4", "--runtime=kmod", "-e", "probe begin {}"], "name the other machine's kernel with -r"),
    (["-a", OTHER, "-p1", "-e", 'probe begin { %( kernel_v > "5" %? next %) }'], "kernel is unknown; name it with -r"),
    (["-a", OTHER, "--remote-shell", "env", "-e", "probe begin {}"], f"-a names {OTHER}, but env is"),
    (["--remote-shell", faulty("armv7l"), "-e", "probe begin {}"], "'Linux armv7l', and live probing needs Linux on x86-64 or arm64"),
    (["-a", "arm64", "--replay", SAMPLE, "-e", "probe begin {}"], "the trace was recorded on x86-64")])
def test_refusals(arguments, complaint):
    assert complaint in failure(*arguments)


def test_the_kernel_of_a_sysroot(tmp_path):
    (tmp_path / "lib/modules/5.99.1-board").mkdir(parents=True)
    (tmp_path / "boot").mkdir()
    (tmp_path / "boot/config-5.99.1-board").write_text(f"#\nCONFIG_{OTHER.upper()}=y\nCONFIG_HZ=123\n")
    script = 'probe begin { %( kernel_v == "5.99.1" && CONFIG_HZ == 123 %? found = 1 %) }'
    assert "found" in output("-a", OTHER, "--sysroot", tmp_path, "-p1", "-e", script)
    assert f"compile for it with -a {OTHER}" in failure("-r", "5.99.1-board", "--sysroot", tmp_path, "-p1", "-e", script)


def test_a_runner_that_is_missing_or_wrong(tmp_path):
    alone = shutil.copy(TSCRIPT, tmp_path)
    arguments = ["--remote-shell", faulty(OTHER), "-e", "probe begin {}"]
    assert f"has no runner for that; run 'make runner ARCH={OTHER}'" in failure(*arguments, program=alone)
    build(tmp_path / f"runner-{OTHER}", "void _start(void) {}", "-static")
    assert f"{tmp_path}/runner-{OTHER} is from another build" in failure(*arguments, program=alone)


# The arm64 sample is of `dd if=/dev/vda of=/dev/null iflag=direct,nofollow count=1`. This is what strace shows there.
OPENING = 'openat(AT_FDCWD, "/dev/vda", O_RDONLY|O_DIRECT|O_NOFOLLOW) = 3'
OPENS = """probe syscall.openat.return {
    if (flags & @const("O_DIRECT")) printf("%s(%s) = %d %d %s\\n", syscall_name($id), argstr, retval, $id, flags_str) }"""
SHOWN = f"{OPENING} 56 O_RDONLY|O_DIRECT|O_NOFOLLOW\n"


def test_a_trace_from_arm64(tmp_path):
    assert output("view", ARM64_SAMPLE) == babeltrace(ARM64_SAMPLE).stdout
    assert replay(ARM64_SAMPLE, OPENS) == SHOWN
    calls = [event.name.removeprefix("syscall_entry_") for event in read_events(ARM64_SAMPLE) if "_entry_" in event.name]
    assert replay(ARM64_SAMPLE, "probe syscall_any { println(syscall_name(syscall_nr)) }").split() == calls
    assert replay(ARM64_SAMPLE, 'probe oneshot { print(%( arch == "arm64" %? syscall_num("write") %)) }') == "64"


def test_a_trace_of_version_1_without_a_machine_is_from_x86_64():
    assert replay(SAMPLE, 'probe syscall.write { printdln(" ", $id, syscall_name($id)); exit() }') == "1 write\n"


def test_another_tracers_trace_is_given_its_machine(tmp_path):
    shutil.copytree(ARM64_SAMPLE, tmp_path, dirs_exist_ok=True)
    metadata = tmp_path / "kernel/metadata"
    metadata.write_text(re.sub(r"\ttscript_.*\n", "", metadata.read_text()))
    assert replay(tmp_path, OPENS, "-a", "arm64") == SHOWN
    metadata.write_text(metadata.read_text().replace("_close", "_arch_prctl"))
    assert replay(tmp_path, 'probe oneshot { print(syscall_num("arch_prctl")) }') == "158"
