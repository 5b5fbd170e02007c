"""Names and values as Go, Rust and C++ have them, and thread-local variables."""
import re

import pytest

from harness import MACHINE, SUITE, command, failure, output, run, succeeded
from needs import USER_AND_BPF, needs

SOURCES = SUITE / "targets/functions"
OTHER_DIALECT = {"x86_64": "-mtls-dialect=gnu2", "arm64": "-mtls-dialect=trad"}[MACHINE]
OWN = 'probe process("%s").function("look") { printdln(" ", $shared_depth, $own->second, @var("errno", "libc")) }'


def check(tmp_path, script, *target, runtime="user"):
    expected = output(f"--runtime={runtime}", "-o", tmp_path / "seen", "-e", script, "-c", command(*target))
    assert (tmp_path / "seen").read_text() == expected != ""


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_go_values(build_go, tmp_path, runtime):
    check(tmp_path, """probe process.function("main.show") { printdln(" ", $name, @var("main.sold"), $numbers[1], $$parms$) }
        probe process.function("main.pass") { println($why$) }
        probe process.function("main.fail").return { println($return$) }""", build_go("values"), runtime=runtime)


@pytest.mark.parametrize("runtime", USER_AND_BPF)
@pytest.mark.parametrize("point", ['function("main.bump")', 'statement("main.bump@preempted.go:15")'])
def test_a_goroutine_that_is_preempted_at_a_site(build_go, tmp_path, point, runtime):
    check(tmp_path, f"global n probe process.{point} {{ n++ }} probe end {{ println(n) }}", build_go("preempted"), runtime=runtime)


def test_rust_values(tmp_path):
    output("-g", "-o", tmp_path / "values", SOURCES / "values.rs", program="/usr/bin/rustc")
    check(tmp_path, """probe process.function("values::texts") { printdln(" ", $name, $name$, $owned$, $list$, $names$, $list[1]) }
        probe process.function("values::letters") { printdln(" ", $plain$, $wide$) }
        probe process.function("values::choices") { printdln(" ", $maybe$, $niche$, $event$, $outcome$) }""", tmp_path / "values")


@pytest.mark.parametrize("mangling", [[], ["-Csymbol-mangling-version=v0"]], ids=["default", "v0"])
def test_rust_names(tmp_path, mangling):
    output(*mangling, "-o", tmp_path / "values", SOURCES / "values.rs", program="/usr/bin/rustc")
    stack = output("-e", 'probe process.function("texts") { println(fold_ustack(ubacktrace())) }', "-c", tmp_path / "values")
    assert re.search(r";std::rt::lang_start\S*::\{+closure.*;values::main;values::texts\n", stack) and not re.search(r"\$|_R|_ZN", stack)


def test_cxx_strings(build_target, tmp_path):
    check(tmp_path, 'probe process.function("greet") { printdln(" ", $name[0], $name$, $part$, $letter$, $letter->to) }',
          build_target("strings", "-g"))


@pytest.mark.parametrize("name", ["greet", "post::Office::greet", "Office<int>::greet", "gree?"])
def test_short_names_without_debuginfo(build_target, name):
    assert '"post::Office<int>::greet"' in output("-l", f'process("{build_target("strings")}").function("{name}")')


@pytest.mark.parametrize("mode", ["exe", "pie"])
def test_stripped_go_is_as_whole_go(build_go, tmp_path, mode):
    script = """probe process.function("main.price"), process.statement("main.main@conventions.go:35") {
            printdln(" ", ppfunc(), fold_ustack(ubacktrace()), usymfileline(uaddr()))
        }
        probe process.function("main.price").return { printdln(" ", @entry(long_arg(2)), returnval()) }
        probe process.function("runtime.check.abi0").return { println(@entry("called by assembly")) }"""
    for name, flags in ("whole", []), ("stripped", ["-ldflags=-s -w"]):
        output("-e", script, "-o", tmp_path / name, "-c", build_go("conventions", f"-buildmode={mode}", *flags))
    text = (tmp_path / "stripped").read_text()
    assert text == (tmp_path / "whole").read_text().replace("goexit.abi0", "goexit") and "\n6 46\n" in text and "by assembly\n" in text
    assert re.search(r" runtime.goexit;runtime.main;main.main;main.price \S+/conventions.go:11\n", text)


@pytest.mark.parametrize("flags", [["-DMAIN"], ["-DMAIN", "-no-pie"]], ids=" ".join)
def test_thread_local_variables_of_a_program(build_target, tmp_path, flags):
    program = build_target("own_variables", "-g", *flags)
    check(tmp_path, OWN % program, program)


@pytest.mark.parametrize("flags", [[], ["-ftls-model=initial-exec"], [OTHER_DIALECT], ["-fvisibility=protected"]], ids=" ".join)
def test_thread_local_variables_of_a_library_that_is_opened(build_target, tmp_path, flags):
    library = build_target("own_variables", "-g", "-shared", "-fPIC", "-D_Alignas(n)=", *flags)
    check(tmp_path, OWN % library, "/usr/bin/python3", "-c", f"import ctypes; ctypes.CDLL('{library}').run()")


def test_thread_local_variables_in_the_kernel(in_kernel, build_target):
    program = build_target("own_variables", "-g", "-DMAIN")
    script = f'probe process("{program}").function("look") {{ printdln(" ", $shared_depth, $own->second) }}'
    assert sorted(re.findall(r"^\d -\d$", succeeded(in_kernel(script, "-c", program)), re.M)) == ["4 -1", "5 -2", "6 -3"]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_results_that_an_optimiser_has_changed(build_target, compiler):
    program = build_target("changed", "-g", compiler=compiler)
    script = """probe process.function("pick").return { printdln(" ", "pick", $return->first, $return->third) }
        probe process.function("heard").return { println("heard ", $return) }"""
    lines = output("-e", script, "-c", program).splitlines()
    assert (lines.count("pick 101 103"), lines.count("heard 3")) == (2, 2)


def test_a_result_that_nobody_reads_is_refused(build_target):
    script = 'probe process.function("unheard").return { println($return) }'
    assert "is used by no caller" in failure("-e", script, "-c", build_target("changed", "-g"))


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_a_function_that_runs_on_into_the_next(build_target, runtime):
    script = 'global n probe process("libc").function("__memcpy_chk").return { n++ } probe end { println(n) }'
    assert "10" in output(f"--runtime={runtime}", "-e", script, "-c", build_target("changed", "-g")).splitlines()


@pytest.mark.parametrize("runtime", USER_AND_BPF)
@pytest.mark.parametrize("tunables", ["", "glibc.cpu.hwcaps=-ERMS,-AVX512F,-AVX512VL"], ids=["usual", "no-erms"])
def test_a_call_that_ends_in_another_function_is_no_return_of_that(build_target, tunables, runtime):
    """Without ERMS, one version of memcpy() also ends in another."""
    points = [f'process("libc").function("{name}"){suffix}' for name in ["memcpy", "mempcpy"] for suffix in [".call", ".return"]]
    script = "".join(f"probe {point} {{ n[{index}]++ }}" for index, point in enumerate(points))
    script += 'global n probe end { printdln(" ", n[0], n[1], n[2], n[3]) }'

    def counts(*calls):
        target = command("env", f"GLIBC_TUNABLES={tunables}", build_target("copies"), *calls)
        return [int(count) for count in output(f"--runtime={runtime}", "-e", script, "-c", target).split()]
    calls, returns, *others = (more - fewer for more, fewer in zip(counts(300, 500), counts(100, 100)))
    assert calls == returns >= 200 and others == [400, 400]


@needs("x86_64")
@pytest.mark.parametrize("runtime", USER_AND_BPF)
@pytest.mark.parametrize("result", ["returnval()", "returnval() - @entry(long_arg(1)) + @entry(long_arg(1))"], ids=["plain", "entry"])
def test_calls_that_end_in_a_nameless_part_or_another_function(build_target, tmp_path, result, runtime):
    check(tmp_path, f"""global sums probe process.function("end_*").return {{ sums[ppfunc()] <<< {result} }}
        probe end {{ foreach (name+ in sums) printdln(" ", name, @count(sums[name]), @sum(sums[name])) }}""",
          build_target("joined"), runtime=runtime)


@needs("x86_64")
def test_a_function_without_bounds_has_no_return_probe(build_target):
    assert "says where it ends" in failure("-e", 'probe process.function("unbounded").return { }', "-c", build_target("joined"))


@pytest.mark.parametrize("flag", ["-pie", "-static"])
def test_the_code_that_runs_at_the_start_and_the_end_returns(build_target, flag):
    script = 'probe process.function("_init").return, process.function("_fini").return { println(ppfunc()) }'
    assert output("-e", script, "-c", command(build_target("copies", flag), 0, 0)) == "_init\n_fini\n"


def test_a_function_of_the_vdso_is_refused():
    assert "runs in the vDSO" in failure("-p2", "-e", 'probe process("libc").function("gettimeofday") { }')


@pytest.mark.parametrize("is_separate", [False, True])
def test_debuginfo_in_zstd(build_target, tmp_path, is_separate):
    program = build_target("own_variables", "-g", "-DMAIN")
    output("--compress-debug-sections=zstd", *["--only-keep-debug"] * is_separate, program, tmp_path / "packed", program="objcopy")
    if is_separate:
        output("--strip-all", "--add-gnu-debuglink=packed", program, "bare", program="objcopy", cwd=tmp_path)
    assert "ZSTD" in run("-t", tmp_path / "packed", program="readelf").stdout
    copy = tmp_path / ("bare" if is_separate else "packed")
    check(tmp_path, OWN % copy, copy)
