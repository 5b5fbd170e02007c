"""The typed variables of functions. What a script reads must be what the program itself prints."""
import itertools
import re

import pytest

from harness import MACHINE, SUITE, failure, output, run, succeeded, trace

SOURCE = (SUITE / "targets/functions/variables.c").read_text().splitlines()
BUILDS = [pytest.param(*build, id=" ".join(build))
          for build in itertools.product(["gcc", "clang"], ["-O0", "-O2"], ["-gdwarf-4", "-gdwarf-5"])]


def line_of(text):
    number, = [number for number, line in enumerate(SOURCE, 1) if text in line]
    return number


EVERYTHING = """
    probe P.function("main") { printdln(" ", "globals", $counter, @var("corner@variables.c")->x) }
    probe P.function("integers") { printdln(" ", ppfunc(), $a, $b, $c, $d, $e, $f, $g, $h) }
    probe P.function("integers").return, P.function("handle").return { println("result ", $return) }
    probe P.function("handle") {
        r = $request
        printdln(" ", "handle", user_string(r->path), $request->origin->y, r->low, r->signed_bits, r->many, r->whole,
                 r->bytes[$index], r->colour, r->grid[1][$index], user_string(r->name), user_string(r->next->path),
                 &r->origin->y - r)
    }
    probe P.function("by_value") {
        printdln(" ", "by_value", $point->x, $point->y, $wide->first, user_string($wide->second), $large->values[3], $last)
    }
    probe P.function("make_wide").return { printdln(" ", "made", $return->first, user_string($return->second)) }
    probe P.function("make_large").return { printdln(" ", "made", $first, $return->values[4]) }
    probe P.function("addressed") { println("addressed ", $value) }
    probe P.statement("lines@variables.c:LOOP") { printdln(" ", "line", $i, $square, $total, $calls) }
    probe P.function("lines").return { println("total ", $return) }
    probe P.function("inside") { println("container ", @container_of($point, "link", inside)->key) }
    probe P.statement("*@variables.c:AFTER") { printf("forgotten %d\\nlate %d\\n", $early, $late) }
    probe P.function("changed").return { println("changed ", returnval()) }
""".replace("LOOP", str(line_of("IN THE LOOP"))).replace("AFTER", str(line_of("AFTER A CALL")))


def on(program, script):
    return script.replace("P.", f'process("{program}").')


@pytest.fixture(scope="module")
def plain(build_target):
    return build_target("variables", "-O0", "-g")


@pytest.fixture(scope="module")
def optimised(build_target):
    return build_target("variables", "-g")


def seen(script, program, tmp_path, *options):
    output("-o", tmp_path / "seen", *options, "-e", on(program, script), "-c", program)
    return (tmp_path / "seen").read_text()


@pytest.mark.parametrize("compiler, level, version", BUILDS + [("gcc", "-no-pie", "-g"), ("gcc", "-gsplit-dwarf", "-g")])
def test_values(build_target, tmp_path, compiler, level, version):
    program = build_target("variables", level, version, compiler=compiler)
    assert seen(EVERYTHING, program, tmp_path) == output(program=program)


def test_values_in_the_kernel(in_kernel, optimised):
    lines = succeeded(in_kernel(on(optimised, EVERYTHING), "-c", optimised)).splitlines()
    assert sorted(lines) == sorted(2 * output(program=optimised).splitlines())


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_descriptions(build_target, tmp_path, compiler):
    text = seen("""
        probe P.function("handle") {
            log($request$); log($request$$); log($request->next->next$); log($request->colour$)
            log(@cast($request, "request_t")->origin$); log($$parms)
        }
        probe P.function("handle").return { log($$return); log($$return$); log(user_string($request->path)) }
        probe P.function("by_value") { log($$parms); log($$parms$) }
        probe P.function("lines").label("finish") { log($$locals); log($$vars$) }""",
                build_target("variables", "-O0", "-g", compiler=compiler), tmp_path)
    request = ('{.path="/index", .origin=%s, .low=5, .signed_bits=-7, .many=1094624909430, .whole=2223211137, '
               '.bytes=[129, ...], .colour=RED, .grid=[[1, ...], ...], .name="seven", .next=ADDRESS}')
    assert re.sub(r"0x[57af][0-9a-f]{11}\b", "ADDRESS", text).splitlines() == [
        request % "{...}", request % "{.x=1, .y=-2}", "ERROR", "RED", "{.x=1, .y=-2}", "request=ADDRESS index=0x2",
        "return=0xfffffffffffffffe", "return=-2", "/index",
        "point={...} wide={...} large={...} ratio=1.5 last=0xa",
        'point={.x=-1, .y=2} wide={.first=-3, .second="four"} large={.values=[5, ...]} ratio=1.5 last=10',
        "calls=0x7 total=0x8", "count=3 calls=7 total=8"]


def test_a_vector_register_is_out_of_the_kernels_reach(host_bpf, optimised, tmp_path):
    script = 'probe P.function("by_value") { log($$parms); try { print($ratio) } catch (why) { log(why) } }'
    first, second = seen(script, optimised, tmp_path, "--runtime=bpf").splitlines()
    assert first.endswith("ratio=? last=0xa") and "only --runtime=user" in second


def test_types_follow_values(plain, tmp_path):
    assert seen("""
        function as_request(address) { if (!address) return 0; return @cast(address, "struct request", "PATH") }
        function count() { return @var("counter", "PATH") }
        probe P.function("handle") {
            p = 0; p = $index ? as_request(pointer_arg(1)) : 0; q = p->next; p = &p->origin
            printdln(" ", user_string(q->path), p->y, @defined(p->x), @defined(p->path), @defined($nothing->x),
                     @choose_defined($absent, $index), @const("BLUE"), @cast_sizeof("link"), @offsetof("link", inside),
                     @cast(p, "timezone", "<sys/time.h>")->tz_dsttime, count())
        }
        probe P.function("handle").return { println(user_string(@entry($request)->path)) }""".replace("PATH", str(plain)),
                plain, tmp_path) == "/other -2 1 0 0 2 6 12 4 -2 41\ngone\n"


CHANGES = """probe P.function("handle") { $request->signed_bits = -1; $request->low++ }
             probe P.function("changed") { $point->y += 40 } probe P.function("main") { $counter = 5 }"""


@pytest.mark.parametrize("runtime", ["bpf", "kmod"])
def test_writes_from_the_kernel(guest, runtime, optimised):
    text = guest.run_bundle(guest.compile(runtime, "-g", "-e", on(optimised, CHANGES)), "-c", optimised).stdout
    assert "globals 5 " in text and "handle /index -2 6 -1 1094624909430 " in text and "changed 43\n" in text


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_writes_in_the_process(build_target, level):
    program = build_target("variables", level, "-g")
    script = CHANGES + """probe P.function("changed") { $value = 100 } probe P.function("by_value") { $point->y = 9 }
                          probe P.function("handle").return { $return = 8 }"""
    text = output("-g", "-e", on(program, script), "-c", program)
    for expected in "globals 5 ", "handle /index -2 6 -1 1094624909430 ", "changed 142\n", "by_value -1 9 ", "result 8\n":
        assert expected in text


def test_without_debuginfo(build_target, tmp_path):
    """arm64 has no name for a register's low byte."""
    first, fifth, pc = {"x86_64": ('register("dil")', "r8d", "rip"), "arm64": ('register("w0") << 56 >> 56', "w4", "pc")}[MACHINE]
    assert seen(f"""
        probe P.function("integers") {{
            printdln(" ", int_arg(5), uint_arg(6), long_arg(7), {first}, u_register("{fifth}"), @var("counter"),
                     register("{pc}") == uaddr(), probefunc(), pp() == pn())
        }}
        probe P.function("integers").return {{ println(returnval(), " ", @entry(int_arg(5))) }}""",
                build_target("variables"), tmp_path) == (
        "-2147483648 4294967295 9223372036854775807 -128 2147483648 41 1 integers 1\n9223372034707292159 -2147483648\n")


def test_listing(plain):
    place = f'process("{plain}").%s("%s@{SUITE}/targets/functions/variables.c:%d")'
    assert output("-L", on(plain, 'P.function("handle").return')) == (
        place % ("function", "handle", line_of("APART int handle")) + ".return $request:request_t* $index:int $return:int\n")
    assert output("-L", on(plain, f'P.statement("lines@variables.c:{line_of("IN THE LOOP")}")')) == (
        place % ("statement", "lines", line_of("IN THE LOOP")) + " $count:int $calls:int $total:int $i:int $square:int\n")


def test_lines(plain, tmp_path):
    loop, start = line_of("IN THE LOOP"), line_of("APART int lines")
    counts = seen(f"""
        global n
        probe P.statement("lines@variables.c:{loop}-{loop + 1},{start + 3}") {{ n[0]++ }}
        probe P.statement("lines@*/variables.c+{loop - start}") {{ n[1]++ }}
        probe P.statement("lines@variables.c:{start + 2}").nearest {{ n[2]++ }}
        probe P.function("*@variables.c:{loop}") {{ n[3]++ }}
        probe P.statement("changed@variables.c:*") {{ n[4]++ }}
        probe end {{ foreach (k+ in n) print(n[k]) }}""", plain, tmp_path)
    assert counts == "73113"


def test_a_line_of_several_statements_fires_once(optimised, tmp_path):
    assert seen(f'probe P.statement("lines@variables.c:{line_of("A MACRO")}") {{ print($i) }}', optimised, tmp_path) == "012"


@pytest.mark.parametrize("script, expected", [
    ('P.function("handle") { print($idx) }', "which has $request:request_t* $index:int"),
    ('P.function("handle") { print($request->pth) }', "has no member 'pth'; did you mean 'path'?"),
    ('P.function("handle") { print($request->origin) }', "'struct point' is not a number"),
    ('P.function("handle") { print(&$index) }', "has no address here"),
    ('P.function("handle") { p = 1; print(p->x) }', "the type of 'p' in the probed program is not known"),
    ('P.function("handle") { $index = 1 }', "needs -g"),
    ('P.function("handle") { print(@entry($index)) }', "only in the .return probe of a function"),
    ('P.function("handle") { print(@cast(0, "nothing")->x) }', "has no type 'nothing'"),
    ('P.function("handle") { print(@cast(0, "a", "<absent.h>")->x) }', "cannot compile <absent.h>"),
    ('P.function("lines") { print($square) }', "no variable '$square'"),
    ('P.function("main") { print($wide->first) }', "'$wide' is optimised out at 0x"),
    ('P.function("hndle") { }', "did you mean 'handle'?"),
    ('P.function("handle@other.c") { }', "handle is in /"),
    ('P.function("handle").inline { }', "it is not inlined anywhere"),
    ('P.function("puts") { }', 'add .library("libc.so.6")'),
    ('P.statement("*@variables.c:2") { }', "the next line with code is"),
    ('P.statement("*@variables.c:x") { }', "'x' is not a line"),
    ('P.statement(3) { }', "no instruction of a function starts there"),
    ('P.library("libnone*").function("f") { }', 'has no library "libnone*"'),
    ('process.function("f") { }', "there is no program to look in"),
])
def test_errors(optimised, script, expected):
    assert expected in failure("-p2", "-e", "probe " + on(optimised, script))


def test_a_variable_without_debuginfo(build_target):
    assert "build it with -g" in failure("-e", 'probe process.function("handle") { print($index) }', "-c",
                                         build_target("variables"))


def test_an_array_is_not_written_whole(optimised):
    assert "an element at a time" in failure("-g", "-p2", "-e", on(optimised, 'probe P.function("handle") { $request->name = 1 }'))


def test_a_register_cannot_be_written_from_the_kernel(optimised):
    result = run("-g", "--runtime=bpf", "-p3", "-e", on(optimised, 'probe P.function("handle") { $index = 1 }'))
    assert result.returncode == 1 and "not available in the bpf runtime" in result.stderr


def test_a_bad_pointer_is_an_error_that_can_be_caught(optimised):
    script = 'probe process.function("handle") { try { print($request->next->next->low) } catch (why) { log(why) } }'
    assert "user copy fault at 0x10\n" in trace(script, optimised)


def test_a_marker_takes_types_from_its_program_and_else_from_the_kernel(host_bpf, build_target):
    script = """probe process.mark("leaf") {
        println(@cast_sizeof("timespec"), " ", @cast(task_current(), "task_struct")->pid != 0, " ",
                @defined(@cast(0, "sock", "<net/sock.h>")->sk_err)) }"""
    assert trace(script, build_target("stacks", "-g"), "sort") == "16 1 1\n"
