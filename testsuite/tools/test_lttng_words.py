"""Every verb and flag of lttng either works in tscript, or gets a sentence that says what to use."""
import os
import pathlib
import re
import tempfile

import pytest

import lttng as real
from harness import failure, output, run

ABSENT = ["add-trigger", "remove-trigger", "list-triggers", "clear", "regenerate", "metadata"]
ECHO = 'probe oneshot { println("ran ", $#) }'


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(os.environ, "TSCRIPT_HOME", str(tmp_path))


@pytest.mark.parametrize("verb", ABSENT)
def test_a_verb_that_is_not_offered(verb, tmp_path):
    (tmp_path / verb).mkdir()
    assert f"tscript has no {verb}: " in failure(verb, "--session", "demo") == failure("help", verb)


@pytest.mark.parametrize("words", ["--mi xml", "--mi=xml", "-m xml", "-mxml", "--group tracing", "-g tracing", "--sessiond-path /bin/false",
                                   "--relayd-path=/bin/false", "-q", "--quiet", "-v", "-vvv", "--verbose", "--list-commands"])
def test_a_general_option_that_is_not_offered(words):
    assert f"tscript has no {words.split()[0].split('=')[0]}" in failure(*words.split(), "list") == failure("-n", *words.split(), "list")


@pytest.mark.parametrize("words", ["view -e", "list --jul", "list --log4j2", "list -d", "stop --glob", "start --all",
                                   "status --list-options"])
def test_a_flag_that_is_not_offered(words):
    assert "error: tscript has no -" in failure(*words.split(), "demo")


def test_those_that_work():
    assert output("help") == output("help", "--help") == output("--help")
    assert output("help", "view") == output("view", "--help")
    assert output("version") == output("--version")
    assert output("--no-sessiond", "list") == output("-n", "list") == output("list")
    assert "no subcommand 'frobnicate'" in failure("help", "frobnicate")


@pytest.mark.parametrize("name", ["clear", "help", "version", "snapshot", "track"])
def test_a_script_with_such_a_name_still_runs(name, tmp_path):
    (tmp_path / name).write_text(ECHO)
    assert output(name, "record") == "ran 1\n"


def test_a_script_keeps_its_own_options(tmp_path):
    (tmp_path / "status").write_text(ECHO)
    assert output("-g", "status", "list") == output("-g", "list", "-e", ECHO) == output("-m", "list", "status", "list") == "ran 1\n"


@pytest.mark.slow
def test_tscript_knows_every_verb_and_flag_of_the_real_tool(public_folder, ordinary_user):
    folder = pathlib.Path(tempfile.mkdtemp(dir=public_folder))
    os.chown(folder, ordinary_user.get("user", -1), -1)
    lttng = real.Lttng(folder, ordinary_user)
    verbs = lttng("--list-commands").split()
    lines = [[verb] for verb in verbs]
    lines += [[flag, *["xml"] * ("requires an argument" in lttng.run(flag).stderr), "list"] for flag in lttng("--list-options").split()]
    # The 1 is a value for a flag that takes one. `help` only runs man.
    lines += [[verb, flag, "1"] for verb in verbs if verb != "help" for flag in lttng(verb, "--list-options").split()]
    assert len(verbs) > 25 and len(lines) > 300
    # --help ends each run before it does anything.
    unknown = [" ".join(line) for line in lines
               if re.search("unknown option|has no option|cannot read|no subcommand", run(*line, "--help").stderr)]
    assert not unknown, ", ".join(unknown)
