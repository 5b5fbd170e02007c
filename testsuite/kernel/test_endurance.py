"""Ten minutes on each runtime, with exact counts and flat memory. `make soak TESTS='-n0 -s -k endurance'` shows the figures."""
import concurrent.futures
import os
import pathlib
import statistics

import pytest

from guest import Guest
from harness import BUILD, TIMEOUT, command, controller_of, output, run, start, succeeded, wait_until
from needs import needs

SECONDS = int(os.environ.get("TSCRIPT_SOAK_SECONDS", "600"))
# Each key is new, so the keys of a whole run would fill the budget many times over.
SCRIPT = """
    global by_name, current, numbers, returns, calls, requests, sum
    probe process("%(program)s").mark("request") {
        by_name[user_string($arg2)] += $arg1; numbers <<< $arg1; current[tid()] = $arg1; println($arg1)
    }
    probe process("%(program)s").function("serve").return {
        returns += $return == current[tid()] + 1 && $return == @entry($number) + 1; delete current[tid()]
    }
    %%( runtime != "dyninst" %%? probe syscall.getppid { if (execname() == "paced") calls++ } %%)
    probe timer.ms(500), end {
        foreach (value = name in by_name) { requests++; sum += value }
        delete by_name
    }
    probe end(1) {
        printdln(" ", requests, sum, @count(numbers), @sum(numbers), returns, %%( runtime != "dyninst" %%? calls %%: requests %%))
    }"""
# A line for each sample: of the controller, the supervisor and the target, the KiB of their own and the numbers of mappings and
# descriptors; and then the kernel's own KiB. Pages of files come and go as the kernel likes, and are left out. Only builtins run, as a new
# program is slow in the guest.
WATCH = """
    %(run)s >%(folder)s/fired & controller=$!
    exec 3<> <(:)
    while read -t %(pause)s -u 3; [[ -e /proc/$controller ]]; do
        line= next=$controller
        for process in controller supervisor target; do
            own=0
            while read name size _; do [[ $name == @(RssAnon|RssShmem|VmSwap): ]] && ((own += size)); done </proc/$next/status
            line+=" $own"
            mapfile maps </proc/$next/maps; descriptors=(/proc/$next/fd/*); line+=" ${#maps[@]} ${#descriptors[@]}"
            for child in $(</proc/$next/task/$next/children); do [[ $(</proc/$child/comm) == ts-janitor ]] || next=$child; done
        done 2>/dev/null
        while read name size _; do [[ $name == @(SUnreclaim|VmallocUsed): ]] && line+=" $size"; done </proc/meminfo
        echo $line
    done
    wait $controller"""
# How much each may grow. A thread or child that is there for a moment has a stack and a descriptor.
GROWTH = {**{f"{process} {what}": most for process in ("controller", "supervisor", "target")
             for what, most in (("KiB", 128), ("mappings", 2), ("descriptors", 2))}, "slab KiB": 512, "vmalloc KiB": 128}


def watch(shell, folder, runner, bundle, program, seconds, hits):
    """Checks the counts, and returns the number of requests and the samples of each quantity."""
    steps = WATCH % {"run": command(runner, bundle, "-o", folder / "printed", "-c", command(program, seconds, hits)), "folder": folder,
                     "pause": seconds / 60}
    samples = [[int(word) for word in line.split()] for line in succeeded(shell(steps, seconds + TIMEOUT)).splitlines()]
    requests, total = map(int, (folder / "fired").read_text().split())
    *printed, counted = (folder / "printed").read_text().splitlines()
    assert counted == f"{requests} {total} {requests} {total} {requests} {requests}"
    assert sorted(map(int, printed)) == list(range(requests))
    return requests, dict(zip(GROWTH, zip(*[sample for sample in samples if len(sample) == len(GROWTH)])))


def in_process(program, folder, seconds):
    bundle = output("-w", "-p4", "--runtime=user", "--memory=16M", "-m", folder / "soak", "-e", SCRIPT % {"program": program}).strip()
    requests, samples = watch(lambda steps, limit: run("-c", steps, program="bash", timeout=limit), folder, BUILD / "tscript-run", bundle,
                              program, seconds, 250)
    return requests, {name: values for name, values in samples.items() if not name.startswith(("slab", "vmalloc"))}


def in_guest(program, shared, runtime):
    guest = Guest(shared)
    try:
        bundle = guest.compile(runtime, "--memory=4M", "-e", SCRIPT % {"program": program})
        result = watch(guest.shell, guest.folder, guest.runner, bundle, program, SECONDS, 10)
        guest.check_log()
        return result
    finally:
        guest.stop()


@pytest.fixture
def paced(build_target):
    return build_target("paced", "-g", "-static")


def test_two_seconds_of_it(paced, tmp_path):
    requests, _ = in_process(paced, tmp_path, 2)
    assert requests >= 750


def test_bpf_lets_go_of_processes_that_have_ended(host_bpf, hits):
    steps = f"for turn in $(seq 10); do {hits} 1 1; done; echo ended; cat"
    with start("--runtime=bpf", "-e", 'global n probe process.mark("hit") { n++ }', "-c", steps) as process:
        assert process.stdout.readline() == "ended\n"
        descriptors = pathlib.Path(f"/proc/{controller_of(process)}/fdinfo")
        wait_until(lambda: not run("-rs", "link_type", descriptors, program="grep").stdout)
        assert process.communicate() == ("n=10\n", "")


def test_a_module_lets_go_of_processes_that_have_ended(guest, build_target):
    """Each process gets 67 uprobes, and the module allocates about a KiB for each."""
    bundle = guest.compile("kmod", "-e", 'global n probe process.mark("value") { n++ }')
    steps = f"""look() {{ awk '/^kmalloc-[12]k / {{ sum += $2 }} END {{ print sum }}' /proc/slabinfo; }}
                for turn in $(seq 8); do {build_target("operands", "-static")} >/dev/null; [ $turn = 1 ] && look; done; look"""
    before, after, counted = succeeded(guest.run_bundle(bundle, "-c", command("sh", "-c", steps))).split()
    assert counted == f"n={8 * 67}" and int(after) - int(before) < 3 * 67


@pytest.mark.soak
@needs("guest")
def test_every_runtime_at_once(paced, public_folder, tmp_path):
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        runs = {"user": pool.submit(in_process, paced, tmp_path, SECONDS),
                **{runtime: pool.submit(in_guest, paced, public_folder, runtime) for runtime in ("bpf", "kmod")}}
    grown = []
    for runtime, future in runs.items():
        requests, samples = future.result()
        print(f"\n{runtime}: {requests} requests in {SECONDS} s, all counted")
        assert samples
        for name, values in samples.items():
            # The first fifth is for warming up: a ring's pages, for one, come into use as it fills.
            fifth = len(values) // 5
            early, late = statistics.median_low(values[fifth:2 * fifth]), statistics.median_low(values[-fifth:])
            print(f"  {name:24} {early:7} {late:7}")
            grown += [(runtime, name, values)] * (late - early > GROWTH[name])
    assert grown == []
