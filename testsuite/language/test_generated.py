"""Programs that nobody wrote: random ones against a model, the fuzzer's, and very large ones."""
import pathlib

import pytest

import model
from cases import agrees, seeds
from harness import command, failure, output, run

EXAMPLES = pathlib.Path("/usr/share/systemtap/examples")


@seeds(100, 1000)
def test_the_model_in_the_controller(seed):
    script, expected = model.program(seed, "begin")
    agrees(run("-w", "-", input=script), expected)


@seeds(8, 40)
def test_the_model_in_the_target(seed, hits):
    script, expected = model.program(seed, 'process.mark("hit")')
    agrees(run("-w", "-", "-c", command(hits, 1, 1), input=script), expected)


@pytest.mark.parametrize("script, message", [
    ("probe begin { x = " + "(" * 20000 + "1" + ")" * 20000 + " }", "[too-deep]"),
    ("probe begin { x = 1" + " + 1" * 100000 + " }", "[too-deep]"),
    ("probe begin " + "{" * 2000 + "}" * 2000, "[too-deep]"),
    ("@define m0 %( 1 + %)" + "".join(f"@define m{n + 1} %( @m{n} @m{n} %)" for n in range(40)) + "probe begin { @m40 1 }", "2,000,000"),
    ("probe begin { " + "%( 1 == 1 %? " * 200 + " %)" * 200 + "}", "more than 100 deep"),
    ("probe a0 = begin { }" + "".join(f"probe a{n + 1} = a{n}, a{n} {{ }}" for n in range(30)) + "probe a30 { }", "20000 handlers"),
    ("probe a" + ".{a,b,c,d}" * 12 + " { }", "10000 points"),
    ('probe begin { "a" =~ "((a{99}){99}){99}" }', "4,000 steps"),
    ('probe begin { "a" =~ "' + "(" * 100000 + '" }', "31 groups"),
    (" " * (17 << 20), "16 MiB"),
], ids=lambda value: value[:20] if len(value) < 30 else "")
def test_past_a_limit(script, message):
    result = run("-", input=script)
    assert (result.returncode, message in result.stderr) == (1, True), result.stderr[:1000]


def test_a_long_script(hits):
    body = "".join(f"a[{n % 100}] += {n}\n" for n in range(5000))
    script = f'global a probe process.mark("hit") {{ {body} }} probe end {{ {body} foreach (v = k in a) n += v; println(n) }}'
    assert output("-", "-c", command(hits, 1, 1), input=script) == f"{2 * sum(range(5000))}\n"


def test_a_handler_too_long_for_bpf():
    script = "global a\nprobe timer.profile {" + "".join(f"a[{n}] += {n}\n" for n in range(5000)) + "}"
    message = failure("-p3", "-", input=script)
    assert message.startswith("<stdin>:2:7: error: ") and "--runtime=kmod" in message


def test_systemtaps_examples_parse():
    """They are read where Debian puts them. stap -p1 refuses the template too."""
    scripts = [path for path in sorted(EXAMPLES.rglob("*.stp")) if "template" not in path.name]
    assert len(scripts) > 190
    for path in scripts:
        result = run("-p1", path, 1, 2, 3, 4, 5)
        if result.returncode:
            result = run("-p1", path, "begin", "end", "@avg", 4)
        assert result.returncode == 0, result.stderr


def test_embedded_c_is_parsed_and_needs_g():
    script = "%{ #include <linux/sched.h> %} probe oneshot { }"
    assert "#include" in output("-p1", "-e", script)
    assert "[guru]" in failure("-e", script)
