"""A return probe fires when its call really ends, with its result and its own @entry."""
import os
import re
import shutil
import subprocess

import pytest

from harness import MACHINE, attached, command, output, run, running, succeeded, trace
from needs import USER_AND_BPF

PYTHON = os.path.realpath("/usr/bin/python3")
# It prints what the program does. %s is the result.
RETURNS = """
    global results, wrong
    probe process("PROGRAM").function("via_*").return {
        results[ppfunc()] <<< %s
        wrong += returnval() != 3 * @entry(long_arg(1)) || @entry(ppfunc()) != ppfunc() || at_tail_call()
    }
    probe end {
        foreach (name+ in results) printdln(" ", name, @count(results[name]), @sum(results[name]))
        if (wrong) println(wrong, " wrong")
    }"""
ALL = ["plain", "unwind", "threads", "coroutines"]
PROTECTION = {"x86_64": "-fcf-protection", "arm64": "-mbranch-protection=standard"}[MACHINE]
TAIL_CALL = {"x86_64": r"jmp +(\*|\w+ <[^+]*>)", "arm64": r"\tbr\t|\tb\t\w+ <[^+]*>"}[MACHINE]
FEWEST_SITES = {"x86_64": 10000, "arm64": 4000}[MACHINE]  # in Python
BUILDS = [("gcc",), ("clang",), ("gcc", "-fno-plt", PROTECTION), ("gcc", "-no-pie", "-fno-PIE")]


def returns(program, result="returnval()"):
    return RETURNS.replace("PROGRAM", str(program)) % result


@pytest.fixture(scope="module")
def tails(build_target):
    return build_target("tails", "-g")


@pytest.mark.parametrize("build", BUILDS, ids=" ".join)
def test_each_kind_of_tail_call(build_target, build):
    program = build_target("tails", "-g", *build[1:], compiler=build[0])
    assert trace(returns(program), program, *ALL) == 2 * output(*ALL, program=program)


def test_the_first_tail_call_is_made_among_threads(tails):
    assert trace(returns(tails), tails, "threads") == 2 * output("threads", program=tails)


def test_each_kind_under_uprobes(host_bpf, tails):
    assert output("--runtime=bpf", "-e", returns(tails), "-c", command(tails, *ALL)) == 2 * output(*ALL, program=tails)


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_coroutines_that_are_alike(build_target, runtime):
    twins = build_target("twins")
    assert output(f"--runtime={runtime}", "-e", returns(twins), "-c", twins) == 2 * output(program=twins)


GREENLETS = """
import greenlet
main = greenlet.getcurrent()
class Pause:
    def __matmul__(self, number):
        return main.switch() or number
lets = [greenlet.greenlet(lambda number: Pause() @ number) for _ in range(200)]
for number, let in enumerate(lets):
    let.switch(number)
print(len({lets[7 * turn % len(lets)].switch() for turn in range(len(lets))}))
"""


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_greenlets(runtime):
    script = """global right probe end { println(right) }
        probe process.function("PyNumber_MatrixMultiply").return { right += returnval() == @entry(pointer_arg(2)) }"""
    assert output(f"--runtime={runtime}", "-e", script, "-c", command(PYTHON, "-c", GREENLETS)) == "200\n200\n"


# No Python frame is below these calls and their arguments are the same, so no register tells them apart. The mask says whose turn it is.
ALIKE_GREENLETS = """
import greenlet, operator, os
class Pause:
    __matmul__ = staticmethod(greenlet.getcurrent().switch)
pause = Pause()
lets = [greenlet.greenlet(operator.matmul) for _ in range(200)]
for number, let in enumerate(lets):
    os.umask(number)
    let.switch(pause, pause)
for turn in range(200):
    os.umask(7 * turn % 200)
    lets[7 * turn % 200].switch()
"""
TURNS = """global turn, right, wrong, outer probe end { printdln(" ", right, wrong, outer) }
    probe process("libc").function("umask") { turn = int_arg(1) }
    probe process.function("PyNumber_MatrixMultiply").return { right += @entry(turn) == turn }
    probe process.function("_PyObject_MakeTpCall").return { wrong += @entry(turn) != turn }
    probe process.function("Py_RunMain").return { outer = @entry(7) }"""


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_greenlets_that_are_alike(runtime):
    assert succeeded(run(f"--runtime={runtime}", "-e", TURNS, "-c", command(PYTHON, "-c", ALIKE_GREENLETS))) == "200 0 7\n"


def test_a_greenlet_that_hides_its_switches_gets_a_warning(tmp_path):
    shutil.copytree(output("-c", "import greenlet; print(*greenlet.__path__, end='')", program=PYTHON), tmp_path / "greenlet")
    library, = tmp_path.glob("greenlet/_greenlet.*.so")
    library.write_bytes(library.read_bytes().replace(b"14ExceptionStatels", b"14SomethingElse_ls"))
    result = run("-e", TURNS, "-c", command(PYTHON, "-c", ALIKE_GREENLETS), env={**os.environ, "PYTHONPATH": str(tmp_path)})
    assert result.stderr.count("this build of greenlet does not show its switches") == 1


def test_the_program_makes_tail_calls(tails):
    code = output("-d", "--no-show-raw-insn", tails, program="objdump")
    with_jumps = [name for name, body in re.findall(r"<(via_\w+)>:\n(.*?)\n\n", code, re.S) if re.search(TAIL_CALL, body)]
    assert len(with_jumps) == 12


def test_a_handler_for_each_function_in_the_kernel(in_kernel, tails):
    expected = output("plain", "unwind", program=tails)
    probed = "".join(re.findall(r"via_(?:direct|probed|exception) .*\n", expected))
    script = returns(tails, "$return").replace("via_*", "via_[dpe][irx]*")
    assert succeeded(in_kernel(script, "-c", command(tails, "plain", "unwind"))) == expected + probed


def test_a_handler_for_each_function_in_the_process(tails):
    assert trace(returns(tails, "$return"), tails, *ALL) == 2 * output(*ALL, program=tails)


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_calls_end_from_the_inside_out_and_probes_keep_their_order(tails, runtime):
    script = """
        probe process.function("via_probed").return, process.function("via_direct").return { if ($number == 1) print(ppfunc(), " ") }
        probe process.function("via_probed").return { if ($number == 1) print("second ", usymname(ustack(0)), " ") }"""
    text = output(f"--runtime={runtime}", "-e", script, "-c", command(tails, "plain"))
    assert re.sub(r"via_\w+ \d+ \d+\n", "", text) == "via_direct via_direct via_probed second via_probed "


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_the_time_of_the_callee_counts(tails, runtime):
    script = """
        probe process.function("slow").return { println(gettimeofday_us() - @entry(gettimeofday_us()) >= 1000 * $milliseconds, $return) }
        probe process.function("paired").return { println($return->whole) }"""
    assert output(f"--runtime={runtime}", "-e", script, "-c", command(tails, "others")) == "10\n10\n10\n15\n"


def test_a_result_can_be_changed(tails):
    script = 'probe process.function("via_chain").return { $return = 1 }'
    assert "via_chain 10 10\n" in output("-g", "-e", script, "-c", command(tails, "plain"))


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_what_cannot_be_followed_is_counted_and_does_not_fire(tails, runtime):
    result = run(f"--runtime={runtime}", "-e", returns(tails), "-c", command(tails, "generated"))
    assert result.stdout == "via_pointer 10 135\n"
    assert "skipped hits: 10 were returns after a tail call that could not be followed" in result.stderr


def test_callees_are_patched_in_a_running_process_and_put_back(tails):
    script = 'global sum probe process.function("via_pointer").return { sum += $return }'
    with running(tails, "serve") as target:
        for _ in range(2):
            with attached(script, target.pid) as tracer:
                total = int(target.ask()) + int(target.ask())
            assert (tracer.out, tracer.err) == (f"sum={total}\n", "")


def test_a_stripped_callee(tails, tmp_path):
    stripped = tmp_path / "tails"
    subprocess.run(["strip", "-w", "-K", "via_*", "-o", stripped, tails], check=True)
    assert trace(returns(stripped), stripped, *ALL) == 2 * output(*ALL, program=stripped)


def test_every_function_of_python():
    """Only the calls that exit() is inside of never return."""
    work = ["-c", "import json, re, zlib; print(json.dumps(sorted(re.findall('[a-z]+', json.__doc__))[::9]), 7 ** 99)"]
    script = f"""global open, calls
        probe process("{PYTHON}").function("*").call {{ open[ppfunc()]++; calls++ }}
        probe process("{PYTHON}").function("*").return {{ open[ppfunc()]-- }}
        probe end {{ foreach (name+ in open) if (open[name]) warn(sprint("open: ", name, " ", open[name]))
                     warn(sprint(calls, " calls")) }}"""
    result = run("-v", "-e", script, "-c", command(PYTHON, *work))
    assert (result.returncode, result.stdout) == (0, output(*work, program=PYTHON)), result.stderr
    armed, sites = map(int, re.search(r"python3\.\d+: (\d+) of (\d+) sites can be armed", result.stderr).groups())
    assert armed == sites > FEWEST_SITES and "get a trap" not in result.stderr and "skipped" not in result.stderr, result.stderr
    assert int(re.search(r"(\d+) calls", result.stderr)[1]) > 100000
    assert re.findall(r"open: (.*)", result.stderr) == ["_start 1"]
