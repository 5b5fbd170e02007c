"""A bundle keeps its script and options, and is compiled afresh from them once it is outdated. docs/bundle.md has the layout."""
import struct
import zlib

import pytest

from harness import BUILD, command, failure, output, run

HELLO = 'probe oneshot { log("hello") }'
RUNNER = BUILD / "tscript-run"
HEAD = struct.Struct("<8sIIQ")


def counted(text):
    return struct.pack("<Q", len(text.encode())) + text.encode()


def write_bundle(path, body, version=3):
    path.write_bytes(HEAD.pack(b"\177TSCRIPT", version, zlib.crc32(body), len(body)) + body)
    return path


def forge(path, options, script=HELLO, version=3):
    """A bundle that has a recipe, the checksum of no real build, and no code."""
    recipe = counted("forged.tp") + counted(script) + struct.pack("<Q", len(options)) + b"".join(map(counted, options))
    return write_bundle(path, recipe + bytes(8), version)


def recipe_in(path):
    body = memoryview(path.read_bytes())[HEAD.size:]

    def take(size):
        nonlocal body
        taken, body = body[:size], body[size:]
        return bytes(taken)

    def number():
        return struct.unpack("<Q", take(8))[0]

    def text():
        return take(number()).decode()
    return text(), text(), [text() for _ in range(number())]


def outdate(path):
    _, script, options = recipe_in(path)
    return forge(path, options, script)


def afresh(bundle, *arguments, **options):
    result = run(bundle, *arguments, **options)
    note = f"tscript: '{bundle}' is from another build of tscript, so its script is compiled afresh\n"
    assert (result.returncode, result.stderr) == (0, note)
    return result.stdout


def test_a_recipe_has_what_concerns_compiling_and_nothing_else(tmp_path):
    script = "probe oneshot { println($1, @2) }"
    (tmp_path / "a.tp").write_text(script)
    (tmp_path / "own").mkdir()
    output("-p4", "-wg", "a.tp", "-DMAXACTION=50", "-Iown", "--runtime=user", "--memory", "2M", "-T", 5, "-o", "said", "-m", "b",
           "-c", "/bin/true secret", "--", -1, "-c", cwd=tmp_path)
    assert recipe_in(tmp_path / "b.tpb") == ("a.tp", script, [
        "-g", "-D", "MAXACTION=50", "-I", str(tmp_path / "own"), "--runtime", "user", "--memory", "2M", "--program", "/bin/true",
        "--", "-1", "-c"])


def test_an_outdated_bundle_runs_as_it_did(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "twice.tp").write_text("function twice(n) { return 2 * n }")
    script = 'global g = 1 probe oneshot { printdln(" ", twice($1), @2, g, %( runtime == "dyninst" %? "user" %: "other" %)) }'
    output("-p4", "-Iown", "--runtime=user", "-e", script, "--", -4, "-o", cwd=tmp_path)
    bundle = tmp_path / "script.tpb"
    assert output(bundle, "-Gg=7") == "-8 -o 7 user\n"
    before = outdate(bundle).read_bytes()
    assert afresh(bundle, "-Gg=7") == "-8 -o 7 user\n"
    assert bundle.read_bytes() == before

    (tmp_path / "own").rename(tmp_path / "moved")
    assert "cannot read the tapset folder" in failure(bundle)
    assert afresh(bundle, "-I", tmp_path / "moved") == "-8 -o 1 user\n"
    assert "has its arguments already" in failure(bundle, 5)


def test_limits_are_kept_unless_they_are_given_again(tmp_path):
    bundle = forge(tmp_path / "old.tpb", ["-D", "MAXACTION=5"], "probe oneshot { for (i = 0; i < 1000; i++) n++; println(n) }")
    assert "MAXACTION exceeded" in run(bundle).stderr
    assert afresh(bundle, "-DMAXACTION=5000") == "1000\n"


def test_a_current_bundle_follows_options_that_it_was_not_compiled_with(tmp_path):
    output("-p4", "-DMAXACTION=5", "-e", "probe oneshot { for (i = 0; i < 1000; i++) n++; println(n) }", cwd=tmp_path)
    same = run(tmp_path / "script.tpb", "-DMAXACTION=5")
    assert "MAXACTION exceeded" in same.stderr and "afresh" not in same.stderr
    other = run(tmp_path / "script.tpb", "-DMAXACTION=5000")
    assert other.stdout == "1000\n" and "not compiled with this -D" in other.stderr


def test_points_are_looked_for_in_the_program_that_it_was_compiled_for(build_target, tmp_path):
    program = build_target("writes", "-g")
    script = 'probe process.function("main") { println($argc) }'
    output("-p4", "-m", tmp_path / "old", "-e", script, "-c", f"./{program.name}", cwd=program.parent)
    assert afresh(outdate(tmp_path / "old.tpb"), "-c", command("env", program, 1)) == "2\n"


@pytest.mark.parametrize("version", [3, 99])
def test_the_runner_says_how_to_renew_a_bundle(tmp_path, version):
    options = ["-D", "MAXACTION=50", "--merge", "--program", "/bin/true", "--", "kept"]
    forge(tmp_path / "old.tpb", options, "probe oneshot { log(@1) }", version)
    assert "'tscript -p4 old.tpb' compiles it afresh" in failure("old.tpb", program=RUNNER, cwd=tmp_path)
    assert afresh("old.tpb", "-p4", cwd=tmp_path) == "old.tpb\n"
    assert output("old.tpb", program=RUNNER, cwd=tmp_path) == "kept\n"
    assert recipe_in(tmp_path / "old.tpb")[2] == options


def test_a_bundle_of_release_one_is_refused(tmp_path):
    bundle = forge(tmp_path / "old.tpb", [], version=2)
    assert "compile the script again" in failure(bundle)
    assert "compile the script again" in failure(bundle, program=RUNNER)


@pytest.mark.parametrize("options, message", [
    *((words, "which it may not have") for words in [
        ["-c", "touch harm"], ["-o", "harm"], ["-p4", "-m", "harm"], ["--remote-shell", "touch harm"], ["--remote-sudo"], ["--user", "0"],
        ["-e", HELLO], ["--replay", "."], ["--help"], ["-V"], ["--no-such-option"]]),
    *((words, "give that option again") for words in [
        ["-g"], ["--gu"], ["--sysroot", "."], ["--sign-key", "key"], ["--sign-cert", "certificate"]]),
    (["-r", "../../tmp"], "gives -r a path"), (["-D"], "without its value"), (["--memory", "lots"], "--memory takes a size"),
    ([], "needs -g"), (["--", "-g"], "needs -g"),
], ids=lambda value: "" if isinstance(value, str) else " ".join(value))
def test_a_hostile_recipe_does_nothing(tmp_path, options, message):
    bundle = forge(tmp_path / "old.tpb", options, 'probe oneshot { system("touch harm") }')
    assert message in failure(bundle, cwd=tmp_path)
    assert list(tmp_path.iterdir()) == [bundle]


def test_the_program_of_a_recipe_is_not_run(tmp_path):
    (tmp_path / "program").write_text("#!/bin/sh\ntouch harm\n")
    (tmp_path / "program").chmod(0o755)
    assert afresh(forge(tmp_path / "old.tpb", ["--program", "./program"]), cwd=tmp_path) == "hello\n"
    assert not (tmp_path / "harm").exists()


def test_the_user_can_grant_what_a_recipe_cannot(tmp_path):
    afresh(forge(tmp_path / "old.tpb", ["-g"], 'probe oneshot { system("touch wanted") }'), "-g", cwd=tmp_path)
    assert (tmp_path / "wanted").exists()


@pytest.mark.parametrize("body", [
    b"", counted("a.tp")[:-1], counted("a.tp") + struct.pack("<Q", 2 ** 64 - 1),
    counted("a.tp") + counted(HELLO) + struct.pack("<Q", 2 ** 61),
    counted("a.tp") + counted(HELLO) + struct.pack("<Q", 2) + counted("-g")], ids=range(5))
def test_a_damaged_recipe(tmp_path, body):
    assert "the bundle is damaged" in failure(write_bundle(tmp_path / "old.tpb", body))


def test_a_recipe_whose_script_is_no_script(tmp_path):
    assert "it has NUL bytes" in failure(forge(tmp_path / "old.tpb", [], "probe\0"))
    assert "forged.tp:1:" in failure(forge(tmp_path / "old.tpb", [], "probe {"))
    assert "a bundle in the place of its script" in failure(forge(tmp_path / "old.tpb", [], "\177TSCRIPT"))
