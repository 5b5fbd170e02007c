"""lttng's verbs and general options that are none of tscript's subcommands."""
import os

import pytest

from harness import failure, output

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
