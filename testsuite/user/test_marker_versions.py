"""What lets one handler serve the versions of a program: $$argc, $$sizeN, and `!` between markers."""
import pytest

from harness import failure, output, trace

READ = 'mark("read") { printdln(" ", $$argc, $$argc == 3 ? $arg3 : $arg2) }'
SIZES = 'probe process.mark("start"), process.mark("read") { printdln(" ", $$argc, $$size1, $$size2, $$size3, $$size12) }'
CHOICE = 'process.mark("call__entry") !, process.mark("call")'
CHOICES = [f"probe {CHOICE} {{ println($$name) }}", f"probe lark.call = {CHOICE} {{ }} probe lark.call {{ println($$name) }}"]


@pytest.fixture
def versions(build_target):
    return [build_target("versions", f"-DVERSION={number}") for number in (1, 2)]


def both(versions):
    return "; ".join(map(str, versions))


def test_a_handler_asks_about_the_site_that_was_hit(versions):
    assert output("-e", f"probe process.{READ}", "-c", both(versions)) == "2 30\n3 30\n"
    assert output("-e", SIZES, "-c", both(versions)) == "0 0 0 0 0\n2 4 1 0 0\n0 0 0 0 0\n3 8 2 1 0\n"


def test_the_kernel_says_the_same(in_kernel, versions):
    result = in_kernel(f"{SIZES} {CHOICES[1]}", "-c", both(versions))
    assert (result.stdout, result.stderr) == ("0 0 0 0 0\ncall\n2 4 1 0 0\n0 0 0 0 0\ncall__entry\n3 8 2 1 0\n", "")


def test_a_handler_that_asks_may_name_arguments_that_its_file_lacks(versions):
    old = versions[0]
    assert trace(f'probe process("{old}").{READ}', old) == "2 30\n"
    assert "no readable $arg3" in failure("-e", f'probe process("{old}").mark("read") {{ println($$argc + $arg3) }}', "-c", old)
    assert "no variable '$$size13'" in failure("-e", 'probe process.mark("read") { println($$size13) }', "-c", old)


def test_a_replay_knows_how_many_arguments_were_recorded(versions, tmp_path):
    output("record", "-e", "lark:read", "-o", tmp_path / "trace", "-c", both(versions))
    assert output("--replay", tmp_path / "trace", "-e", f"probe process.{READ}") == "2 30\n3 30\n"
    assert "no readable $arg3" in failure("--replay", tmp_path / "trace", "-e", 'probe process.mark("read") { println($$argc + $arg3) }')
    assert "$$size1 was not recorded" in failure("--replay", tmp_path / "trace", "-e", 'probe process.mark("read") { println($$size1) }')


@pytest.mark.parametrize("script", CHOICES, ids=["points", "alias"])
def test_each_file_gets_the_first_marker_that_it_has(versions, script):
    assert [trace(script, program) for program in versions] == ["call\n", "call__entry\n"]
    assert output("-e", script, "-c", both(versions)) == "call\ncall__entry\n"
    assert "matched nothing" in failure("-e", script, "-c", "true")


def test_only_a_marker_stands_in_for_a_marker(versions):
    script = 'probe process.mark("call") !, begin, no.such.point { println(pp()) }'
    assert trace(script, versions[0]) == 'process.mark("call")\n'


def test_a_choice_ends_with_its_alias(versions):
    script = f"""probe lark.call = {CHOICE} {{ }} probe lark.all = lark.call, process.mark("start") {{ }}
                 probe lark.all {{ println($$name) }}"""
    assert trace(script, versions[1]) == "start\ncall__entry\n"
