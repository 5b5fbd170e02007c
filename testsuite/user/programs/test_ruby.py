"""Debian's own Ruby."""
import re
import shutil

import pytest

from harness import LIBRUBY, RUBY, SUITE, check_example_output, command, output, run, trace
from needs import is_met, needs

TO_S = SUITE / "targets/programs/to_s.rb"
COUNT_TO_S = """
    global calls
    probe ruby.cmethod.entry { calls[classname, methodname] <<< 1 }
    probe end { println(@count(calls["Integer", "to_s"])) }"""


def check_every_class_name(examples, class_names, options):
    """The top 30 do not include the methods whose class name the garbage collector used to free."""
    script = "global seen probe ruby.cmethod.entry { seen[classname] <<< 1 } probe end { foreach (c in seen) log(c) }"
    names = set(trace(script, RUBY, "factorial.rb", 5, cwd=examples, **options).splitlines()[1:])
    assert "RubyVM::FrozenCore" in names or not is_met("ruby-markers")
    assert {name for name in names if not name.startswith("#<Class:0x")} <= class_names


@pytest.mark.parametrize("runs", [10, pytest.param(200, marks=pytest.mark.soak)])
def test_the_example(examples, class_names, as_user, runs):
    for _ in range(runs):
        check_example_output(output("rubystack.tp", "-c", f"{RUBY} factorial.rb 5", cwd=examples, **as_user), class_names)
        check_every_class_name(examples, class_names, as_user)


def added_calls(launch, *extra):
    counts = [int(trace(COUNT_TO_S, *launch, TO_S, count, *extra)) for count in (0, 100000)]
    return counts[1] - counts[0]


def test_exact_count():
    assert added_calls([RUBY]) == 100000


@pytest.mark.parametrize("line", [f'exec {RUBY} "$@"', f'{RUBY} "$@"; exit $?'], ids=["exec", "fork"])
def test_exact_count_behind_a_wrapper(tmp_path, line):
    wrapper = tmp_path / "wrapper"
    wrapper.write_text(f"#!/bin/sh\n{line}\n")
    wrapper.chmod(0o755)
    assert added_calls([wrapper]) == 100000


def test_exact_count_with_an_empty_environment():
    assert added_calls(["env", "-i", RUBY]) == 100000


def test_exact_count_in_a_forked_child():
    assert added_calls([RUBY], "fork") == 100000


@needs("ruby-markers")
def test_exact_count_for_a_copy_of_the_library(tmp_path):
    copy = shutil.copy(LIBRUBY, tmp_path / "libruby-3.1.so.3.1")
    launch = ["env", f"LD_LIBRARY_PATH={tmp_path}", RUBY]
    assert f"{copy}: 3 of 3 sites can be armed" in run("-v", "-e", COUNT_TO_S, "-c", command(*launch, TO_S, 0)).stderr
    assert added_calls(launch) == 100000


@needs("ruby-markers")
def test_there_is_an_alias_for_every_marker():
    markers = re.findall(r'mark\("(\w+)"\)', output("-l", f'process("{LIBRUBY}").mark("*")'))
    aliases = set(output("-l", "ruby.**").split())
    assert len(markers) > 15
    assert {"ruby." + marker.replace("__", ".") for marker in markers} <= aliases


@needs("ruby-markers")
def test_every_alias_gives_its_variables():
    script = ""
    for line in output("-L", "ruby.**").splitlines():
        alias, *variables = [word.split(":")[0] for word in line.split()]
        script += f'probe {alias} {{ printdln(" ", "{alias}" {"".join(", " + name for name in variables)}) }}\n'
    folder = SUITE / "targets/programs"
    lines = trace(script, RUBY, "--disable-gems", "everything.rb", 1, cwd=folder).splitlines()
    assert {line.split()[0] for line in lines} >= set(output("-l", "ruby.**").split())
    assert not {
        "ruby.method.entry Widget poke everything.rb 6",
        "ruby.method.return Widget poke everything.rb 9",
        "ruby.cmethod.entry Symbol to_s everything.rb 8",
        "ruby.cmethod.return Symbol to_s everything.rb 8",
        "ruby.raise ArgumentError everything.rb 6",
        "ruby.object.create Widget everything.rb 12",
        "ruby.symbol.create Widget_made everything.rb 8",
        "ruby.array.create 3 everything.rb 8",
        "ruby.require.entry etc everything.rb 13",
        "ruby.find.require.return etc everything.rb 13",
        f"ruby.load.entry {folder}/to_s.rb everything.rb 14",
        f"ruby.parse.begin {folder}/to_s.rb 1",
    } - set(lines)


def test_ruby_runs_the_same_with_every_marker_armed():
    work = [RUBY, "-rjson", "-rdigest", "-e", "puts Digest::MD5.hexdigest((1..20000).map { {a: _1.to_s} }.to_json)"]
    traced = trace('global n probe process.provider("ruby").mark("*") { n++ } probe end { println(n > 0) }', *work)
    assert traced == output(*work[1:], program=RUBY) + "1\n"
