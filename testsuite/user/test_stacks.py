"""Stacks in user space, through code without frame pointers, and the names of their addresses."""
import re

import pytest

from harness import GUEST_MACHINE, MINE, ROOT, SUITE, command, output, run, succeeded, trace
from needs import needs

FOLD = "probe end { foreach (stack+ in n) println(fold_ustack(stack), \" \", n[stack]) }"
BY_STACK = 'global n probe process("%s").function("leaf") { n[ubacktrace()]++ } ' + FOLD
START = r"_start;__libc_start_main;\w+;main;"
SORTING = START + r"sort;qsort_r;([\w.]+;)*compare;leaf"
RESTORER = {"x86_64": "__restore_rt", "arm64": "__kernel_rt_sigreturn"}[GUEST_MACHINE]
NO_TABLES = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
EXPECTED = {"sort": SORTING, "fork": SORTING, "thread": r"(_*clone3?|thread_start);start_thread;in_thread;leaf",
            "signal": START + rf"(\w+;)+{RESTORER};on_signal;leaf", "deep 100": START + "(descend;){101}leaf"}


@pytest.fixture(scope="module")
def stacks(build_target):
    return build_target("stacks", "-g")


@pytest.mark.parametrize("compiler, flags", [("gcc", ["-g"]), ("clang", []), ("gcc", ["-O0", "-no-pie"]),
                                             ("gcc", ["-g", *NO_TABLES]),
                                             pytest.param("gcc", ["-g", *NO_TABLES, "-mbranch-protection=standard"], marks=needs("arm64")),
                                             pytest.param("clang", ["-mbranch-protection=pac-ret+leaf+b-key"], marks=needs("arm64"))])
def test_whole_stacks(build_target, compiler, flags):
    program = build_target("stacks", *flags, compiler=compiler)
    lines = output("-e", BY_STACK % program, "-c", "; ".join(f"{program} {mode}" for mode in EXPECTED)).splitlines()
    check_all_modes(lines)


def check_all_modes(lines):
    for expected in EXPECTED.values():
        assert any(re.fullmatch(expected + r" \d", line) for line in lines), (expected, lines)
    assert sum(int(line.split()[-1]) for line in lines) == len(EXPECTED)


def test_whole_stacks_in_the_kernel(in_kernel, stacks):
    result = in_kernel(BY_STACK % stacks, "-c", "; ".join(f"{stacks} {mode}" for mode in EXPECTED))
    check_all_modes(succeeded(result).splitlines())


def test_a_static_program(build_target):
    program = build_target("stacks", "-static")
    assert re.fullmatch(r"_start;(\w+;)+main;(descend;){3}leaf 1\n", trace(BY_STACK % program, program, "deep", 2))


def test_frames_agree_with_gdb(stacks):
    told = output("-q", "-batch", "-ex", "set backtrace past-main", "-ex", "set debuginfod enabled off",
                  "-ex", "set debug-file-directory /nonexistent", "-ex", "handle SIGUSR1 nostop noprint",
                  "-ex", "break *leaf", "-ex", "run", "-ex", "frame apply all -q print/x (long) $pc & 0xfff",
                  "--args", stacks, "signal", program="gdb")
    ours = trace('probe process.function("leaf") { println(ubacktrace()) }', stacks, "signal")
    assert [hex(int(word, 16) & 0xfff) for word in ours.split()] == re.findall(r"= (0x\w+)", told)


@pytest.mark.parametrize("option, frames", [("-DMAXBACKTRACE=5", 5), ("-DMAXSTRINGLEN=64", 4), ("-DMAXERRORS=0", 127)])
def test_truncation_is_counted(stacks, option, frames):
    result = run(option, "-e", 'probe process.function("leaf") { log(ubacktrace()) }', "-c", command(stacks, "deep", 200))
    assert len(result.stdout.split()) == frames
    assert "1 user stacks were truncated at the limit" in result.stderr


def test_a_deeper_limit(stacks):
    assert output("-DMAXBACKTRACE=300", "-e", BY_STACK % stacks, "-c", command(stacks, "deep", 200)).count("descend") == 201


def test_code_without_rules_is_counted(build_target):
    program = build_target("stacks", *NO_TABLES, "-fomit-frame-pointer")
    result = run("-e", BY_STACK % program, "-c", command(program, "deep", 3))
    assert result.returncode == 0 and "1 user stacks were truncated at a frame that could not be unwound" in result.stderr


def test_programs_at_one_address_keep_their_own_names(build_target):
    programs = [build_target("stacks", "-no-pie", level) for level in ("-O0", "-O2")]
    script = 'global n probe process.mark("leaf") { n[ubacktrace()]++ } ' + FOLD
    lines = output("-e", script, "-c", "; ".join(f"{program} deep 1" for program in programs)).splitlines()
    assert len(lines) == 2 and all(re.fullmatch(START + "descend;descend;leaf 1", line) for line in lines), lines


def test_forms(stacks):
    source = SUITE / "targets/functions/stacks.c"
    line, = [number for number, text in enumerate(source.read_text().splitlines(), 1) if "THE CALL" in text]
    text = trace("""probe process.mark("leaf") {
        call = ustack(1) - 1
        printdln(" ", probefunc(), usymname(uaddr()), usymdata(call), umodname(call), usymname(1))
        printdln(" ", usymfile(call), usymline(call), usymfileline(call))
        print_ubacktrace(); log(sprint_ubacktrace()); print_ubacktrace_brief(); print_ubacktrace_fileline()
        try { umodname(1) } catch (why) { log(why) }
        print_usyms(sprintf("%p", uaddr())); print(sprint_usyms(sprintf("%p", uaddr())))
    }""", stacks, "sort")
    lines = re.sub(r"(?<= )0x\w\w+|(?<=[+/])0x\w+", "N", text).splitlines()
    assert lines[0] == f"leaf leaf compare+N/N [{stacks}] {stacks} 0x1"
    assert lines[1] == f"{source} {line} {source}:{line}"
    for expected in (f" N : compare+N/N [{stacks}]", "compare+N [stacks]", "compare+N", "qsort_r+N [libc.so.6]",
                     f" N : compare+N/N at {source}:{line} [{stacks}]"):
        assert expected in lines
    assert lines[-3:] == ["no program or library has the address 0x1", *[f" N : leaf+N/N [{stacks}]"] * 2]


def test_the_controller_has_no_stack():
    assert output("-e", 'probe begin { print("[", ubacktrace(), "]", uaddr(), usymname(16)); exit() }') == "[]00x10"


def test_samples_and_context_switches(in_kernel, stacks):
    result = in_kernel(f"""
        global n
        probe timer.profile, kernel.trace("sched_switch") {{ {MINE} n[ubacktrace(), pp() == "timer.profile"]++ }}
        probe end {{ foreach (count = [stack, is_sample] in n-) printdln(" ", is_sample, fold_ustack(stack), count) }}""",
                       "-c", command(stacks, "spin"))
    assert re.search(f"^1 {SORTING};spin[ ;]", result.stdout, re.M), result.stdout
    sleeps = re.search(f"^0 {SORTING}" + r";\w*nanosleep;clock_nanosleep(?:;__internal_syscall_cancel)? (\d+)$", result.stdout, re.M)
    assert sleeps and int(sleeps.groups()[-1]) >= 10, result.stdout


def test_samples_of_the_whole_system(guest, stacks):
    """The program starts after tscript, and is no target of it."""
    bundle = guest.compile("bpf", "-g", "-e", f"""
        global n, started
        probe timer.ms(10) {{ if (!started++) system("{stacks} spin &") }}
        probe timer.profile {{ if (execname() == "stacks") n[ubacktrace()]++ }}
        probe kernel.trace("sched_process_exit") {{ if (execname() == "stacks") exit() }} {FOLD}""")
    result = guest.run_bundle(bundle)
    assert re.search(f"^{SORTING};spin[ ;]", result.stdout, re.M), result.stdout + result.stderr


def check_leak(text):
    assert re.fullmatch(r"1000 bytes in 25 blocks from\nmalloc\S* \[libc.so.6\]\nstrdup\S* \[libc.so.6\]\n"
                        r"forget\S* \[leaky\]\nserve\S* \[leaky\]\nmain\S* \[leaky\]\n(.*\n){2}_start.*\n\n"
                        r"300 bytes in 1 blocks from\ncalloc.*\nreserve.*\nmain(.*\n){4}\n", text), text


def test_the_example_finds_a_leak(build_target):
    check_leak(output(ROOT / "examples" / "leaks.tp", "-c", build_target("leaky", "-fno-builtin")))


def test_the_example_finds_it_with_uprobes(host_bpf, build_target):
    check_leak(output("--runtime=bpf", ROOT / "examples" / "leaks.tp", "-c", build_target("leaky", "-fno-builtin")))
