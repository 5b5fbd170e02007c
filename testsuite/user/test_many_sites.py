"""A wildcard with over a thousand sites, which on bpf are attached in batches."""
import pytest

from harness import command, run
from machines import by_machine
from needs import needs

SITES = range(1000, 2200)
BATCHES = needs("inherited-uprobes")  # which came with the same release of Linux


@pytest.fixture
def many_sites(build_target):
    return build_target("many_sites", "-O1")


def counting(program, pattern="site_*"):
    return f"""global n probe process("{program}").function("{pattern}") {{ n[ppfunc(), long_arg(1)]++ }}
               probe end {{ foreach ([name+, number] in n) printdln(" ", name, number, n[name, number]) }}"""


def each_site(times, sites=SITES):
    return "".join(f"site_{number} {number} {times}\n" for number in sites)


@pytest.mark.parametrize("runtime", ["user", pytest.param("bpf", marks=BATCHES)])
def test_each_site_is_counted_in_every_process(many_sites, runtime):
    ways = ["here", "thread", "fork", "vfork", "exec", "thread-exec", "fork", "here"]
    result = run(f"--runtime={runtime}", "-e", counting(many_sites), "-c", command(many_sites, *ways))
    assert (result.returncode, result.stdout) == (0, each_site(len(ways))), result.stderr
    refusals = by_machine(x86_64=3, arm64=0) if runtime == "bpf" else 0
    assert result.stderr.count("the kernel cannot probe the instruction there") == result.stderr.count("\n") == refusals


@pytest.mark.parametrize("runtime", ["user", pytest.param("bpf", marks=BATCHES)])
def test_a_loop_to_the_entry_is_no_call(many_sites, runtime):
    script = f"""global n probe process("{many_sites}").function("*") {{ n[ppfunc()]++ }}
                 probe end {{ printdln(" ", n["circle_near"], n["circle_far"], n["call_all"]) }}"""
    result = run(f"--runtime={runtime}", "-e", script, "-c", command(many_sites, "here", "thread", "fork"))
    assert (result.returncode, result.stdout) == (0, "3 3 3\n"), result.stderr


@BATCHES
def test_the_handlers_of_one_site_run_in_order(many_sites):
    point = f'process("{many_sites}").function("site_[12]*")'
    script = f"""global order, n probe {point} {{ order = "a" }}
                 probe process("{many_sites}").function("site_*7") {{ order .= "b" }}
                 probe {point} {{ order .= "c" }}
                 probe {point}.return {{ n[order]++ }}
                 probe end {{ foreach (text+ in n) printdln(" ", text, n[text]) }}"""
    result = run("--runtime=bpf", "-e", script, "-c", command(many_sites, "here"))
    assert (result.returncode, result.stdout, result.stderr) == (0, "abc 120\nac 1080\n", "")


@BATCHES
@pytest.mark.slow
def test_a_process_that_loses_its_first_thread(many_sites, build_target):
    """The sites in the other program only make them many. Those of the orphan are slow to remove."""
    script = counting(many_sites, "site_10[0-6]?") + f' probe process("{build_target("many_sites", "-O0")}").function("*") ? {{ }}'
    result = run("--runtime=bpf", "-e", script, "-c", command(many_sites, "here", "orphan", "fork", "vfork", "here"))
    assert (result.returncode, result.stdout) == (0, each_site(5, range(1000, 1070))), result.stderr
