"""What tscript says when a marker is nowhere to be found."""
import os
import re
import shutil

import pytest

from harness import attached, command, failure, output, run, running
from needs import needs, require, unmet
from releases import debian

WAIT = 'echo "ready\\n"; fgets(STDIN); echo "unharmed\\n";'


@pytest.fixture(scope="module")
def php(public_folder):
    """Debian 13's has no markers."""
    return [*debian("trixie", "php8.4-cli", public_folder).command("usr/bin/php8.4"), "-n"]


def check_php(message, php):
    assert f"this build of PHP, {php[-2]}, has no markers" in message
    assert all(remedy in message for remedy in ("--enable-dtrace", "function probes", "tscript profile"))
    assert "libc.so" not in message


@pytest.mark.parametrize("arguments", [
    ["-e", "probe php.function.entry { }"], ["-e", "probe php.** { }"], ["-e", 'probe process.mark("function__entry") { }'],
    ["--runtime=bpf", "-e", "probe php.function.entry { }"], ["record", "-e", "php.function.entry"], ["record", "-e", "php.**"],
    ["record", "-e", "php:*"]], ids=" ".join)
def test_a_build_without_markers(php, tmp_path, arguments):
    if "--runtime=bpf" in arguments:
        require("bpf")
    place = ["-o", tmp_path / "trace"] if "record" in arguments else []
    check_php(failure(*arguments, *place, "-c", command("env", *php, "--version")), php)


def test_a_listing_of_a_build_without_markers(php):
    check_php(failure("-L", "php.**", "-c", php[-2]), php)
    check_php(failure("-l", f'process("{php[-2]}").mark("*")'), php)


def test_attaching_to_a_build_without_markers(php):
    with running(*php, "-r", WAIT) as target:
        check_php(failure("-l", "php.**", "-x", target.pid), php)
        with attached("probe php.function.entry { } probe php.error { }", target.pid) as tracer:
            pass
    check_php(tracer.err, php)
    assert (tracer.err.count("matched nothing"), tracer.err.count("hint:")) == (2, 1)


def test_the_function_probes_that_are_offered_exist(php):
    message = failure("-e", "probe php.function.entry { }", "-c", command(*php, "--version"))
    assert '.function("php_request_startup")' in output("-w", "-l", re.search(r"tscript -l '(.*)'", message)[1])


def test_the_whole_system_has_only_a_build_without_markers(guest, php):
    bundle = guest.compile("bpf", "-e", "probe php.function.entry { }")
    assert "no running process has that marker; start the program first" in guest.run_bundle(bundle).stderr
    result = guest.shell(f"""coproc {{ {command(*php, "-r", WAIT)}; }}; read -r <&${{COPROC[0]}}
                             {guest.runner} {bundle}; status=$?; echo >&${{COPROC[1]}}; wait; exit $status""")
    assert result.returncode == 1
    check_php(result.stderr, php)


def test_the_searched_files_are_listed_only_with_v():
    arguments = ["-e", 'probe process.mark("absent") { }', "-c", "env true"]
    assert "libc.so.6" not in failure(*arguments)
    assert re.search(r"these files were searched: .*/bin/env, .*libc.so.6", failure("-v", *arguments))


def test_an_unknown_program_without_markers():
    message = failure("-e", 'probe process.mark("absent") { }', "-c", "env true")
    assert "/bin/true has no markers at all" in message and "<sys/sdt.h>" in message and "tscript profile" in message


def test_another_program_than_the_tapsets():
    message = failure("-e", "probe postgresql.query.start { }", "-c", "true")
    assert re.search("belongs to PostgreSQL, which .*/bin/true has not loaded", message)


def test_a_library_that_can_be_run_is_not_taken_for_the_program():
    message = failure("-e", "probe postgresql.query.start { }", "-c", "/sbin/getcap /")
    assert re.search("belongs to PostgreSQL, which .*/sbin/getcap has not loaded", message)


@pytest.mark.parametrize("point, hint", [
    ('mark("call__entyr")', "did you mean 'call__entry'?"), ('provider("lark").mark("strat")', "did you mean 'start'?"),
    ('provider("larc").mark("start")', "did you mean the provider 'lark'?"), ('mark("nothing_like_it")', "lists its markers"),
    ('library("versions").mark("strat")', "did you mean 'start'?")])
def test_a_near_miss(build_target, point, hint):
    program = build_target("versions", "-DVERSION=2")
    message = failure("-e", f"probe process.{point} {{ }}", "-c", program)
    assert hint in message and str(program) in message


@needs("java")
def test_a_program_whose_markers_are_in_its_library():
    message = failure("-e", 'probe process.mark("nothing_like_it") { }', "-c", command(os.path.realpath("/usr/bin/java"), "--version"))
    assert 'libjvm.so has no marker "nothing_like_it"' in message and "no markers at all" not in message


def test_a_bundle_whose_file_has_lost_the_marker(build_target, tmp_path):
    program = shutil.copy(build_target("versions", "-DVERSION=2"), tmp_path)
    script = f'probe process("{program}").mark("call__entry") {{ }}'
    bundle = output("-p4", "--runtime=user", "-m", tmp_path / "calls", "-e", script).strip()
    shutil.copy(build_target("versions", "-DVERSION=1"), tmp_path)
    assert f'{program} has no marker "call__entry"' in failure(bundle, "-c", program)


def test_a_recording_needs_only_one_of_a_wildcards_aliases(build_target, tmp_path):
    output("record", "-e", "postgresql.**", "-o", tmp_path / "trace", "-c", build_target("old_postgresql"))
    assert output("--replay", tmp_path / "trace", "-e", "probe postgresql.lwlock.acquire { println(tranche) }") == "main\n"


@pytest.mark.parametrize("point", ["array.create", "require.entry", "parse.begin"])
def test_a_ruby_marker_that_nothing_can_supply(point):
    release = debian("trixie", "ruby3.3")
    message = failure("-e", f"probe ruby.{point} {{ }}", "-c", command(*release.command("usr/bin/ruby3.3"), "--version"))
    assert re.search(r"libruby-3.3.so.* has no marker", message) and "use a Ruby configured with --enable-dtrace" in message


@needs("node")
def test_node():
    node = os.path.realpath(shutil.which("node"))
    if "Provider: node" in run("-n", node, program="readelf").stdout:
        unmet("this Node.js has markers")
    assert "this build of Node.js, /" in failure("-e", 'probe process.mark("gc__start") { }', "-c", command(node, "--version"))


@pytest.mark.other_build
def test_a_java_without_markers():
    release = debian("bullseye", "openjdk-11-jre-headless")
    message = failure("-e", "probe hotspot.gc_begin { }", "-c", command(*release.command("usr/lib/jvm/java-11-*/bin/java"), "--version"))
    assert f"this build of Java, {release.file('usr/lib/jvm/java-11-*/lib/server/libjvm.so')}, has no markers" in message
