"""Finding markers, reading their operands, and patching the code around them."""
import os
import re

import pytest

from harness import BUILDS, RUBY, command, failure, output, run, trace
from needs import USER_AND_BPF, needs

COUNT_BY_NAME = """
    global n
    probe process.mark("*") { n[$$name] <<< gettimeofday_ns() }
    probe end { foreach (name+ in n) println(name, " ", @count(n[name])) }"""


@pytest.mark.parametrize("compiler, flags", BUILDS)
def test_operands(build_target, tmp_path, compiler, flags):
    target = build_target("operands", *flags, compiler=compiler)
    expected = output("-o", tmp_path / "seen", "-e", 'probe process.mark("value") { println($arg1) }', "-c", target)
    assert len(expected.split()) == 67
    assert (tmp_path / "seen").read_text() == expected


@pytest.mark.parametrize("runtime", USER_AND_BPF)
@pytest.mark.parametrize("names_file", [True, False])
def test_floats_are_read_as_floats(build_target, tmp_path, runtime, names_file):
    program = build_target("fractions")
    start = f'process("{program}")' if names_file else "process"
    script = f"""probe {start}.mark("share") {{ printf("%d %g %g\\n", $arg1, $arg2, $arg3); if ($arg2 > 2) log(fp_to_string($arg2, 1)) }}
        probe {start}.mark("mixed") {{ if ($arg1 == 2) println($arg2) }}"""
    printed = output(f"--runtime={runtime}", "-o", tmp_path / "seen", "-e", script, "-c", program)
    assert (tmp_path / "seen").read_text() == printed + "2.5\n2.5\n"


def test_the_types_and_the_description_of_arguments(build_target):
    program = build_target("fractions")
    assert output("-L", f'process("{program}").mark("share")').endswith(" $arg1:long $arg2:float $arg3:float\n")
    assert re.findall(r"\$.*", trace('probe process.mark("*") { log($$parms) }', program))[:3] == [
        "$arg1=0x1 $arg2=1.25 $arg3=-0.125", "$arg1=1.25 $arg2=-0.125", "$arg1=0x1 $arg2=1.25"]


def test_twelve_operands_and_the_names(build_target):
    values = ", ".join(f"$arg{number}" for number in range(1, 13))
    script = f'probe process.provider("te*").mark("tw?lve") {{ printdln(" ", $$provider, $$name, {values}) }}'
    assert "test twelve 1 2 3 4 5 6 7 8 9 10 11 12" in trace(script, build_target("operands")).splitlines()


@pytest.mark.parametrize("compiler, flags", BUILDS + [pytest.param("gcc", ["-Os"], id="gcc -Os"),
                                                      pytest.param("clang", ["-Os"], id="clang -Os"),
                                                      pytest.param("gcc", ["-static"], id="static"),
                                                      pytest.param("gcc", ["-s"], id="stripped")])
def test_awkward_places(build_target, compiler, flags):
    target = build_target("flow", *flags, compiler=compiler)
    untraced = output(program=target)
    assert trace(COUNT_BY_NAME, target) == untraced + untraced.split("\n", 1)[1]


@needs("x86_64")
@pytest.mark.parametrize("flags", [["-pie", "-fPIE"], ["-no-pie", "-fno-PIE"], ["-s"]], ids=" ".join)
def test_places_with_no_free_window(build_target, flags):
    target = build_target("cramped", *flags)
    untraced = output(program=target)
    assert trace(COUNT_BY_NAME, target) == untraced + untraced.split("\n", 1)[1]


@needs("x86_64")
def test_the_analysis_is_cached_and_survives_damage(build_target, tmp_path):
    target, environment = build_target("cramped", "-pie", "-fPIE"), os.environ | {"TSCRIPT_CACHE": str(tmp_path)}
    expected = trace(COUNT_BY_NAME, target, env=environment)
    build_id = re.search(r"Build ID: (\w+)", output("-n", target, program="readelf"))[1]
    entry, = [path for path in tmp_path.iterdir() if build_id.encode() in path.read_bytes()]
    stored, inode = entry.read_bytes(), entry.stat().st_ino
    assert (trace(COUNT_BY_NAME, target, env=environment), entry.stat().st_ino) == (expected, inode)
    for damaged in (stored[:-24], stored[:-24] + bytes(24), b""):
        entry.write_bytes(damaged)
        assert (trace(COUNT_BY_NAME, target, env=environment), entry.read_bytes()) == (expected, stored)


@pytest.mark.parametrize("compiler, flags", BUILDS)
def test_semaphores_and_operands_belong_to_the_site(build_target, compiler, flags):
    script = 'probe process.mark("twice") { printdln(" ", $arg1, $arg3) }'
    assert trace(script, build_target("two_semaphores", *flags, compiler=compiler)) == "1 3\n-4 9\n"


@pytest.mark.parametrize("glob, count", [("plugin", 3), ("plug*", 3), ("/*/plugin", 3), ("libc", 0)])
def test_a_library_by_its_name(build_target, glob, count):
    program, plugin = build_target("processes"), build_target("plugin", "-shared", "-fPIC")
    script = f'global n probe process("{program}").library("{glob}").mark("*") ? {{ n++ }} probe end {{ println(n) }}'
    assert trace(script, program, "libraries", plugin) == f"{count}\n"


def test_listing_a_library():
    for glob in ("libruby*", "libruby", "ruby"):
        assert output("-l", f'process("{RUBY}").library("{glob}").mark("gc__mark__b*")').endswith('.mark("gc__mark__begin")\n')
    assert 'no library "absent"' in failure("-e", 'probe process.library("absent").mark("*") { }', "-c", "true")


@pytest.mark.parametrize("compiler, flags", BUILDS)
def test_exceptions(build_target, compiler, flags):
    script = 'global n probe process.provider("test").mark("hit") { n++ }'
    assert trace(script, build_target("exceptions", *flags, compiler=compiler)) == "caught 50\nn=250\n"


@pytest.mark.parametrize("point", ['process("{}").mark("hit")', 'process("{}").provider("test").mark("h*")',
                                   'process.mark("hit")', 'process.provider("test").mark("*")'])
def test_ways_to_name_a_marker(hits, point):
    assert trace(f"global n probe {point.format(hits)} {{ n++ }}", hits, 1, 7) == "n=7\n"


def test_a_path_selects_one_file(hits, build_target):
    other = build_target("processes")
    script = f'global n probe process("{hits}").mark("hit") {{ n++ }}'
    assert output("-e", script, "-c", f"{other} plain; {hits} 1 7") == "n=7\n"


def test_handlers_on_one_site_run_in_script_order(hits):
    script = "".join(f'probe process.mark("{name}") {{ print({n}) }}' for n, name in enumerate(["hit", "h*", "*t"]))
    assert trace(script, hits, 1, 2) == "012012"


def test_listing(build_target):
    flow, operands = build_target("flow"), build_target("operands")
    assert output("-l", f'process("{flow}").mark("la*")') == "".join(
        f'process("{flow}").mark("{name}")\n' for name in ("label", "last"))
    assert output("-L", 'process.provider("*").mark("v*")', "-c", operands) == (
        f'process("{operands}").provider("test").mark("value") $arg1:long\n')
    assert "add -c COMMAND" in failure("-l", 'process.mark("*")')
    assert output("-L", "ruby.cmethod.entry") == (
        "ruby.cmethod.entry classname:string methodname:string file:string line:long\n")


def test_a_program_without_the_marker():
    message = failure("-e", "probe ruby.cmethod.entry { }", "-c", "true")
    assert "<input>:1:7: error: probe ruby.cmethod.entry matched nothing" in message
    assert "/bin/true" in message and "libc.so.6" not in message


def test_a_file_that_the_command_never_loads(hits):
    assert f"never loaded {hits}" in failure("-e", f'probe process("{hits}").mark("hit") {{ }}', "-c", "true")


def test_an_optional_marker_may_be_absent():
    assert trace('probe process.mark("absent") ? { } probe end { log("fine") }', "true") == "fine\n"


def test_a_misspelt_marker(hits):
    assert "did you mean 'hit'?" in failure("-e", f'probe process("{hits}").mark("hti") {{ }}', "-c", "true")


def test_an_operand_that_the_marker_lacks(hits):
    assert "which has $arg1:long $arg2:long $arg3:long" in failure(
        "-e", f'probe process("{hits}").mark("hit") {{ println($arg4) }}', "-c", command(hits, 1, 1))
    result = run("-e", 'probe process.mark("hit") { println($arg4) }', "-c", command(hits, 1, 1))
    assert (result.returncode, "no readable $arg4" in result.stderr) == (1, True)
