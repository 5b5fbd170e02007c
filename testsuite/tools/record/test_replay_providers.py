"""Scripts and `convert` over what the real LTTng records of providers.c. The expected values are that program's formulas."""
import os
import pathlib
import struct
import tempfile

import pytest

import lttng as real
from harness import command, failure, output, run
from traces import ask_perfetto, replay

IDS = range(12)
PATHS = ["/", "/index.html", "/img/logo.png", "/a*b", '/café "x"']
TEXTS = ["ping pong", "ack", "x"]


@pytest.fixture(scope="module")
def trace(public_folder, ordinary_user, build_target):
    home = pathlib.Path(tempfile.mkdtemp(dir=public_folder))
    os.chown(home, ordinary_user.get("user", -1), -1)
    lttng = real.Lttng(home, ordinary_user)
    with lttng.daemon():
        lttng("create", "-o", home / "trace")
        lttng("enable-event", "-u", "web:*,store:*,wire:*")
        lttng("start")
        output("LTTNG_UST_REGISTER_TIMEOUT=-1", build_target("providers", *real.PROVIDER_FLAGS), len(IDS), program="env", **lttng.options)
        lttng("destroy")
    return home / "trace"


def mark(provider, name):
    return f'probe process.provider("{provider}").mark("{name}")'


def words_of(number):
    return [number, -number, number * number, 1 << number % 31, 7]


def swapped(word):
    return struct.unpack(">I", struct.pack("<i", word))[0]


@pytest.mark.parametrize("point", [mark("web", "request"), 'probe event("web:request")'])
def test_strings_and_integers_by_name(trace, point):
    assert replay(trace, point + '{ printdln("|", $id, $path, $user, $size) }').splitlines() == [
        f"{i}|{PATHS[i % 5]}|{['ann', '/', '(null)'][i % 3]}|{1000 * i - 5000}" for i in IDS]


def test_enumerations_and_floats(trace):
    script = mark("store", "*") + '{ printf("%s %d %.3f %.6f %x %d\\n", $$name, $outcome, $seconds, $arg4, $hash, $drift) }'
    assert replay(trace, script).splitlines() == [
        f"{['write', 'read'][i % 2]} {i % 6 - 1} {i / 8:.3f} {i / 64:.6f} {i * 0x9e3779b97f4a7c15 % 2**64:x} {3 - i}" for i in IDS]


def test_arrays_sequences_and_byte_order(trace):
    script = mark("wire", "packet") + """{
        printd("|", $port, $head[$id % 3], $head_1, $swapped[1], $tag, $note)
        for (i = 0; i < $id % 6; i++) print("|", $body[i])
        println("") }"""
    assert replay(trace, script).splitlines() == ["|".join(map(str, [
        8000 + i, words_of(i)[i % 3], -i, swapped(-i), TEXTS[i % 3][:6], TEXTS[i % 3][:i % 6 + 1], *words_of(i)[:i % 6]])) for i in IDS]


def test_arguments_are_the_fields_in_order(trace):
    script = mark("wire", "packet") + """{ if ($arg1 == 3)
        printdln("|", $$argc, $arg2, $arg3[2], $arg4[0], user_string($arg5), $arg6[1], user_string($arg7)) }"""
    assert replay(trace, script) == f"7|8003|9|{swapped(3)}|ping p|-3|ping\n"
    assert " $body[]:long" in output("--replay", trace, "-L", 'process.provider("wire").mark("*")')


@pytest.mark.parametrize("script", [
    mark("web", "request") + '{ printdln("|", $$argc, $arg1, user_string($arg2), $path, $user, $arg4) }',
    mark("store", "*") + '{ printdln("|", $$name, $arg2, $outcome, $seconds, $share, $hash, $arg6) }',
    mark("wire", "*") + '{ printdln("|", $$argc, $port, $arg2, $head[2], $swapped[1], $tag, $note, $_body_length ? $body[0] : -1) }'],
    ids=["web", "store", "wire"])
def test_a_live_run_prints_the_same(trace, build_target, tmp_path, script):
    live = output("-e", script, "-c", command(build_target("providers", *real.PROVIDER_FLAGS), len(IDS)),
                  env={**os.environ, "HOME": str(tmp_path)})
    assert replay(trace, script) == live and live.count("\n") == len(IDS)


def test_mistakes_with_arrays(trace):
    packet = mark("wire", "packet")
    assert "$body is an array" in failure("--replay", trace, "-e", packet + "{ println($body) }")
    for element, message in ("$body[0]", "$body has 0 elements"), ("$head[3]", "no $head[3]"), ("$head[-1]", "no $head[-1]"):
        result = run("--replay", trace, "-e", packet + f"{{ println({element}) }}")
        assert (result.returncode, result.stdout) == (1, "") and message in result.stderr


@pytest.mark.slow
def test_convert_keeps_every_field(trace, tmp_path):
    query = """select key, coalesce(string_value, int_value, real_value) from slice join args using (arg_set_id)
        where name = '{}' and extract_arg(arg_set_id, 'debug.id') = 3"""
    packet, read = ({key.removeprefix("debug."): value for key, value in rows}
                    for rows in ask_perfetto(trace, tmp_path, query.format("wire:packet"), query.format("store:read")))
    assert packet == {"id": 3, "port": 8003, "head_0": 3, "head_1": -3, "head_2": 9, "swapped_0": swapped(3), "swapped_1": swapped(-3),
                      "tag": "ping p", "_body_length": 3, "body[0]": 3, "body[1]": -3, "body[2]": 9, "_note_length": 4, "note": "ping"}
    assert [read[name] for name in ("outcome", "seconds", "share", "drift")] == [2, 3 / 8, 3 / 64, 0]
