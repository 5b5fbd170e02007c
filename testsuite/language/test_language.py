"""The language, in the controller and inside a traced process."""
import re

import pytest

from cases import CASES, HANDLER_CASES
from harness import SUITE, command, failure, output, run

CONFORMANCE_REJECTIONS = {
    "arity": "arity", "break-outside": "outside-loop", "format-count": "format-count", "format-type": "type-mismatch",
    "local-array": "local-array", "missing-argument": "missing-argument", "modify-in-loop": "modify-in-loop",
    "stat-as-number": "type-mismatch", "type-mismatch": "type-mismatch", "unknown-function": "unknown-function",
    "unknown-point": "unknown-point",
}


@pytest.mark.parametrize("case", CASES, ids=str)
def test_in_the_controller(case):
    result = run(case.path, *case.arguments)
    assert (result.stdout, result.returncode) == case.expected, result.stderr


@pytest.mark.parametrize("case", HANDLER_CASES, ids=str)
def test_in_the_target(case, hits):
    result = run("-e", case.moved_to('process.mark("hit")'), *case.arguments, "-c", command(hits, 1, 1))
    assert (result.stdout, result.returncode) == case.expected, result.stderr


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_output_of_p1_is_the_same_script(case):
    result = run("-e", output("-p1", case.path, *case.arguments), *case.arguments)
    assert (result.stdout, result.returncode) == case.expected, result.stderr


@pytest.mark.parametrize("path", sorted((SUITE / "language/conformance").glob("reject-*.tp")), ids=lambda path: path.stem)
def test_what_systemtap_rejects(path):
    tag = CONFORMANCE_REJECTIONS[path.stem.removeprefix("reject-")]
    assert re.match(rf"{path.name}:\d+:\d+: error: .* \[{tag}\]\n", failure(path.name, cwd=path.parent))


def rejections():
    for block in (SUITE / "language/reject/cases.txt").read_text().split("\n== ")[1:]:
        heading, script = block.split("\n", 1)
        yield pytest.param(*heading.split(" ", 2), script, id=heading)


@pytest.mark.parametrize("tag, place, text, script", rejections())
def test_rejection(tag, place, text, script):
    message = failure("-e", script)
    assert re.match(rf"<input>:{place}: error: .* \[{tag}\]\n", message)
    assert text in message


def test_the_look_of_an_error(tmp_path):
    (tmp_path / "calls.tp").write_text("global fn_calls\n\nprobe ruby.cmethod.entry {\n"
                                       "    fn_calls[file, clasname] <<< 1\n}\n")
    assert failure("calls.tp", "-c", "true", cwd=tmp_path) == (
        "calls.tp:4:20: error: no variable 'clasname' in probe ruby.cmethod.entry [unknown-variable]\n"
        "    4 |     fn_calls[file, clasname] <<< 1\n"
        "      |                    ^~~~~~~~\n"
        "hint: did you mean 'classname'? This probe has classname, methodname, file, line.\n")


def test_several_errors_in_one_run():
    assert run("-e", "probe begin { a = }\nprobe end { ) }\nglobal 3").stderr.count("[syntax]") == 3
    assert run("-e", 'probe begin { f(); x = 1 + "a"; break }').stderr.count("error:") == 3


def test_an_error_at_run_time_gives_the_line_and_the_probe():
    assert failure("-e", "function f(n) {\n  return 1 / n\n}\nprobe begin { f(0) }") == (
        "<input>:2:10: error: division by 0, in probe begin [runtime]\n")


def test_an_unset_variable_with_a_type_is_only_a_warning():
    script = 'probe oneshot { printf("%d\\n", n) }'
    result = run("-e", script)
    assert (result.stdout, result.returncode) == ("0\n", 0)
    assert "[never-assigned]" in result.stderr
    assert output("-w", "-e", script) == "0\n"


@pytest.mark.parametrize("change", [
    lambda text: text.replace(b"\n", b"\r\n"), lambda text: text.replace(b"\n", b"\r"),
    lambda text: b"\xef\xbb\xbf" + text, lambda text: text.replace(b" ", b"\t"), bytes.rstrip,
], ids=["crlf", "cr", "byte-order mark", "tabs", "no final newline"])
def test_ways_of_saving_a_script(tmp_path, change):
    (tmp_path / "a.tp").write_bytes(change('# café\nprobe oneshot {\n  println("naïve") // ü\n}\n'.encode()))
    assert output(tmp_path / "a.tp") == "naïve\n"


def test_a_million_keys():
    assert output("-e", "global a probe oneshot { for (i = 0; i < 1000000; i++) a[i * 4096] = i\n"
                  "foreach (k in a) n++; foreach (k in a- limit 1) println(n, \" \", a[k]) }") == "1000000 999999\n"


def test_running_out_of_memory_is_loud():
    assert "raise --memory" in failure("--memory=1M", "-e", "global a probe begin { while (1) a[i++] = 1; print(a[0]) }")


def test_memory_is_reused_after_delete():
    assert output("--memory=1M", "-e", "global a probe oneshot { for (i = 0; i < 300000; i++) {"
                  "a[sprint(i)] = sprint(i); delete a[sprint(i - 50)]; if (i % 1000 == 0) delete a }"
                  'println(a["299999"]) }') == "299999\n"


def test_a_cut_string_is_reported_once():
    result = run("-DMAXSTRINGLEN=9", "-e", 'probe oneshot { s = "abcde"; println(s . s); println(sprint(s, s)) }')
    assert result.stdout == "abcdeabc\nabcdeabc\n"
    assert result.stderr.count("MAXSTRINGLEN") == 1


@pytest.mark.parametrize("option, script, message", [
    ("-DMAXACTION=10", "probe begin { for (i = 0; i < 200; i++) ; }", "MAXACTION exceeded"),
    ("-DMAXNESTING=5", "function f(n) { return n ? f(n - 1) : 0 } probe begin { f(5) }", "MAXNESTING exceeded"),
    ("-DMAXMAPENTRIES=3", "global a probe begin { while (!a[i]) a[i++] = 1 }", "MAXMAPENTRIES (3)"),
])
def test_limits(option, script, message):
    assert message in failure(option, "-e", script)


def test_tolerated_errors_do_not_end_the_run():
    script = 'probe begin { error("one") } probe begin { println("on"); exit() } probe end { println("end") }'
    result = run("-DMAXERRORS=1", "-e", script)
    assert (result.stdout, result.stderr.count("error: one")) == ("on\nend\n", 1)
    result = run("--suppress-handler-errors", "-e", script)
    assert (result.stdout, result.returncode, "error: one" in result.stderr) == ("on\nend\n", 0, False)


@pytest.mark.parametrize("timer", ["s(1)", "ms(5)", "us(5000)", "hz(200)", "msec(5).randomize(2)"])
def test_timers(timer):
    script = f"global t probe begin {{ t = gettimeofday_us() }} probe timer.{timer} {{"
    assert int(output("-e", script + "println(gettimeofday_us() - t); exit() }")) >= (990000 if timer == "s(1)" else 2900)
