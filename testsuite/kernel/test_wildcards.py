"""The points of a wildcard in the kernel share a handler, and each still knows what is its own."""
import re

import pytest

from guest import GUEST_RUNTIMES
from harness import MINE, command, succeeded
from needs import unmet


def test_tracepoints_know_their_names(in_kernel):
    script = f"""probe process_event = kernel.trace("sched_process_ex*") {{ }}
                 probe process_event {{ {MINE} printdln(" ", $$name, pp(), pn(), $$parms =~ "^p=0x[0-9a-f]+") }}"""
    assert succeeded(in_kernel(script, "-c", "true")) == "".join(
        f'sched_process_{event} kernel.trace("sched_process_{event}") process_event 1\n' for event in ("exec", "exit"))


def test_an_error_names_its_own_point(in_kernel):
    result = in_kernel(f'probe kernel.trace("sched_process_ex*") {{ {MINE} if ($$name =~ "exit") error("no") }}', "-c", "true")
    assert (result.returncode, "sched_process_exit" in result.stderr, "sched_process_exec" in result.stderr) == (1, True, False)


@pytest.mark.parametrize("runtime", GUEST_RUNTIMES)
def test_a_call_graph(guest, build_target, runtime):
    """Each function is also probed by its own name, which gives it a handler of its own."""
    points = {"many": 'kernel.function("*sys_write"), kernel.function("vfs_writ?")',
              "one": 'kernel.function("ksys_write"), kernel.function("vfs_write")'}
    script = "".join(f"""probe {point.replace('")', '").call')} {{ {MINE} printdln(" ", "{name}", "->", ppfunc(), $$parms) }}
                         probe {point.replace('")', '").return')} {{ {MINE} printdln(" ", "{name}", "<-", ppfunc(), $$return) }}"""
                     for name, point in points.items())
    text = succeeded(guest.run_bundle(guest.compile(runtime.split("-")[1], "-e", script), "-c", command(build_target("writes"), 1)))
    many, one = (re.findall(rf"^{name} (.. (?:ksys|vfs)_write .*)", text, re.MULTILINE) for name in points)
    assert many == one
    assert re.fullmatch(r"-> ksys_write fd=0x[78] buf=0x\w+ count=0x3", many[0]) and many[-1] == "<- ksys_write return=0x3"


@pytest.mark.parametrize("runtime", GUEST_RUNTIMES)
def test_arguments_on_the_stack(guest, runtime):
    """These take a kprobe."""
    script = "".join(f'probe kernel.function("{name}").call {{ {MINE} printdln(" ", "{name}", ppfunc(), $$parms) }}'
                     for name in ("do_mma?", "do_mmap"))
    text = succeeded(guest.run_bundle(guest.compile(runtime.split("-")[1], "-e", script), "-c", "true"))
    many, one = ([line.split()[1:] for line in text.splitlines() if line.startswith(name)] for name in ("do_mma? ", "do_mmap "))
    assert many == one
    assert one[0][0] == "do_mmap" and one[0][-1].startswith("uf=0x") and len(one[0]) > 8


@pytest.fixture
def in_batches(guest):
    """Gives the output, and how many entries and returns were in batches."""
    if "FPROBE" not in guest.config:
        unmet("the guest's kernel has no fprobes; Debian's 6.12 for x86-64 has")

    def run_script(script, *target):
        result = guest.run_bundle(guest.compile("bpf", "-e", script), "-v", "-c", command(*target))
        assert result.returncode == 0 and "skipped" not in result.stderr, result.stderr
        batches = re.findall(r"the (\w+) of (\d+) functions: using kprobe_multi", result.stderr)
        return result.stdout, {kind: int(count) for kind, count in batches}
    return run_script


def test_many_functions_in_a_batch(in_batches, workload):
    """The workload sleeps 20 times, and makes 70 calls of close that fail. A function with two probes keeps their order."""
    script = f"""global calls, results, order
        probe kernel.function("__x64_sys_*").call {{ {MINE} calls[ppfunc(), probefunc()]++; if (ppfunc() =~ "sys_close$") order = "1" }}
        probe kernel.function("__x64_sys_*").return {{ {MINE} results[ppfunc(), $return < 0]++ }}
        probe kernel.function("__x64_sys_close") {{ {MINE} order .= "2" }}
        probe end {{ printdln(" ", calls["__x64_sys_nanosleep", "__x64_sys_nanosleep"], results["__x64_sys_close", 1], order) }}"""
    text, batched = in_batches(script, workload, "calls")
    assert text == "20 70 12\n" and min(batched["entries"], batched["returns"]) > 250


def test_entry_values_and_arguments_in_a_batch(in_batches, workload):
    script = f"""global results probe kernel.function("__x64_sys_*").return {{
            {MINE} results[ppfunc(), $return < 0, @entry(ppfunc()) == ppfunc() && @entry(pointer_arg(1)) < 0]++ }}
        probe end {{ println(results["__x64_sys_close", 1, 1]) }}"""
    text, batched = in_batches(script, workload, "calls")
    assert text == "70\n" and min(batched["entries"], batched["returns"]) > 250


def test_all_of_a_module_in_a_batch(guest, in_batches, workload):
    guest.load_modules("crc32c_generic", "ext4")
    script = """global n probe module("ext4").function("*").call { if (target_set_pid(pid())) n[ppfunc()]++ }
        probe end { println(n["ext4_init_fs_context"]) }"""
    text, batched = in_batches(script, "sh", "-c", "busybox mount -t ext4 /dev/vda /tmp || true")
    assert int(text) > 0 and batched["entries"] > 700
