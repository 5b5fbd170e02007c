"""What other people's scripts count on: SystemTap's rarer operators, points, functions and options."""
import calendar
import os
import re
import socket

import pytest

from harness import attached, command, failure, output, run, running
from machines import by_machine
from needs import USER_AND_BPF, needs


@pytest.fixture(scope="module")
def program(build_target):
    return build_target("strings_and_numbers", "-g")


def seen(script, program, tmp_path, *options):
    output("-o", tmp_path / "seen", "-e", script, "-c", program, *options)
    return (tmp_path / "seen").read_text().splitlines()


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_wide_strings(program, tmp_path, runtime):
    script = """probe process.function("say") {
        printdln("|", user_string_utf32($wide), user_string_utf16($narrow), user_string_quoted_utf16($narrow),
            user_string_utf32(8, "bad")) }"""
    assert seen(script, program, tmp_path, f"--runtime={runtime}") == [
        'caf\u00e9 \U0001f600|\u20ac\U0001f600|"\\u20AC\\U0001F600"|bad', 'x|\ufffdy|"\\uFFFDy"|bad']


def test_enums_and_variables_in_functions(program, tmp_path):
    script = """function inner() { return @defined($colour) ? @enumname($colour) : sprint($number) }
        function outer() { return inner() }
        probe process.function("say"), process.function("report") {
            printdln(" ", outer(), @enum("GREEN"), @enumname(3, "colour"), pid() && @defined($number) && $number == 1) }"""
    assert seen(script, program, tmp_path) == ["GREEN 4 RED 0", "RED 4 RED 0", "1 4 RED 1"]


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_callees_and_returns_through_the_linkage_table(program, tmp_path, runtime):
    script = """probe process.function("relay").callees { println("from relay ", ppfunc()) }
        probe process.function("main").callee("say").return { println("to main ", $return) }
        probe process.plt("getuid").return, process.plt("printf").return.maxactive(9) { printdln(" ", $$name, returnval()) }"""
    assert seen(script, program, tmp_path, f"--runtime={runtime}") == ["to main 4", "from relay say", "printf 10", f"getuid {os.getuid()}"]


@needs("attach")
def test_a_process_by_its_id():
    echo = ["/usr/bin/python3", "-uc", "import sys\nprint('ready')\nfor line in sys.stdin: print(line, end='')\nprint('unharmed')"]
    with running(*echo) as first, running(*echo) as second:
        with attached(f'global n probe process({second.pid}).plt("read") {{ n[pid()]++ }}', first.pid, second.pid) as tracer:
            assert [target.ask("a") + target.ask("b") for target in (first, second)] == ["ab", "ab"]
        assert re.findall(r"n\[(\d+)\]", tracer.out) == [str(second.pid)]


def test_code_that_systemtap_drops():
    script = r"""function nothing() { }
        probe changes += begin { println(@probewrite(size), @probewrite(other)) }
        probe changes { size = 1; unread = 1; unread = "text"; if (0) { size = "a" + $none }
            println(nothing() + size); printf("%#c %s\n", 39, matched_str_of()); exit() }
        function matched_str_of() { return "abc" =~ "b." ? matched_str() : "" }"""
    assert output("-e", script) == "1\n\\' bc\n10\n"


def test_common_macros():
    names = {"AF_INET6": socket.AF_INET6, "O_CLOEXEC": os.O_CLOEXEC, "EAGAIN": 11, "SIGTERM": 15, "MSG_PEEK": socket.MSG_PEEK.value}
    assert output("-e", "probe oneshot {" + "".join(f'println(@const("{name}"));' for name in names) + "}").split() == [
        str(int(value)) for value in names.values()]
    assert "%{ NO_SUCH %}" in failure("-e", 'probe oneshot { println(@const("NO_SUCH")) }')


def test_strftime_agrees_with_c():
    form = "%a %A %b %B %c|%C %d %D %e %F %H %I %j %m %M %p %R %s %S %T %u %w %x %X %y %Y %z %Z %%"
    moments = [0, calendar.timegm((2024, 2, 29, 18, 30, 5)), calendar.timegm((2024, 12, 31, 6, 30, 0)),
               calendar.timegm((2100, 3, 1, 0, 0, 0))]
    script = "probe oneshot {" + "".join(f'log(strftime("{form}", {moment}));' for moment in moments) + "}"
    zone = {"TZ": "ABC-5:30", "LC_ALL": "C"}
    assert output("-e", script, env=zone) == "".join(
        output(f"-d@{moment}", f"+{form}", program="/usr/bin/date", env=zone) for moment in moments)


def test_small_functions_and_macros(hits):
    script = """global s, by probe begin { s <<< 2; s <<< 4; by["a", 1] <<< 7; @prints(s) @prints2(by)
            @try_assign(x, 1 / (pid() - pid()), 9) printdln(" ", x, probe_type(), is_myproc(), registers_valid(), big_endian2(1)) }
        probe process.function("main") { log(probe_type()); print_regs() }"""
    lines = run("-e", script, "-c", command(hits, 1, 1)).stdout.splitlines()
    assert lines[:4] == ["@count=2 @min=2 @max=4 @sum=6 @avg=3", "[a,1] @count=1 @min=7 @max=7 @sum=7 @avg=7",
                         "9 begin_end_error 1 0 256", "uprobe"]
    assert by_machine(x86_64="rdi: ", arm64="x0 : ") + "0000000000000003" in "".join(lines)


def test_switching_files(tmp_path):
    output("-o", tmp_path / "log", "-e", 'probe oneshot { log("a"); switch_file(); log("b"); switch_file(); log("c") }')
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"log": "a\n", "log.1": "b\n", "log.2": "c\n"}


def test_options_that_work():
    script = 'global unread probe oneshot { unread++; log(%( systemtap_v < "2.0" %? "old" %: "new" %)) }'
    assert "takes a version" in failure("-e", script, "--compatible=new")
    assert output("-e", script, "--compatible=1.8", "--no-global-var-display", "-E", 'probe end { log("extra") }') == "old\nextra\n"
    assert output("-k", "-u", "-P", "-s", 16, "--dyninst", "--disable-cache", "--prologue-searching=never",
                  "--example", "helloworld.stp") == (
        "hello world\n")
    assert "never-assigned" in failure("-W", "-e", "probe oneshot { println(x + 1) }")
    assert "\x1b[" in run("--color", "-e", "probe").stderr
    assert "strlen:long (text:string)\n" in output("--dump-functions") and "oneshot = begin\n" in output("--dump-probe-aliases")
    assert "kernel.trace(...)\n" in output("--dump-probe-types")


@pytest.mark.parametrize("option", ["-b", "-t", "-i", "-Bx", "--monitor", "--use-server=x", "--privilege=stapusr",
                                    "--rlimit-as=1", "--sign-module", "--target-namespaces=1"])
def test_options_that_are_refused_say_what_to_do(option):
    assert re.search(r"tscript has no -\S+: .{25}", failure(option, "-e", "probe oneshot {}"))
