"""Uprobes on five-byte nops, which Linux turns into calls from 6.18 on."""
from harness import output, run
from needs import kernel_release, needs

pytestmark = needs("x86_64")
SUMS = "10 10 10 10 10\n" * 4


def test_the_sums_and_the_counts(in_kernel, build_target):
    program = build_target("long_nops")
    points = ", ".join(f'process("{program}").mark("{name}")' for name in ["plain", "twice", "before_loop", "loop_head"])
    script = f'global n probe {points} {{ n[$$name] += $arg1 }} probe end {{ foreach (name+ in n) printf("%s=%d ", name, n[name] / 7) }}'
    result = in_kernel(script, "-c", program)
    assert (result.stdout, result.stderr) == (SUMS + "before_loop=4 loop_head=12 plain=4 twice=4 ", "")


@needs("bpf")
def test_a_nop_with_no_neighbour_that_runs_as_often(build_target):
    arguments = ["-e", 'global n probe process.mark("between") { n++ } probe end { println(n) }', "-c", build_target("long_nops")]
    result = run("--runtime=bpf", *arguments)
    if kernel_release() < (6, 18):
        assert result.stdout == SUMS + "4\n"
    else:
        assert result.returncode == 1 and "it is a five-byte nop" in result.stderr
    assert output("--runtime=user", *arguments) == SUMS + "4\n"
