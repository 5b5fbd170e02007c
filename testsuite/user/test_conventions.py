"""Arguments and results are read by the convention of the function's own language, or refused."""
import pytest

from harness import COMPILERS, MACHINE, SUITE, failure, output
from needs import USER_AND_BPF

C = r"""
    probe process.function("of_floats").return { printf("%g %g %g %g %g\n", $point->x, $point->z, $by, $return->x, $return->z) }
    probe process.function("of_doubles").return {
        printf("%g %g %g\n", $all->values[2], $return->values[0], $return->values[2])
    }
    probe process.function("of_both").return {
        printf("%g %d %d %g %d\n", $pair->real, $pair->whole, $after, $return->real, $return->whole)
    }
    probe process.function("of_many").return {
        printf("%d %d %d %d %d %d %.17g\n", $g, $pair->whole, $large->words[4], $last, $return->words[1], $return->words[4], $third)
    }"""
RUST = """
    probe process.function("conventions::pair").return { printdln(" ", "pair", $by, $return->x, $return->y) }
    probe process.function("conventions::mixed").return { printdln(" ", "mixed", $return->small, $return->large) }
    probe process.function("conventions::triple").return { printdln(" ", "triple", $return->a, $return->b, $return->c) }
    probe process.function("conventions::large").return { printdln(" ", "large", $number, $return->first, $return->last) }
    probe process.function("conventions::optional") { println("optional ", $number) }
    probe process.function("conventions::wide") { println("wide ", $number) }
    probe process.function("conventions::after") {
        printdln(" ", "after", user_string_n($name->data_ptr, $name->length), $point->y, $flag, $whole->last, $number)
    }
    probe process.function("foreign").return { printdln(" ", "foreign", $number, $return->x, $return->y) }"""
GO = """
    probe process.function("main.price").return {
        printdln(" ", "price", $count, $unit, $item->len, @entry(long_arg(1)), @entry(int_arg(2)), @entry(long_arg(4)), $return)
    }
    probe process.function("main.(*Shop).Sell").return { printdln(" ", "Sell", $point->Y, $extra, $moved->X, $return->Y, $total) }
    probe process.function("main.(*Branch).Sell").return { println("Branch ", register("THIRD")) }
    probe process.function("main.onStack").return { printdln(" ", "onStack", $list[2], $number, $return[0], $return[1]) }"""
THIRD_OF_GO, REGISTERS_OF_GO = {"x86_64": ("rcx", 9), "arm64": ("x2", 16)}[MACHINE]


@pytest.fixture(scope="module")
def rust(public_folder):
    output("-g", "-o", public_folder / "rust_conventions", SUITE / "targets/functions/conventions.rs", program="/usr/bin/rustc")
    return public_folder / "rust_conventions"


@pytest.fixture(scope="module")
def go(build_go):
    return build_go("conventions")


def check(runtime, script, program, tmp_path):
    expected = output(f"--runtime={runtime}", "-o", tmp_path / "seen", "-e", script, "-c", program)
    assert (tmp_path / "seen").read_text() == expected != ""


@pytest.mark.parametrize("compiler, level", zip(COMPILERS, ["-O0", "-O2"]))
def test_c(build_target, compiler, level, tmp_path):
    check("user", C, build_target("aggregates", "-g", level, compiler=compiler), tmp_path)


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_rust(rust, runtime, tmp_path):
    check(runtime, RUST, rust, tmp_path)


@pytest.mark.parametrize("function", ["optional", "wide"])
def test_a_result_whose_place_rust_has_changed_is_refused(rust, function):
    script = f'probe process("{rust}").function("conventions::{function}").return {{ println(&$return) }}'
    assert "'$return' is not in a known place" in failure("-p2", "-e", script)


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_go(go, runtime, tmp_path):
    check(runtime, GO.replace("THIRD", THIRD_OF_GO), go, tmp_path)


def test_a_numbered_argument_on_the_stack_of_go_is_an_error(go):
    script = f'probe process.function("main.price") {{ println(long_arg({REGISTERS_OF_GO + 1})) }}'
    assert "has that value on its stack" in failure("-e", script, "-c", go)
