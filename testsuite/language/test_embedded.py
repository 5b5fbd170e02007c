"""Embedded C that needs nothing of the kernel, and the other ways to change a program. test_guru.py has the kernel's."""
import pytest

from harness import SUITE, command, failure, output, run

CASE = SUITE / "language/embedded/portable"


@pytest.mark.parametrize("point", ["begin", 'process.mark("hit")'])
def test_on_the_user_runtime(hits, point):
    script = CASE.with_suffix(".tp").read_text().replace("probe oneshot {", f"probe {point} {{ exit();")
    result = run("-g", "--runtime=user", "-DLEVEL=3", "-e", script, "-c", command(hits, 1, 1))
    assert (result.stdout, result.stderr) == (CASE.with_suffix(".out").read_text(), "")


def test_it_survives_p1_and_needs_no_root(ordinary_user):
    script = output("-p1", CASE.with_suffix(".tp"))
    assert output("-g", "-DLEVEL=3", "-e", script, **ordinary_user) == CASE.with_suffix(".out").read_text()


def test_a_changed_piece_is_not_taken_from_the_cache():
    assert [output("-g", "--runtime=user", "-e", f"probe oneshot {{ println(%{{ {n} %}}) }}") for n in (1, 2)] == ["1\n", "2\n"]


@pytest.mark.parametrize("text, words", [
    ("probe begin {\n  println(%{ 1 + jiffies %}) }", "<input>:2:18: error: in C: 'jiffies' undeclared"),
    ("function f() %{ static int n; STAP_RETVALUE = ++n; %} probe begin { println(f() + 0) }", "no static variables"),
    ("function f(x) %{ STAP_RETURN(STAP_ARG_x / 2); %} probe begin { println(f(3.0) + 0) }", "only longs and strings, but 'x' is a float"),
    ("function f:float() %{ STAP_RETURN(1); %} probe begin { println(f()) }", "'STAP_RETVALUE' is a float"),
    ("function f() %{ /* pragma:read:lost */ %} probe begin { f() }", "'lost', which is no global"),
    ('function f() %{ for (int i = 0; i < 9999; i++) STAP_PRINTF("%9d", i); %} probe begin { f() }', "16 KiB in one call")])
def test_mistakes(text, words):
    assert words in failure("-g", "--runtime=user", "-e", text)


def test_a_tapsets_c_needs_g_too(tmp_path):
    (tmp_path / "own.tp").write_text("function one:long() %{ STAP_RETVALUE = 1; %}")
    assert "needs -g" in failure("-I", tmp_path, "-e", "probe oneshot { println(one()) }")


def test_changing_arguments_and_memory(build_target):
    program = build_target("strings_and_numbers")
    script = """probe process.function("report") { udelay(1); set_int_arg(1, -5); set_user_string_n(pointer_arg(2), 3, "fresh")
        set_user_short(pointer_arg(3), 0x4142) }"""
    assert output("-g", "-e", script, "-c", program) == "-5 fre 4142\n"
