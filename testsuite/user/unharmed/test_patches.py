"""A patch is invisible to the program, and there is one for any site."""
import os
import pathlib
import re
import signal

import pytest
from harness import attached, children, command, controller_of, failure, is_gone, output, run, running, start, wait_until
from machines import by_machine
from needs import needs

LINKINGS = pytest.mark.parametrize("linking", [["-pie", "-fPIE"], ["-no-pie", "-fno-PIE"]], ids=" ".join)
REPORT = 'probe end { foreach (name+ in n) printf("%s %d\\n", name, n[name]) }'


def counting(*patterns, file=None, suffix=""):
    process = f'process("{file}")' if file else "process"
    points = ", ".join(f'{process}.function("{pattern}"){suffix}' for pattern in patterns)
    return f"global n probe {points} {{ n[ppfunc()]++ }} {REPORT}"


def counts(text):
    return {name: int(count) for name, count in (line.rsplit(" ", 1) for line in text.splitlines())}


def traced(tmp_path, script, *target, **options):
    """The counts and tscript's own messages, of a run in which the target prints what it does untraced."""
    result = run("-o", tmp_path / "counts", "-e", script, "-c", command(*target), **options)
    assert (result.returncode, result.stdout) == (0, output(*target[1:], program=target[0], **options)), result.stderr
    return counts((tmp_path / "counts").read_text()), result.stderr


def functions_of(program, prefix):
    return re.findall(rf" [tT] ({prefix}\w*)", output(program, program="nm"))


def code_mappings(pid):
    return [line for line in pathlib.Path(f"/proc/{pid}/maps").read_text().splitlines() if line.split()[1][2] == "x"]


def kill_tscript(process):
    controller = controller_of(process)
    doomed = [*children(controller), controller]
    os.kill(controller, signal.SIGSTOP)
    for pid in doomed:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: all(map(is_gone, doomed)))


# ---- Entries into the middle of a window ----

@needs("x86_64")
@LINKINGS
def test_functions_that_are_entered_past_their_start(build_target, tmp_path, linking):
    program = build_target("side_entries", *linking)
    assert traced(tmp_path, counting("side_*"), program) == (dict.fromkeys(functions_of(program, "side_"), 100), "")


@needs("x86_64")
def test_a_library_that_is_entered_past_a_symbol(build_target, tmp_path):
    library = build_target("side_entries", "-shared", "-fPIC", "-Dmain=run")
    (tmp_path / "main.c").write_text("int run(void); int main(void) { return run(); }")
    output("-o", tmp_path / "main", tmp_path / "main.c", library, program="gcc")
    assert traced(tmp_path, counting("side_*", file=library), tmp_path / "main") == (
        dict.fromkeys(functions_of(library, "side_"), 100), "")


@pytest.fixture(scope="module", params=["exe", pytest.param("pie", marks=pytest.mark.slow)])
def go_program(request, build_go):
    return build_go("busy_runtime", f"-buildmode={request.param}")


@pytest.mark.parametrize("suffix, loads, divisions", [(".call", 400, 200), (".return", 200, None)])
def test_every_function_of_a_go_program(go_program, tmp_path, suffix, loads, divisions):
    hits, messages = traced(tmp_path, counting("*", suffix=suffix), go_program)
    assert [hits.get(f"main.{name}") for name in ("descend", "load", "divide", "spin")] == [20000, loads, divisions, 1]
    assert len(hits) > 300 and "trap" not in messages and "not probed" not in messages


def test_go_preempts_a_loop_that_has_moved(go_program, tmp_path):
    assert traced(tmp_path, counting("main.bareSpin"), go_program, "spin") == ({"main.bareSpin": 1}, "")


# ---- Faults in instructions that have moved ----

@pytest.fixture(scope="module")
def faults(build_target):
    return build_target("moved_faults", "-g", "-fnon-call-exceptions")


@pytest.mark.parametrize("linking", [[], ["-static"]], ids=["dynamic", "static"])
@pytest.mark.parametrize("way, names", [("retry", "first second call"), ("skip", "first second division illegal"),
                                        ("throw", "second division call compiled"), ("jump", "second")])
def test_a_handler_sees_the_programs_own_address(build_target, tmp_path, way, names, linking):
    program = build_target("moved_faults", "-fnon-call-exceptions", *linking)
    assert traced(tmp_path, counting("faulty_*[a-z]"), program, way) == ({f"faulty_{name}": 20 for name in names.split()}, "")


def test_a_stack_that_overflows_in_a_hit(faults, tmp_path):
    hits, messages = traced(tmp_path, counting("faulty_deep"), faults, "overflow")
    assert hits["faulty_deep"] > 10000 and messages == ""


def test_a_core_dump_has_the_programs_own_address(build_target, tmp_path):
    if pathlib.Path("/proc/sys/kernel/core_pattern").read_text().startswith(("|", "/")):
        pytest.skip("this machine keeps core dumps elsewhere")
    program = build_target("moved_faults", "-fnon-call-exceptions", "-static")
    result = run("-e", counting("faulty_second", file=program), "-c", command("sh", "-c", f"ulimit -c unlimited; exec {program} die"),
                 cwd=tmp_path)
    core, = tmp_path.iterdir()
    start_address = int(re.search(r"(\w+) t faulty_second", output(program, program="nm"))[1], 16)
    # The first note is NT_PRSTATUS, whose registers start 112 bytes in.
    contents = core.read_bytes()
    pc_offset = contents.index(b"CORE\0") + 8 + 112 + by_machine(x86_64=16, arm64=32) * 8
    assert (result.stdout, int.from_bytes(contents[pc_offset:pc_offset + 8], "little")) == (
        "faulty_second 1\n", start_address + by_machine(x86_64=1, arm64=4))


def test_a_handler_returns_after_the_run_has_ended(faults):
    with running(faults, "wait") as target:
        untraced = [target.ask(), target.ask()]
        before = code_mappings(target.pid)
        with attached(counting("faulty_second", file=faults), target.pid) as tracer:
            assert [target.ask(), target.ask(), target.ask()] == [*untraced, untraced[0]]
        assert (tracer.out, tracer.err, code_mappings(target.pid)) == ("faulty_second 2\n", "", before)
        assert target.ask() == untraced[1]


def test_a_handler_returns_after_the_supervisor_has_died(faults):
    with running(faults, "wait") as target:
        untraced = [target.ask(), target.ask()]
        with start("-e", f'probe begin {{ log("armed") }} probe process("{faults}").function("faulty_second") {{ log("hit") }}',
                   "-x", target.pid) as tracer:
            assert tracer.stdout.readline() == "armed\n"
            assert (target.ask(), tracer.stdout.readline()) == (untraced[0], "hit\n")
            kill_tscript(tracer)
        assert target.ask() == untraced[1]
        target.ask()
        assert target.ask() == untraced[1]


# ---- Sites with no room ----

@needs("x86_64")
@LINKINGS
@pytest.mark.parametrize("pattern", ["four_*", "three_*", "two_*", "single_*", "odd_*", "t*_*[2468]"])
def test_functions_with_no_room_get_jumps(build_target, tmp_path, pattern, linking):
    program = build_target("tiny_functions", *linking)
    hits, messages = traced(tmp_path, counting(pattern), program, input="\n")
    expected = {name: 10 for name in functions_of(program, "") if pathlib.PurePath(name).match(pattern)}
    assert (hits, messages) == (expected | ({"odd_branch": 20} if pattern == "odd_*" else {}), "")


@needs("x86_64")
@LINKINGS
@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
@pytest.mark.parametrize("gap, data_mib", [(3, 1300), (2, 1300), (1, 1300), (0, 1)])
def test_the_last_function_of_a_file_gets_a_jump(build_target, tmp_path, gap, data_mib, linker, linking):
    """The data, or else the heap, lies where a jump would lead that took the bytes after the function as they are."""
    program = build_target("last_function", f"-DGAP={gap}", f"-DDATA_MIB={data_mib}", f"-fuse-ld={linker}", *linking)
    assert traced(tmp_path, counting("last", file=program), "setarch", "-R", program) == ({"last": 10}, "")


@needs("x86_64")
def test_and_so_does_the_last_of_a_segment(build_target, tmp_path):
    program = build_target("last_function", "-DGAP=7", "-DDATA_MIB=1", "-nostartfiles", "-Wl,-e,main")
    assert traced(tmp_path, counting("last"), program) == ({"last": 10}, "")


@needs("x86_64")
@LINKINGS
@pytest.mark.parametrize("suffix", [".call", ".return"])
def test_a_trap_is_the_last_resort(build_target, tmp_path, suffix, linking):
    program = build_target("tiny_functions", *linking)
    hits, messages = traced(tmp_path, counting("one_*", "two_*", "three_*", "four_*", suffix=suffix), program, input="\n")
    assert hits == dict.fromkeys(functions_of(program, "(?:one|two|three|four)_"), 10)
    assert re.fullmatch(r".*warning: .*no jump fits at \d+ of its sites, so they get a trap.*first is at 0x\w+, for one_\d+\n", messages)


@needs("x86_64")
def test_relays_go_with_the_run(build_target):
    program = build_target("tiny_functions", "-pie", "-fPIE")
    with running(program) as target:
        untraced, before = target.ask(), code_mappings(target.pid)
        with attached(counting("one_*", "three_*", file=program), target.pid) as tracer:
            assert target.ask() == untraced
        assert counts(tracer.out) == dict.fromkeys(functions_of(program, "(?:one|three)_"), 10)
        assert (target.ask(), code_mappings(target.pid)) == (untraced, before)


@needs("x86_64")
def test_relays_need_no_supervisor(build_target):
    program = build_target("tiny_functions", "-pie", "-fPIE")
    with running(program) as target:
        untraced = target.ask()
        script = f"""global n probe begin {{ log("armed") }}
            probe process("{program}").function("three_*") {{ if (++n == 1600) log("all") }}"""
        with start("-e", script, "-x", target.pid) as tracer:
            assert tracer.stdout.readline() == "armed\n"
            assert (target.ask(), tracer.stdout.readline()) == (untraced, "all\n")
            kill_tscript(tracer)
        assert target.ask() == untraced


# ---- What cannot be patched ----

@pytest.mark.parametrize("way, cause", [("shared", "the kernel refuses to write to its code"),
                                        ("unmapped", "part of its code is not mapped"),
                                        ("changed", "its code in memory differs from the file")])
def test_a_refusal_names_its_cause_and_leaves_no_patch(build_target, way, cause):
    program = build_target("awkward_code", "-pie", "-fPIE")
    with running(program, way) as target:
        before = code_mappings(target.pid)
        assert cause in failure("-e", counting("early", "late", file=program), "-x", target.pid)
        assert (target.ask(), code_mappings(target.pid)) == ("intact", before)


@pytest.mark.parametrize("code, cause", by_machine(
    x86_64=[(".byte 6", "no instruction that tscript knows"), ("lretq", "changes the code segment")],
    arm64=[("hint 34; hint 36; ret", "landing pad"), (".inst 0x0420bc20; ret", "must follow one another")]))
def test_a_site_that_cannot_move_is_explained(tmp_path, code, cause):
    (tmp_path / "odd.c").write_text(f'__asm__(".type odd, @function; odd: {code}; .size odd, . - odd"); int main(void) {{ return 0; }}')
    output("-o", tmp_path / "odd", tmp_path / "odd.c", program="gcc")
    assert cause in failure("-e", counting("odd"), "-c", tmp_path / "odd")
