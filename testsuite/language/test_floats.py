"""Floats, against C's. Each runtime has them from the same integer code, since neither BPF nor the kernel may use the FPU."""
import pytest

from harness import MINE, command, output, succeeded, trace
from machines import by_machine
from needs import USER_AND_BPF

COMPARE = """
    global offers, wrong
    @define field(name) %( @cast(at, "answers", "PROGRAM")->@name %)
    function same(what, found, wanted) {
        if (float_to_bits(found) != float_to_bits(wanted) && (found == found || wanted == wanted) && wrong++ < 5)
            printf("%s: %x, not %x\\n", what, float_to_bits(found), float_to_bits(wanted))
    }
    function same_text(found, wanted) { if (found != wanted && wrong++ < 5) printf("%s, not %s\\n", found, wanted) }
    probe POINT {
        left = @field(left); right = @field(right); digits = @field(precision)
        same("+", left + right, @field(sum)); same("-", left - right, @field(difference))
        same("*", left * right, @field(product)); same("/", left / right, @field(quotient))
        same("%", left % right, @field(remainder)); same("root", float_sqrt(left < 0 ? -left : left + 0), @field(root))
        same("long", long_to_float(float_to_bits(right)), @field(from_long))
        wrong += float_to_long(left) != @field(whole) || (left > right) - (left < right) != @field(order)
        same_text(sprintf("%.*e", digits, left), user_string(@field(scientific)))
        same_text(sprintf("%+012.*g", digits, right), user_string(@field(general)))
        same_text(sprintf("%.*f", digits, @field(sum)), user_string(@field(fixed)))
        if (offers++ % 16 == 0) {
            same("read", string_to_float(user_string(@field(exact))), left)
            same("shortest", string_to_float(sprint(left)), left)
        }
    }
    probe end { printdln(" ", offers, wrong) }"""
COUNTS = pytest.mark.parametrize("count", [3000, pytest.param(1_000_000, marks=pytest.mark.soak)])


@pytest.fixture(scope="module")
def floats(build_target):
    return build_target("floats", "-g", "-Wl,--no-as-needed", "-lm")


def comparison(program, point):
    return COMPARE.replace("PROGRAM", str(program)).replace("POINT {", point)


@COUNTS
def test_random_doubles_in_the_target(floats, count):
    assert trace(comparison(floats, 'process.function("offer") { at = $answers'), floats, count) == f"{count} 0\n"


@COUNTS
def test_random_doubles_in_the_kernel(floats, count, in_kernel):
    script = comparison(floats, f"syscall.ioctl {{ {MINE} at = argp")
    for done in range(0, count, 20_000):
        part = min(count, 20_000)
        assert succeeded(in_kernel(script, "-c", command(floats, part, done))) == f"{part} 0\n"


def test_a_targets_floats_are_read_as_floats(floats, tmp_path):
    """arm64 passes a long double in a register, where it cannot be read."""
    wide, shown = by_machine(x86_64=("$wide", "4.0"), arm64=("4.0", "?"))
    output("-o", tmp_path / "seen", "-c", floats, "-e", f'probe process.function("scale") {{ wide = {wide};' + """
                                          printdln(" ", $tax > 2, $tax$, $by * $tax, wide, $$parms) }
        probe process.mark("scaled") { printdln(" ", bits_to_float(fp32_to_fp64($arg1)), fp_to_string($arg2, 3), $arg2 == 1.25) }
        probe process.function("scale").return { printdln(" ", $return, fp_to_string(fp32_to_fp64($return), 1), @entry($tax) / 2) }""")
    assert (tmp_path / "seen").read_text().splitlines() == [
        f"0 1.25 1.875 4.0 by=1.5 tax=1.25 wide={shown}", "1.5 1.250 1", "7.5 7.5 0.625"]


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_floats_in_memory(floats, runtime):
    script = 'probe process.function("main") { printdln(" ", $reading$$, $reading->level, $reading->history[1], $reading->wide * 2) }'
    assert output(f"--runtime={runtime}", "-e", script, "-c", command(floats, 0)) == (
        "{.level=0.1, .history=[-2.5, ...], .wide=3.25} 0.10000000149011612 1e+300 6.5\n")


def test_assigning_to_a_float(floats):
    script = 'probe process.function("scale") { $reading->level += 2; $reading->level *= 0.5 }'
    assert output("-g", "-e", script, "-c", floats) == "7.5 1.05\n"


def test_a_float_option_and_json():
    assert output("-G", "rate=-2.5e3", "-e", "global rate = 1.0 probe oneshot { println(rate) }") == "-2500.0\n"
    assert '"value":0.5' in output("--format=json", "-e", "global half probe oneshot { half = 1 / 2.0 }").replace(" ", "")
