"""Which calls and returns a function probe sees, and that @entry stays with its call."""
import re
import shutil
import subprocess

import pytest

from harness import MINE, SUITE, TSCRIPT, command, failure, output, run, start, succeeded, trace
from needs import USER_AND_BPF, needs, own_namespace

# Each function gives three times its argument.
PAIRS = """
    global calls, returns, wrong
    probe process("PROGRAM").function("NAME").call { calls++ }
    probe process("PROGRAM").function("NAME").return {
        returns++
        wrong += returnval() != 3 * @entry(long_arg(1)) || @entry(sprint(long_arg(1))) != sprint(returnval() / 3)
    }
    probe end { printdln(" ", calls, returns, wrong) }"""
PAIRINGS = [("recurse", "recurse 500", "501 501 0"), ("thrower", "unwind", "30 18 0"), ("jumper", "unwind", "30 15 0"),
            ("yielder", "fibers", "12 10 0"), ("looper", "tails", "5 5 0")]


def pairs(program, name):
    return PAIRS.replace("PROGRAM", str(program)).replace("NAME", name)


@pytest.fixture(scope="module", params=[("gcc", "-O2"), ("clang", "-O2"), ("gcc", "-O0")], ids=" ".join)
def each_build(request, build_target):
    return build_target("calls", "-g", request.param[1], compiler=request.param[0])


@pytest.fixture(scope="module")
def calls(build_target):
    return build_target("calls", "-g", "-O2")


@pytest.fixture(scope="module")
def growth(build_go):
    return build_go("growth")


@pytest.mark.parametrize("name, mode, expected", PAIRINGS + [("recurse", "threads", "80000 80000 0")])
def test_pairing(each_build, name, mode, expected):
    untraced = output(*mode.split(), program=each_build)
    assert trace(pairs(each_build, name), each_build, *mode.split()) == f"{untraced}{expected}\n"


def test_pairing_in_the_kernel(in_kernel, calls):
    modes = ["recurse 500", "unwind", "fibers"]
    script = pairs(calls, "[rtjy][ehui][crme][uopl]*")
    result = in_kernel(script, "-c", "; ".join(f"{calls} {mode}" for mode in modes))
    assert succeeded(result) == "".join(output(*mode.split(), program=calls) for mode in modes) + "573 544 0\n"


@pytest.mark.parametrize("point, value", [
    *(("call", value) for value in ["pp()", "ppfunc()", "probefunc()", "long_arg(1)", "usymname(uaddr())", "usymname(ustack(1))"]),
    *(("return", value) for value in ["ppfunc()", "returnval()"])])
def test_each_reader_of_the_site_works_alone(calls, point, value):
    """A trampoline names its site only for scripts that read it, as pp() does."""
    script = f'probe process("{calls}").function("tail*").{point} {{ println({value}) %s }}'
    alone, with_pp = (run("-w", "-e", script % more, "-c", command(calls, "tails")) for more in ("", '; assert(pp() != "")'))
    assert (alone.returncode, alone.stdout.replace("total 120\n", "")) == (0, with_pp.stdout.replace("total 120\n", ""))
    assert len(set(alone.stdout.split())) > 2


GROWTH = """
    global calls, returns, wrong
    probe process("PROGRAM").function("main.descend") { calls++ }
    probe process("PROGRAM").function("main.descend").return { returns++; wrong += returnval() != 3 * $depth }
    probe end { printdln(" ", calls, returns, wrong) }"""


def test_a_stack_that_moves(growth):
    assert trace(GROWTH.replace("PROGRAM", str(growth)), growth) == "total 11988\n4000 4000 0\n"


def test_a_stack_that_moves_under_uprobes(host_bpf, growth):
    assert output("--runtime=bpf", "-e", GROWTH.replace("PROGRAM", str(growth)), "-c", growth) == "total 11988\n4000 4000 0\n"


def test_calls_that_do_not_fit_are_reported(calls):
    result = run("--memory=1M", "-e", pairs(calls, "recurse"), "-c", command(calls, "recurse", 999))
    started, returned, wrong = map(int, result.stdout.split()[2:])
    assert (started, wrong) == (1000, 0) and returned < 1000
    assert f"skipped hits: {1000 - returned} were returns" in result.stderr


@pytest.mark.parametrize("runtime", ["bpf", "kmod"])
def test_entry_values_of_a_kernel_function_that_recurses(guest, runtime, build_target):
    bundle = guest.compile(runtime, "-e", f"""
        probe kernel.function("ep_loop_check_proc").return {{
            {MINE} printd("", @entry($depth), @entry(pointer_arg(1)) == $ep, returnval() == $return, " ")
            names = @entry(execname()) . " " . ppfunc()
        }}
        global names""")
    assert succeeded(guest.run_bundle(bundle, "-c", build_target("epolls"))) == (
        '011 111 011 211 111 011 names="epolls ep_loop_check_proc"\n')


def test_inlined_copies_and_clones(each_build):
    script = """global n
        probe process.function("inlined").inline, process.function("cloned") { n[ppfunc()] <<< $value }
        probe process.function("inlined").call ? { println("called") }
        probe end { foreach (name+ in n) printdln(" ", name, @count(n[name]), @sum(n[name])) }"""
    assert trace(script, each_build, "copies") == "total 336\ncloned 8 52\ninlined 8 52\n"


def test_clones_by_their_symbols(build_target):
    program = build_target("calls")
    assert re.search(r"cloned\w*\.(isra|constprop)", output(program, program="nm"))
    assert trace('global n probe process.function("cloned") { n++ }', program, "copies").endswith("n=8\n")


def test_names_in_cxx(each_build):
    script = """
        probe process.function("shapes::Box::area") { printdln(" ", ppfunc(), $this->id, $this->width, $height) }
        probe process.function("shapes::Box::area(long, long) const") { println("overload ", $depth) }
        probe process.function("_ZNK6shapes3Box4areaEl").return { println("mangled ", $return) }
        probe process.function("shapes::twice<*>") { printdln(" ", ppfunc(), $value) }
        probe process.function("take") { printdln(" ", ppfunc(), $owner->held, $after, @cast_sizeof("shapes::Box")) }"""
    assert sorted(trace(script, each_build, "names").splitlines()) == [
        "mangled 20", "overload 3", "shapes::Box::area 3 4 2", "shapes::Box::area 3 4 5", "shapes::take 8 9 16",
        "shapes::twice<int> 21", "total 103"]


@pytest.mark.parametrize("point, size", [
    ('process("libc").function("malloc").call', "$bytes"), ('process.function("malloc").call', "ulong_arg(1)"),
    ('process("PROGRAM").library("libc.so*").function("memcpy").call', "ulong_arg(3)"),
    ('process("/lib*/libc.so.*").function("calloc")', "$elem_size"), ('process("PROGRAM*").plt("calloc")', "ulong_arg(2)"),
    ('process.plt("mall*")', "ulong_arg(1)")])
def test_libraries(calls, point, size):
    script = f'global n probe {point.replace("PROGRAM", str(calls))} {{ n += {size} == 12345 }}'
    assert trace(script, calls, "library") == "total 3\nn=3\n"


def test_exported_functions_and_addresses(calls):
    assert output("-l", f'process("{calls}").function("*e").exported').count("recurse@") == 1
    assert "it is not exported" in failure("-p2", "-e", f'probe process("{calls}").function("cloned").exported {{ }}')
    address = re.search(r"0*(\w+) T recurse", output(calls, program="nm"))[1]
    script = f"global n probe process.function(0x{address}), process.statement(0x{address}) {{ n[ppfunc()]++ }}"
    assert trace(script, calls, "recurse", 4).endswith('n["recurse"]=10\n')


def test_an_entry_runs_before_an_exit_on_the_same_instruction(calls, tmp_path):
    script = 'probe process.function("tail").return { print(")") } probe process.function("tail") { print("(") }'
    output("-o", tmp_path / "out", "-e", script, "-c", command(calls, "tails"))
    assert (tmp_path / "out").read_text() == "()" * 5


def test_one_handler_serves_many_sites_and_each_has_its_point(calls):
    script = f'probe process("{calls}").function("*@calls.cc").call {{ if (ppfunc() == "recurse") println(pp()) }}'
    assert output("-p2", "-e", script).count("probe process") == 1
    assert re.search(rf'process\("{calls}"\).function\("recurse@.*calls.cc:\d+"\).call\n', trace(script, calls, "recurse", 0))


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_attaching_during_a_call_in_another_mount_namespace(calls, runtime):
    launch = ["unshare", *own_namespace("mount"), "sh", "-c", f"mount --bind {calls.parent} /mnt && exec /mnt/calls wait"]
    with subprocess.Popen(launch, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as target:
        assert target.stdout.readline() == "waiting\n"
        tracer = start(f"--runtime={runtime}", "-x", target.pid, "-e", """
            probe process.function("await").return { printdln(" ", $number, $return, fold_ustack(ubacktrace())) }
            probe process("/mnt/calls").function("await") { println("called") }
            probe process.function("main").return { println("main ends") }
            global ticks probe timer.ms(10) { if (!ticks++) println("armed") }""")
        assert tracer.stdout.readline() == "armed\n"
        assert target.communicate("abc")[0].endswith("total 9\n")
        text, errors = tracer.communicate()
    stack = "_start;__libc_start_main;__libc_start_call_main;main;await"
    assert (text, errors) == (f"called\n1 3 {stack}\ncalled\n2 6 {stack}\nmain ends\n", "")


def test_a_bundle_refuses_another_build(calls, build_target, tmp_path):
    program = shutil.copy(calls, tmp_path / "program")
    output("-p4", "-m", tmp_path / "old", "-e", f'global n probe process("{program}").function("recurse") {{ n++ }}')
    output("-g", program, program="strip")
    assert output(tmp_path / "old.tpb", "-c", command(program, "recurse", 1)) == "total 3\nn=2\n"
    shutil.copy(build_target("calls", "-g", "-O0"), program)
    result = run(tmp_path / "old.tpb", "-c", command(program, "recurse", 1))
    assert result.returncode == 1 and "compiled for another build of this file" in result.stderr


@needs("x86_64")
def test_a_stored_bundle_runs(tmp_path):
    """It names its program by a path, so that appears in a mount namespace of its own."""
    formats = SUITE / "formats"
    output("-nostdlib", "-static", "-Wl,-z,separate-code,-Ttext=0x401000", "-o", tmp_path / "functions",
           formats / "functions.s", program="gcc")
    bundle = command(TSCRIPT, "-p4", "-m", tmp_path / "functions", formats / "functions.tp")
    steps = f"mount --bind {tmp_path} /mnt && exec {TSCRIPT} $({bundle}) -c /mnt/functions"
    assert output(*own_namespace("mount"), "sh", "-c", steps, program="unshare") == (
        'process("/mnt/functions").function("twice").return 21 42 _start;twice\n')


def test_the_returns_of_the_c_librarys_copies(hits):
    """On arm64, one variant of each returns straight after three instructions that cannot be parted."""
    script = "".join(f'probe process("libc").function("{name}").return {{ }} ' for name in ("memcpy", "memset"))
    assert trace(script, hits, 1, 1) == ""
