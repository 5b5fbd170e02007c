"""Options, stages, bundles, and what tscript says when something is wrong."""
import os
import re
import signal
import struct
import subprocess
import time

import pytest

from harness import SUITE, TSCRIPT, command, controller_of, failure, output, run, start

HELLO = 'probe oneshot { log("hello") }'


@pytest.mark.parametrize("arguments, message", [
    (["absent.tp"], "cannot read 'absent.tp': No such file or directory"),
    (["-w", "help"], "did you mean --help?"),
    (["replay", "trace", "a.tp"], "did you mean --replay?"),
    (["recrod"], "did you mean 'record'?"),
    (["-v", "top"], "a subcommand goes before its options"),
    ([HELLO], "goes after -e"),
    (["-e", HELLO, "-p", "12345"], "to probe a running process, use -x"),
    (["/"], "Is a directory"),
    (["/bin/true"], "to probe a program, give it to -c"),
    ([], "no script was given"),
    (["-e", HELLO, "-c", "no-such-program 1"], "cannot run 'no-such-program': no such program on PATH"),
    (["-e", HELLO, "-c", "/etc/passwd"], "Permission denied"),
    (["-e", HELLO, "-c", " "], "is empty"),
    (["-e", HELLO, "-c", "echo 'a"], "unclosed quote"),
    (["-e", HELLO, "--frobnicate"], "unknown option '--frobnicate'"),
    (["-e", HELLO, "-5"], "put -- before"),
    (["-e"], "needs a value"),
    (["-e", HELLO, "-T", "soon"], "-T takes a positive number"),
    (["-e", HELLO, "-p", "7"], "-p takes a number"),
    (["-e", HELLO, "-DMAXSTRINGLEN=huge"], "MAXSTRINGLEN takes a number"),
    (["-e", HELLO, "--memory=lots"], "--memory takes a size"),
    (["-e", HELLO, "-G", "absent=1"], "no global of that name"),
    (["-e", "global n probe oneshot { println(n + 1) }", "-G", "n=x"], "not a 64-bit integer"),
    (["-e", HELLO, "-I", "/no/such/folder"], "cannot read the tapset folder"),
    (["-e", HELLO, "-o", "/no/such/folder/file"], "cannot write to"),
    (["-e", HELLO, "-o", "/dev/full"], "No space left on device"),
    (["--runtime=user", "-e", 'probe process.mark("a") { }'], "add -c COMMAND"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_one_clear_message(arguments, message):
    errors = failure(*arguments)
    assert message in errors and errors.count("\n") == 1


def test_a_script_with_a_missing_interpreter(tmp_path):
    (tmp_path / "wrapper").write_text("#!/no/such/interpreter\n")
    (tmp_path / "wrapper").chmod(0o755)
    assert "the interpreter" in failure("-e", "probe ruby.raise { }", "-c", tmp_path / "wrapper")


def test_ways_to_give_a_script_and_its_arguments(tmp_path):
    script = "probe oneshot { println($1, @2) }"
    (tmp_path / "a.stp").write_text(script)
    assert output("a.stp", 1, "-w", "x", cwd=tmp_path) == "1x\n"
    assert output("-", "--", -1, "y", input=script) == "-1y\n"


def test_setting_globals():
    script = 'global n = 1, s = "a", unused probe oneshot { println(n, s) }'
    assert output("-G", "n=-0x10", "-Gs=longer than a word", "-Gunused=1", "-e", script) == "-16longer than a word\n"


def test_tapset_folders(tmp_path):
    (tmp_path / "mine.stp").write_text("function twice(n) { return @double(n) }")
    (tmp_path / "mine.stpm").write_text("@define double(x) %( (@x) * 2 %)")
    (tmp_path / "unneeded.tp").write_text("function broken( {")
    script = "probe oneshot { println(twice(4)) }"
    assert output("-I", tmp_path, "-e", script) == "8\n"
    assert output("-e", script, env={"TSCRIPT_TAPSET_PATH": f"/absent:{tmp_path}"}) == "8\n"


@pytest.mark.parametrize("name", ["python.gc.start", "vfs.read", "syscall.write"])
def test_an_alias_of_ones_own_hides_a_built_in_one(tmp_path, name):
    alias, use = f"probe {name} = begin {{ mine = 7 }}", f"probe {name} {{ println(mine) }}"
    (tmp_path / "own.tp").write_text(alias)
    for arguments in (["-e", alias + use], ["-I", tmp_path, "-e", use]):
        assert re.findall(r"^probe (\S+)", output("-p2", *arguments), re.M) == ["begin"]


def test_an_alias_can_extend_the_built_in_one_that_it_hides():
    script = "probe python.gc.start = python.gc.start { next_one = generation + 1 } probe python.gc.start { println(next_one) }"
    assert output("-p2", "-e", script).count('mark("gc__start")') == 1


def test_a_failed_compilation_keeps_the_output_file(tmp_path):
    (tmp_path / "out").write_text("precious")
    failure("-o", tmp_path / "out", "-e", "probe")
    assert "overwrite the script" in failure(tmp_path / "out", "-o", tmp_path / "out")
    assert (tmp_path / "out").read_text() == "precious"


@pytest.mark.parametrize("text, expected", [
    ("echo 'two  words' \"$GREETING\"", "two  words hi\n"), ("echo a | tr a b", "b\n"), ("X=1 printenv X", "1\n")])
def test_the_command_is_split_as_by_a_shell(text, expected):
    assert output("-e", "probe end { }", "-c", text, env={**os.environ, "GREETING": "hi"}) == expected


def test_the_command_runs_between_begin_and_end():
    script = 'probe begin { println(target()) } probe end { log("end") }'
    announced, actual, last = output("-e", script, "-c", "sh -c 'echo $$'").split()
    assert (announced, last) == (actual, "end")


@pytest.mark.parametrize("text, message", [("sh -c 'exit 3'", "exited with status 3"), ("kill -9 $$;", "SIGKILL")])
def test_a_failed_command_gives_status_1(text, message):
    result = run("-e", 'probe end { log("end") }', "-c", text)
    assert (result.stdout, result.returncode, message in result.stderr) == ("end\n", 1, True)


def test_the_command_outlives_a_script_that_exits():
    assert output("-e", "probe ruby.raise { } probe oneshot { }", "-c", "sleep 0.1; echo alive") == "alive\n"


def test_the_command_is_not_run_after_an_error_in_begin():
    assert run("-e", 'probe begin { error("no") }', "-c", "echo ran").stdout == ""


def test_a_time_limit():
    assert output("-T", "0.05", "-e", 'probe end { log("end") }') == "end\n"


def test_a_closed_pipe_ends_the_run():
    with start("-e", 'probe timer.ms(1) { log("tick") } probe end { warn("end") }') as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (0, "tscript: warning: end\n")


def test_a_second_interrupt_quits_at_once():
    script = 'probe begin { log("up") } probe end { while (1) log("never read") }'
    with start("-e", script) as process:
        process.stdout.readline()
        controller = controller_of(process)
        for _ in range(2):
            os.kill(controller, signal.SIGINT)
            time.sleep(0.2)
        assert process.wait(timeout=30) in (-signal.SIGINT, 128 + signal.SIGINT)


def test_ptrace_forbidden():
    result = run("-f", "-o", "/dev/null", TSCRIPT, "--runtime=user", "-e", "probe ruby.raise { }", "-c", "echo ran", program="strace")
    assert (result.returncode, result.stdout, "run tscript outside that" in result.stderr) == (1, "", True)


def test_stages():
    script = 'global a probe process.mark("hit") { a[$arg1, execname()] <<< 1 }'
    assert "global a:aggregate [long, string] /* sharded */" in output("-p2", "-e", script)
    assert 'printf("%d\\n", 1);' in output("-p2", "-e", 'probe begin { printf("%d\\n", 1) }')
    ir = output("-p3", "-e", script)
    assert "@script_probe_0" in ir
    for module in ir.split("; ModuleID")[1:]:
        subprocess.run(["llvm-as-19", "-o", "/dev/null"], input=";" + module, text=True, check=True)


def test_a_bundle_runs_without_its_script(tmp_path, hits):
    (tmp_path / "count.tp").write_text('global n = 100 probe process.mark("hit") { n++ }')
    assert output("-p4", "count.tp", cwd=tmp_path) == "count.tpb\n"
    (tmp_path / "count.tp").unlink()
    assert output("count.tpb", "-c", command(hits, 2, 5), cwd=tmp_path) == "n=110\n"


@pytest.mark.parametrize("damage, message", [
    (lambda data: data[:12], "cut short"), (lambda data: data[:-1], "cut short"), (lambda data: data + b"x", "after its end"),
    (lambda data: data[:999] + bytes([data[999] ^ 1]) + data[1000:], "checksum"),
    (lambda data: data[:8] + struct.pack("<I", 2) + data[12:], "compile the script again"),
])
def test_a_damaged_bundle(tmp_path, damage, message):
    bundle = tmp_path / output("-p4", "-m", "hello", "-e", HELLO, cwd=tmp_path).strip()
    bundle.write_bytes(damage(bundle.read_bytes()))
    assert message in failure(bundle)


def test_a_stored_bundle_runs(hits, tmp_path):
    bundle = output("-p4", "--runtime=user", "-m", tmp_path / "sample", SUITE / "formats" / "sample.tp").strip()
    result = run(bundle, "-G", "label=stored", "-c", command(hits, 1, 10))
    assert (result.stdout, result.stderr) == ((SUITE / "formats" / "sample.out").read_text(), "tscript: warning: careful\n")


def test_colour_only_on_a_terminal():
    main, terminal = os.openpty()
    subprocess.run([TSCRIPT, "-e", "probe"], stderr=terminal, env={"TERM": "xterm"})
    assert b"\033[" in os.read(main, 1000) and "\033" not in failure("-e", "probe")
    os.close(main)
    os.close(terminal)
