"""What tscript says about the mistakes that newcomers make."""
import pytest

from harness import failure, output, run
from needs import needs


def test_a_command_without_its_quotes():
    result = run("-e", "probe end {}", "-c", "echo", "two", "words")
    assert (result.returncode, result.stdout) == (0, "\n")
    assert "ignores 'two words' [unused-arguments]" in result.stderr and "in quotes" in result.stderr


@pytest.mark.parametrize("value", ["@1", "$#", "argv[2]"])
def test_a_script_need_not_read_all_its_arguments(value):
    assert output("-e", f"probe oneshot {{ println({value}) }}", 2, 2) == "2\n"


@pytest.mark.parametrize("as_user", ["ordinary"], indirect=True)
@needs("root")
def test_a_missing_target_is_named_only_where_one_would_help(as_user):
    assert "add -c COMMAND or -x PID" in failure("-e", "probe ruby.raise {}", **as_user)
    text = failure("-e", "probe syscall.read { if (pid() == target()) exit() }", "-c", "true", **as_user)
    assert "needs root" in text and "add -c" not in text


@pytest.mark.parametrize("value, hint", [('substr("a", 1.5, 1)', "float_to_long() gives its whole part"),
                                         ("$argv.first", "write -> for a member"),
                                         ('1 . "a"', "sprint() makes a string"), ("execname", "did you mean 'execname()'?"),
                                         ("$return", "only in a .return probe")])
def test_habits_from_other_languages(build_target, value, hint):
    assert hint in failure("-e", f'probe process.function("main") {{ println({value}) }}', "-c", build_target("writes", "-g"))


def test_a_function_is_not_sought_behind_a_shell():
    assert "the target is a shell" in failure("-e", 'probe process.function("price") {}', "-c", "./shop | head")
    assert "the target is a shell" not in failure("-p2", "-e", 'probe process("/bin/sh").function("price") {}')


@pytest.mark.parametrize("script, hint", [
    ("probe python.function.entry { println($funcname) }", "did you mean 'funcname'?"),
    ("probe ruby.method.return { println(@entry(line)) }", "keep the value in an array by tid()"),
    ('probe ruby.method.entry { if (classname = "Store") exit() }', "'==' compares"),
    ('probe python.function("price") { }', "tscript -l 'python.**'")])
def test_slips_with_the_tapsets_of_interpreters(script, hint):
    assert hint in failure("-e", script, "-c", "true")


def test_pids_without_their_option_or_quotes():
    assert "processes to probe go after -x" in run("-e", "probe oneshot {}", 4021, 4022).stderr
