"""Wildcards that match thousands of functions. Nothing is cached."""
import functools
import pathlib
import shutil
from collections.abc import Callable

from common import UNCACHED, Case, Timed, add_up, capture, check_count, judge, measure, milliseconds, program, show, timed
from peers import bpftrace, unpacked

ROUNDS = 3
CALLS = 1000
# These call no other, and have no second name, which bpftrace would count again.
IN_LIBC, IN_LLVM = "__ctype_get_mb_cur_max", "LLVMIsMultithreaded"
SPARE_CALLS = 30  # printing a longer time takes a few more


def library_path(name: str) -> pathlib.Path:
    return pathlib.Path(capture("gcc", f"-print-file-name={name}").strip()).resolve()


def private_libc(build: pathlib.Path) -> tuple[pathlib.Path, pathlib.Path]:
    """A copy, and a workload that calls it. No uprobe in that copy can reach another program."""
    folder = build / "bench-libc"
    folder.mkdir(exist_ok=True)
    library = pathlib.Path(shutil.copy(library_path("libc.so.6"), folder))
    return library, program(build, "libc-calls", "loop.c", f'-DLIBRARY="{IN_LIBC}"', f"-Wl,-rpath,{folder}")


def every_function(build: pathlib.Path, library: pathlib.Path, loop: pathlib.Path, runtime: str, handler: str, report: str,
                   calls: int) -> list[object]:
    return [*UNCACHED, build / "tscript", f"--runtime={runtime}", "-c", f"'{loop}' {calls}", "-e",
            f'global n probe process("{library}").function("*") {{ {handler} }} probe end {{ println("count ", {report}) }}']


def count_of(run: Timed) -> int:
    return add_up(r"(?:count|@n:) (\d+)", run.text)


def wildcard(build: pathlib.Path) -> bool:
    """bpftrace spends most of its time waiting for the kernel, so tscript must match both that and its CPU time. The calls outside
    the loop are found by a run with no turns."""
    library, loop = private_libc(build)
    theirs = f"config = {{ max_probes = 100000; missing_probes = ignore }} uprobe:{library}:* {{ @n = count(); }}"
    ways: dict[str, Callable[[int], list[object]]] = {
        runtime: functools.partial(every_function, build, library, loop, runtime, "n++", "n") for runtime in ("user", "bpf")}
    ways["bpftrace"] = lambda calls: [*bpftrace(build), "-c", f"{loop} {calls}", "-e", theirs]
    idle = {name: count_of(timed(*way(0))) for name, way in ways.items()}
    runs: dict[str, list[Timed]] = {name: [] for name in ways}
    for _ in range(ROUNDS):
        for name, way in ways.items():
            runs[name].append(timed(*way(CALLS)))
            counted = count_of(runs[name][-1]) - idle[name]
            # Under a wildcard, bpftrace 0.27 counts each call of this function twice.
            check_count(name, counted // 2 if name == "bpftrace" and counted >= 2 * CALLS else counted, CALLS, spare=SPARE_CALLS)
    verdicts = []
    for title, field in ("CPU time", "cpu"), ("elapsed time", "elapsed"):
        print(f"Start and end with every function of libc: {title}")
        median = {name: show(name, [getattr(run, field) for run in runs[name]], "ms") for name in ways}
        verdicts += [judge(median[name] / median["bpftrace"], at_most=1, name=name) for name in ("user", "bpf")]
    return all(verdicts)


def wildcard_large(build: pathlib.Path) -> bool:
    def for_each_site(library: pathlib.Path, loop: pathlib.Path, called: str) -> Callable[[], float]:
        command = every_function(build, library, loop, "user", "n[ppfunc()]++", f'n["{called}"]', CALLS)
        sites = add_up(r"of (\d+) sites can be armed", capture("sh", "-c", '"$@" -v 2>&1', "sh", *command))
        print(f"({library.name} has {sites:,} sites)", flush=True)

        def way() -> float:
            run = timed(*command)
            check_count("tscript", count_of(run), CALLS)
            return run.elapsed * 1000 / sites
        return way

    llvm = library_path("libLLVM-19.so")
    median = measure("Start and end with every function of a library, on user: time for each site", "µs", {
        "libc": for_each_site(*private_libc(build), IN_LIBC),
        "libLLVM": for_each_site(llvm, program(build, "llvm-calls", "loop.c", f'-DLIBRARY="{IN_LLVM}"', llvm), IN_LLVM)}, ROUNDS)
    return judge(median["libLLVM"] / median["libc"], at_most=1)


def wildcard_compile(build: pathlib.Path) -> bool:
    """For Debian's kernel. Nothing is loaded."""
    root = unpacked(build, "kernel")
    options = ["--runtime=bpf", "-r", root.name, "--sysroot", root]
    scripts = {"a count": "global n probe POINT { n[ppfunc()]++ }",
               "a call graph": r"""probe POINT.call { printf("%s-> %s\n", thread_indent(1), ppfunc()) }
                                   probe POINT.return { printf("%s<- %s\n", thread_indent(-1), ppfunc()) }"""}
    points = {"one": 'module("ext4").function("ext4_file_open")', "all": 'module("ext4").function("*")'}
    sites = len(capture(build / "tscript", *options, "-l", points["all"]).splitlines())
    check_count("tscript", sites, 500, spare=5000)

    def compiling(script: str) -> Callable[[], float]:
        return lambda: milliseconds(*UNCACHED, build / "tscript", "-w", *options, "-p4", "-m", build / "bench", "-e", script, prints="tpb")

    verdicts = []
    for title, script in scripts.items():
        median = measure(f"Compiling {title} of one function of ext4, and of all {sites:,}", "ms",
                         {name: compiling(script.replace("POINT", point)) for name, point in points.items()}, ROUNDS)
        verdicts.append(judge(median["all"] / median["one"], at_most=5))
    return all(verdicts)


CASES: dict[str, Case] = {"wildcard": wildcard, "wildcard-large": wildcard_large, "wildcard-compile": wildcard_compile}
