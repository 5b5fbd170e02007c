"""Valid files as editors and other tools save them, and what is said of those that cannot be read."""
import json
import shutil

import pytest

from harness import SUITE, failure, output, run
from recordings import User
from traces import SAMPLE

WAYS = [("utf-8-sig", "\r\n"), ("utf-8", " \n\n")]


@pytest.mark.parametrize("encoding, newline", WAYS)
def test_a_script_and_its_tapsets(encoding, newline, tmp_path):
    for name, text in (("lib.TP", 'function word() {\n return @word\n}\n'), ("macros.Stpm", '@define word %( "é" %)\n'),
                       ("script", "probe oneshot {\n println(word())\n}\n")):
        (tmp_path / name).write_text(text.replace("\n", newline), encoding)
    assert output("-I", tmp_path, tmp_path / "script") == "é\n"


@pytest.mark.parametrize("encoding, newline", [*WAYS, ("utf-16", "\r\n")])
def test_a_recordings_settings(encoding, newline, public_folder):
    user = User(public_folder, {})
    user.create()
    path, = user.home.glob(".tscript-*/demo.recording")
    settings = (SUITE / "formats/v1.recording").read_text()
    path.write_text(settings)
    expected = user.output("list", "demo")
    path.write_text(f"# A comment\n{settings}".replace("enable ", "enable\t ").replace("\n", newline), encoding)
    assert user.output("list", "demo") == expected
    path.write_text(settings.replace("disable", "\0disable"))
    assert "NUL" in user.failure("list", "demo")
    path.write_text(f"{settings}enable all\n")
    assert "the line 'enable all'" in user.failure("list", "demo")


@pytest.mark.parametrize("subcommand", [["-e", "probe oneshot {}"], ["profile"]])
def test_a_list_of_hosts(subcommand):
    result = run(*subcommand, "--remote-shell", "false %h", "--remote", "\ufeffone\r\n# none\r\n\r\ntwo, three\r\n")
    assert "3 of 3 hosts failed: one, two, three" in result.stderr


@pytest.fixture
def ctf2(tmp_path):
    byte = {"type": "fixed-length-unsigned-integer", "length": 8, "byte-order": "little-endian"}
    members = [{"name": "number", "field-class": byte}, {"name": "text", "field-class": {"type": "null-terminated-string"}}]
    fragments = [{"type": "preamble", "version": 2}, {"type": "data-stream-class"},
                 {"type": "event-record-class", "name": "hello", "payload-field-class": {"type": "structure", "member-classes": members}}]
    (tmp_path / "metadata").write_text("".join(f"\x1e{json.dumps(fragment)}\n" for fragment in fragments))
    (tmp_path / "stream").write_bytes(b"\1one\0\2\0")
    return tmp_path


def test_ctf_2_is_read_or_named(ctf2):
    if run(ctf2, program="babeltrace2").returncode:
        assert "is CTF 2, which takes libbabeltrace2 2.1" in failure("view", ctf2)
    else:
        assert output("view", ctf2) == output(ctf2, program="babeltrace2")
        assert output("--replay", ctf2, "-e", 'probe event("hello") { println($number, $text) }') == "1one\n2\n"


def test_a_stray_file_in_a_trace_is_named(tmp_path):
    shutil.copytree(SAMPLE, tmp_path / "trace")
    (tmp_path / "trace/ust/notes.txt").write_text("Recorded on Monday, before the upgrade of the database.\n")
    assert "notes.txt' is no stream" in failure("view", tmp_path / "trace")


def test_traces_that_cannot_be_merged_are_not_called_damaged(tmp_path):
    shutil.copytree(SAMPLE, tmp_path / "timed")
    (tmp_path / "untimed").mkdir()
    (tmp_path / "untimed/metadata").write_text("""/* CTF 1.8 */ trace { major = 1; minor = 8; byte_order = le; };
        event { name = "word"; fields := struct { string text; }; };""")
    (tmp_path / "untimed/stream").write_bytes(b"one\0")
    assert output("view", tmp_path / "untimed") == 'word: { text = "one" }\n'
    assert "have unrelated clocks" in failure("view", tmp_path)
