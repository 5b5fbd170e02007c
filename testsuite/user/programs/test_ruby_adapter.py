"""Rubies that have no markers. The right counts come from a TracePoint, and from a Ruby that has markers."""
import re

import pytest

from adapted import WORK, attach_and_kill, tally, traces_of_tscript
from harness import BUILD, RUBY, SUITE, attached, check_example_output, command, failure, output, run, running, trace
from interpreters import ruby_build
from needs import needs, unmet

CALLS = WORK / "calls.rb"
COUNT_ALL = f"""
    global n[20000]
    probe ruby.method.*, ruby.cmethod.* {{ if (file == "{CALLS}") n[pn(), classname, methodname]++ }}
    probe ruby.raise {{ if (file == "{CALLS}") n[pn(), classname, "-"]++ }}
    probe end {{ foreach ([point, class, method] in n) printdln(" ", n[point, class, method], point, class, method) }}"""
COUNT_POKES = """
    global calls, c_calls
    probe ruby.method.entry { calls += classname == "Widget" && methodname == "poke" }
    probe ruby.cmethod.return { c_calls += classname == "Integer" && methodname == "digits" }
    probe end { printdln(" ", calls, c_calls) }"""
SUPPLIED = {"method.entry", "method.return", "cmethod.entry", "cmethod.return", "raise", "object.create",
            "gc.mark.begin", "gc.mark.end", "gc.sweep.begin", "gc.sweep.end"}


def plain_run(ruby, *arguments):
    return run(*ruby.command[1:], *arguments, program=ruby.command[0])


@pytest.mark.parametrize("runs", [3, pytest.param(200, marks=pytest.mark.soak)])
def test_the_example(ruby, examples, as_user, runs):
    names = set(plain_run(ruby, "-e", "puts ObjectSpace.each_object(Module).filter_map(&:name)").stdout.split())
    for _ in range(runs):
        check_example_output(output("rubystack.tp", "-c", command(*ruby.command, "factorial.rb", 5), cwd=examples, **as_user), names)


def test_counts_and_names_equal_a_tracepoints(ruby):
    expected = tally(plain_run(ruby, "-r", WORK / "tracepoint.rb", CALLS).stderr)
    assert expected["ruby.method.entry Outer::Widget build"] == 420
    assert tally(trace(COUNT_ALL, *ruby.command, CALLS)) == expected


def test_the_programs_own_tracepoint_goes_on(ruby):
    both = run("-e", COUNT_ALL, "-c", command(*ruby.command, "-r", WORK / "tracepoint.rb", CALLS))
    assert tally(both.stdout) == tally(both.stderr) == tally(plain_run(ruby, "-r", WORK / "tracepoint.rb", CALLS).stderr)


def test_every_supplied_marker_gives_what_rubys_own_would(ruby):
    with running(*ruby.command, WORK / "workers.rb") as target:
        listing = output("-L", "ruby.**", "-x", target.pid).splitlines()
    assert {line.split()[0] for line in listing} == {"ruby." + name for name in SUPPLIED}
    script = ""
    for line in listing:
        alias, *variables = [word.split(":")[0] for word in line.split() if not word.startswith("$")]
        script += f'probe {alias} {{ printdln(" ", "{alias}" {"".join(", " + name for name in variables)}) }}\n'
    lines = trace(script, *ruby.command, "--disable-gems", "everything.rb", 1, cwd=SUITE / "targets/programs").splitlines()
    assert {line.split()[0] for line in lines} >= {"ruby." + name for name in SUPPLIED}
    assert not {
        "ruby.method.entry Widget poke everything.rb 6",
        "ruby.method.return Widget poke everything.rb 9",
        "ruby.cmethod.entry String to_sym everything.rb 8",
        "ruby.cmethod.return String to_sym everything.rb 8",
        "ruby.raise ArgumentError everything.rb 6",
        "ruby.object.create Widget everything.rb 12",
    } - set(lines)


def test_objects_are_counted_as_by_rubys_own_marker(ruby):
    script = """global n probe ruby.object.create { if (file == "-e") n[classname, line]++ }
                probe end { foreach ([class, line] in n) if (class =~ "^Made") printdln(" ", n[class, line], class, line) }"""
    program = ["class Made; end; class MadeToo < Array; end", "1000.times { Made.new }", "30.times { MadeToo.new.dup }",
               "7.times { Made.allocate; Class.new(Made) }"]
    arguments = [word for line in program for word in ("-e", line)]
    expected = {"Made 2": 1000, "MadeToo 3": 60, "Made 4": 7}
    assert tally(trace(script, *ruby.command, *arguments)) == tally(trace(script, RUBY, *arguments)) == expected


def test_each_collection_is_marked_and_swept(ruby):
    script = "global n probe ruby.gc.** { n[pn()]++ } probe end { foreach (point in n) printdln(\" \", n[point], point) }"
    program = "before = GC.count; 300_000.times { 'x' * 50 }; GC.start; warn GC.count - before, GC.count; exit!(0)"
    result = run("-e", script, "-c", command(*ruby.command, "--disable-gems", "-e", program))
    counts, (least, most) = tally(result.stdout), map(int, result.stderr.split())
    assert 2 < least <= counts["ruby.gc.mark.begin"] == counts["ruby.gc.mark.end"] <= most
    assert least <= counts["ruby.gc.sweep.begin"] == counts["ruby.gc.sweep.end"]


def test_ractors(ruby):
    if ruby.version < (3, 0):
        unmet("Ractors came with Ruby 3.0")
    program = """Warning[:experimental] = false; class Widget; def poke(number) = number.digits; end
                 ractors = 3.times.map { Ractor.new { 1000.times { Widget.new.poke(_1) } } }
                 ractors.each { _1.respond_to?(:take) ? _1.take : _1.join }; Widget.new.poke(1)"""
    assert trace(COUNT_POKES, *ruby.command, "-e", program) == "3001 3001\n"


def test_attaching_beside_a_ractor_that_keeps_giving_up_its_native_thread(ruby):
    if ruby.version < (3, 0):
        unmet("Ractors came with Ruby 3.0")
    with running(*ruby.command, "-W0", WORK / "workers.rb") as target:
        target.ask("Ractor.new { loop { sleep 0.001 } }.class")
        for _ in range(5):
            with attached(COUNT_POKES, target.pid) as tracer:
                assert target.ask("poke_often") == "done"
            assert (tracer.out, target.ask("poke_often")) == ("1000 1000\n", "done")


@pytest.mark.parametrize("busy", [[], ["busy"]], ids=["idle", "busy"])
def test_attaching_while_the_main_thread_is_blocked(ruby, busy):
    with running(*ruby.command, WORK / "workers.rb", *busy) as target:
        for _ in range(3):
            with attached(COUNT_POKES, target.pid) as tracer:
                assert target.ask("poke_often") == "done"
            assert (tracer.out, tracer.err, target.ask("poke_often")) == ("1000 1000\n", "", "done")
        assert traces_of_tscript(target.pid) == ["/memfd:tscript-adapter-ruby"]


def test_attaching_to_a_thread_that_never_waits(ruby):
    script = 'global n probe ruby.method.entry { if (methodname == "spin" && ++n == 1000) exit() }'
    with running(*ruby.command, WORK / "workers.rb", "busy") as target:
        assert output("-e", script, "-x", target.pid) == ""


COUNT_OWN = "calls = 0; TracePoint.new(:call, :c_call) { calls += 1 if _1.method_id =~ /^(poke|digits)$/ }.enable { poke_often }; calls"


@pytest.mark.parametrize("ending", ["interrupt", "kill", "kill both"])
def test_the_hooks_go_however_the_run_ends(ruby, ending):
    with running(*ruby.command, WORK / "workers.rb") as target:
        def look():
            assert target.ask("poke_often") == "done"
            assert target.ask("TracePoint.stat.values.sum(&:first)") == "1"
        if ending == "interrupt":
            with attached(COUNT_POKES, target.pid):
                look()
        else:
            attach_and_kill(COUNT_POKES, target.pid, look, ending == "kill both")
        assert [target.ask(line) for line in ("poke_often", "TracePoint.stat.values.sum(&:first)", COUNT_OWN)] == ["done", "0", "2000"]
        if ending != "kill both":
            assert traces_of_tscript(target.pid) == ["/memfd:tscript-adapter-ruby"]


def test_a_tracepoint_and_coverage_outlast_a_run(ruby, tmp_path):
    (tmp_path / "covered.rb").write_text("def covered\n  poke_often\nend\n")
    with running(*ruby.command, WORK / "workers.rb") as target:
        target.ask(f"require 'coverage'; Coverage.start; load '{tmp_path}/covered.rb'; $calls = 0; "
                   "TracePoint.trace(:call) { $calls += 1 if _1.method_id == :poke }; 0")
        for _ in range(2):
            with attached(COUNT_POKES, target.pid) as tracer:
                target.ask("covered")
            assert (tracer.out, target.ask("covered")) == ("1000 1000\n", "done")
        assert target.ask(f"[$calls, Coverage.result['{tmp_path}/covered.rb']].inspect") == "[4000, [1, 4, nil]]"


def test_on_the_kernel_runtimes(in_kernel, public_folder):
    program = """class Widget; def poke(number) = number.digits; end; Process.wait(fork { Widget.new.poke(1) })
                 9.times { Widget.new.poke(_1) }"""
    launch = ruby_build("debian-3.3", public_folder).command
    result = in_kernel(COUNT_POKES, "-c", command(*launch, "--disable-gems", "-e", program))
    assert (result.stdout, result.stderr) == ("10 10\n", "")


def test_attaching_on_bpf(ruby, host_bpf):
    with running(*ruby.command, WORK / "workers.rb") as target:
        for runtime in ("bpf", "user", "bpf"):
            with attached(COUNT_POKES, target.pid, arguments=[f"--runtime={runtime}"]) as tracer:
                target.ask("poke_often")
            assert (tracer.out, tracer.err) == ("1000 1000\n", "")


def test_a_bundle_a_recording_and_its_replay(ruby, tmp_path):
    work = command(*ruby.command, "--disable-gems", "-e", "class Widget; def poke(n); n.digits; end; end; 50.times { Widget.new.poke(_1) }")
    output("-p4", "-m", "pokes", "-e", COUNT_POKES, cwd=tmp_path)
    assert output(tmp_path / "pokes.tpb", "-c", work, program=BUILD / "tscript-run") == "50 50\n"
    assert run("record", "-o", tmp_path / "trace", "-e", "ruby.method.entry", "-e", "ruby.cmethod.return", "-c", work).returncode == 0
    assert output("--replay", tmp_path / "trace", "-e", COUNT_POKES) == "50 50\n"


@pytest.mark.parametrize("point", ["cmethod.entry", "object.create"])
def test_stacks_lead_through_the_adapter(ruby, as_user, point):
    script = f'probe ruby.{point} {{ if (classname == "Dir") {{ print_ubacktrace(); exit() }} }}'
    assert re.search(r"\bruby_run_node\b", trace(script, *ruby.command, "--disable-gems", "-e", "Dir.allocate; Dir.pwd", **as_user))


def test_a_marker_that_cannot_be_supplied(ruby):
    assert "--enable-dtrace" in failure("-e", "probe ruby.array.create { }", "-c", command(*ruby.command, "-e", "0"))


@pytest.mark.parametrize("build", ["debian-3.1-yjit", pytest.param("debian-2.7", marks=pytest.mark.other_build)])
def test_a_rubys_own_markers_fire_whatever_its_version_and_jit(build, public_folder):
    launch = ruby_build(build, public_folder).command
    assert trace(COUNT_POKES, *launch, WORK / "workers.rb") == "ready\nunharmed\n200000 200000\n"
    with running(*launch, WORK / "workers.rb") as target:
        for _ in range(2):
            with attached(COUNT_POKES, target.pid) as tracer:
                target.ask("poke_often")
            assert (tracer.out, tracer.err, target.ask("poke_often")) == ("1000 1000\n", "", "done")


def test_yjit_does_not_go_past_a_rubys_own_cmethod_markers(public_folder):
    script = 'global n probe ruby.cmethod.entry { n += methodname == "digits" } probe end { println(n) }'
    launch = [*ruby_build("debian-3.1-yjit", public_folder).command, WORK / "workers.rb"]
    assert trace(script, *launch) == "ready\nunharmed\n200000\n"
    with running(*launch) as target:
        with attached(script, target.pid) as tracer:
            target.ask("poke_often")
        assert tracer.out == "1000\n"


@needs("ruby-markers")
def test_an_adapter_that_has_registered_nothing_is_unmapped():
    with running(RUBY, WORK / "workers.rb") as target:
        with attached("probe ruby.cmethod.entry { }", target.pid):
            target.ask("poke_often")
            assert "/memfd:tscript-adapter-ruby" in traces_of_tscript(target.pid)
        assert traces_of_tscript(target.pid) == []
