"""Pythons that lack some or all of their markers. The right counts come from Python's own hooks."""
import pytest

from adapted import WORK, attach_and_kill, tally, traces_of_tscript
from harness import attached, command, output, run, running, trace
from interpreters import python_build
from needs import unmet

CALLS = WORK / "calls.py"
COUNT_POKES = """
    global calls, returns
    probe python.function.entry { calls += funcname == "poke" }
    probe python.function.return { returns += funcname == "poke" }
    probe end { printdln(" ", calls, returns) }"""
POINTS = {"setprofile": "python.function.*", "settrace": "python.line"}


def plain_run(python, *arguments):
    return run(*python.command[1:], *arguments, program=python.command[0])


def counting(points):
    return f"""global n probe {points} {{ if (filename == "{CALLS}") n[pn(), funcname, lineno]++ }}
               probe end {{ foreach ([point, name, line] in n) printdln(" ", n[point, name, line], point, name, line) }}"""


@pytest.mark.parametrize("hook", POINTS)
def test_counts_names_and_lines_equal_pythons_own(python, hook):
    expected = tally(plain_run(python, WORK / "setprofile.py", hook, CALLS).stderr)
    assert sum(count for event, count in expected.items() if " größe " in event) in (420, 840)
    assert tally(trace(counting(POINTS[hook]), *python.command, CALLS)) == expected


@pytest.mark.parametrize("hook", POINTS)
def test_the_programs_own_hook_goes_on(python, hook):
    own = [WORK / "setprofile.py", hook, CALLS]
    both = run("-e", counting(POINTS[hook]), "-c", command(*python.command, *own))
    assert tally(both.stdout) == tally(both.stderr) == tally(plain_run(python, *own).stderr)


def test_cprofile_and_the_debugger_go_on(python, tmp_path):
    (tmp_path / "app.py").write_text("def poke():\n    return 1\nfor _ in range(77):\n    poke()\n")
    profiled = trace(COUNT_POKES, *python.command, "-m", "cProfile", tmp_path / "app.py")
    assert [line.split()[0] for line in profiled.splitlines() if line.endswith("(poke)")] == ["77"]
    debugged = trace(COUNT_POKES, *python.command, "-m", "pdb", tmp_path / "app.py", input="tbreak poke\ncontinue\nwhere\ncontinue\nquit\n")
    assert "app.py(2)poke()" in debugged
    assert profiled.endswith("\n77 77\n") and debugged.endswith("77 77\n")


def test_a_new_profiler_hears_what_it_would_untraced(python, tmp_path):
    (tmp_path / "app.py").write_text("""if True:
        import sys
        def poke(): len("")
        seen = []
        for _ in range(2):
            sys.setprofile(lambda frame, event, what: seen.append((event, frame.f_code.co_name, getattr(what, "__qualname__", None))))
            poke()
            sys.setprofile(None)
        print(seen)""")
    assert trace(COUNT_POKES, *python.command, tmp_path / "app.py") == plain_run(python, tmp_path / "app.py").stdout + "2 2\n"
    (tmp_path / "app.py").write_text("def poke():\n    return 1\npoke()\n")
    assert trace(COUNT_POKES, *python.command, "-W", "ignore", "-m", "profile", tmp_path / "app.py").endswith("\n1 1\n")


def test_a_program_that_empties_the_collectors_callbacks(python):
    has_own = "gc__start" in output("-n", python.program, program="readelf")
    program = "import gc\nwhile gc.callbacks: gc.callbacks.pop()\nprint('ran')"
    result = run("-e", "probe python.gc.start, python.line { }", "-c", command(*python.command, "-c", program))
    assert (result.returncode, result.stdout, result.stderr.count("out of gc.callbacks")) == (0, "ran\n", 0 if has_own else 1)


def test_the_program_gets_whichever_monitoring_tool_it_asks_for(python):
    if python.version < (3, 12):
        unmet("sys.monitoring came with Python 3.12")
    program = "import sys\ndef poke(): pass\nfor tool in (4, 3, 5, 1, 2): sys.monitoring.use_tool_id(tool, 'mine'); poke()\n"
    assert trace(COUNT_POKES, *python.command, "-c", program) == "5 5\n"
    result = run("-e", COUNT_POKES, "-c", command(*python.command, "-c", program + "sys.monitoring.use_tool_id(0, 'last'); print('ran')"))
    assert (result.returncode, "ran\n" in result.stdout, "all six tools" in result.stderr) == (1, True, True)


def test_collections_imports_and_audits(python):
    script = """global on
        probe python.audit { if (event =~ "^test") { on = !on; log(event) } }
        probe python.gc.start { if (on) printdln(" ", "start", generation) }
        probe python.gc.done { if (on) printdln(" ", "done", collected) }
        probe python.import.find.load.start { if (on) log("import " . modulename) }
        probe python.import.find.load.done { if (on) printdln(" ", "imported", modulename, found) }"""
    program = """if True:
        import gc, sys, threading
        def work():
            gc.collect()
            sys.audit("test.on")
            for _ in range(5): ring = []; ring.append(ring)
            assert gc.collect() == 4
            import colorsys
            try: import absent
            except ImportError: sys.audit("test.off")
        gc.disable()
        threading.Thread(target=work).start()"""
    assert trace(script, *python.command, "-c", program).splitlines() == [
        "test.on", "start 2", "done 4", "import colorsys", "imported colorsys 1", "import absent", "imported absent 0", "test.off"]


def test_a_listing_has_every_marker(python):
    assert output("-l", "python.**", "-c", command(python.program)) == output("-l", "python.**")


@pytest.mark.parametrize("busy", [[], ["busy"]], ids=["idle", "busy"])
def test_attaching_while_the_main_thread_is_blocked(python, busy):
    with running(*python.command, WORK / "workers.py", *busy) as target:
        for _ in range(3):
            with attached(COUNT_POKES, target.pid) as tracer:
                assert target.ask("poke_often()") == "done"
            assert (tracer.out, tracer.err, target.ask("poke_often()")) == ("1000 1000\n", "", "done")
        assert traces_of_tscript(target.pid) == ["/memfd:tscript-adapter-python"]


def test_attaching_to_a_thread_that_never_waits(python):
    script = 'global n probe python.function.entry { if (funcname == "spin" && ++n == 1000) exit() }'
    with running(*python.command, WORK / "workers.py", "busy") as target:
        assert output("-e", script, "-x", target.pid) == ""


HOOKS = """(sys.getprofile(), sys.gettrace(), __import__("gc").callbacks, type(sys.modules["_frozen_importlib"]._find_and_load).__name__,
            hasattr(sys, "monitoring") and [sys.monitoring.get_tool(tool) for tool in range(6)])""".replace("\n", "")


@pytest.mark.parametrize("ending", ["interrupt", "kill", "kill both"])
def test_the_hooks_go_however_the_run_ends(python, ending):
    script = "probe python.** { }"
    with running(*python.command, WORK / "workers.py") as target:
        before = target.ask(HOOKS)
        if ending == "interrupt":
            with attached(script, target.pid):
                target.ask("poke_often()")
        else:
            attach_and_kill(script, target.pid, lambda: target.ask("poke_often()"), ending == "kill both")
        assert (target.ask("poke_often()"), target.ask(HOOKS)) == ("done", before)


def test_a_profiler_outlasts_a_run(python):
    with running(*python.command, WORK / "workers.py") as target:
        target.ask("globals().update(seen=[]), sys.setprofile(lambda frame, event, _: seen.append((event, frame.f_code.co_name)))")
        for _ in range(2):
            with attached(COUNT_POKES, target.pid) as tracer:
                target.ask("poke_often()")
            assert (tracer.out, target.ask("poke_often()")) == ("1000 1000\n", "done")
        assert target.ask("seen.count(('call', 'poke'))") == "4000"


def test_on_the_kernel_runtimes(in_kernel, public_folder):
    program = "import os\ndef poke(): pass\nif os.fork(): os.wait()\nfor _ in range(5): poke()"
    result = in_kernel(COUNT_POKES, "-c", command(*python_build("debian-3.13", public_folder).command, "-S", "-c", program))
    assert (result.stdout, result.stderr) == ("10 10\n", "")
