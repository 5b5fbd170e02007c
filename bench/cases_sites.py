"""Wildcards that match thousands of functions. Nothing is cached."""
import functools
import pathlib
import shutil
from collections.abc import Callable

from common import UNCACHED, Case, Timed, add_up, capture, check_count, judge, measure, milliseconds, program, show, timed
from peers import bpftrace, unpacked

ROUNDS = 3
CALLS = 1000
START_UP_CALLS = 900  # at most, of the C library's functions before and after the loop


def library_path(name: str) -> pathlib.Path:
    return pathlib.Path(capture("gcc", f"-print-file-name={name}").strip()).resolve()


def private_libc(build: pathlib.Path) -> tuple[pathlib.Path, pathlib.Path]:
    """A copy, and a workload that calls it. No uprobe in that copy can reach another program."""
    folder = build / "bench-libc"
    folder.mkdir(exist_ok=True)
    library = pathlib.Path(shutil.copy(library_path("libc.so.6"), folder))
    return library, program(build, "libc-calls", "loop.c", "-DLIBRARY=getpagesize", f"-Wl,-rpath,{folder}")


def every_function(build: pathlib.Path, library: pathlib.Path, loop: pathlib.Path, runtime: str, handler: str, report: str) -> Timed:
    return timed(*UNCACHED, build / "tscript", f"--runtime={runtime}", "-c", f"'{loop}' {CALLS}", "-e",
                 f'global n probe process("{library}").function("*") {{ {handler} }} probe end {{ println("count ", {report}) }}')


def count_sites(build: pathlib.Path, point: str, *options: object) -> int:
    return len(capture(build / "tscript", *options, "-l", point).splitlines())


def wildcard(build: pathlib.Path) -> bool:
    """bpftrace spends most of its time waiting for the kernel, so tscript must match both that and its CPU time."""
    library, loop = private_libc(build)
    ways: dict[str, Callable[[], Timed]] = {
        runtime: functools.partial(every_function, build, library, loop, runtime, "n++", "n") for runtime in ("user", "bpf")}
    ways["bpftrace"] = lambda: timed(*bpftrace(build), "-c", f"{loop} {CALLS}", "-e",
                                     f"config = {{ max_probes = 100000; missing_probes = ignore }} uprobe:{library}:* {{ @n = count(); }}")
    runs: dict[str, list[Timed]] = {name: [] for name in ways}
    for _ in range(ROUNDS):
        for name, way in ways.items():
            runs[name].append(way())
            check_count(name, add_up(r"(?:count|@n:) (\d+)", runs[name][-1].text), CALLS, spare=START_UP_CALLS)
    verdicts = []
    for title, field in ("CPU time", "cpu"), ("elapsed time", "elapsed"):
        print(f"Start and end with every function of libc: {title}")
        median = {name: show(name, [getattr(run, field) for run in runs[name]], "ms") for name in ways}
        verdicts += [judge(median[name] / median["bpftrace"], at_most=1, name=name) for name in ("user", "bpf")]
    return all(verdicts)


def wildcard_large(build: pathlib.Path) -> bool:
    def for_each_site(library: pathlib.Path, loop: pathlib.Path, called: str) -> Callable[[], float]:
        sites = count_sites(build, f'process("{library}").function("*")')
        print(f"({library.name} has {sites:,} sites)", flush=True)

        def way() -> float:
            run = every_function(build, library, loop, "user", "n[ppfunc()]++", called)
            check_count("tscript", add_up(r"count (\d+)", run.text), CALLS)
            return run.elapsed * 1000 / sites
        return way

    llvm = library_path("libLLVM-19.so")
    median = measure("Start and end with every function of a library, on user: time for each site", "µs", {
        "libc": for_each_site(*private_libc(build), 'n["getpagesize"] + n["__getpagesize"]'),
        "libLLVM": for_each_site(llvm, program(build, "llvm-calls", "loop.c", "-DLIBRARY=LLVMIsMultithreaded", llvm),
                                 'n["LLVMIsMultithreaded"]')}, ROUNDS)
    return judge(median["libLLVM"] / median["libc"], at_most=1)


def wildcard_compile(build: pathlib.Path) -> bool:
    """For Debian's kernel. Nothing is loaded."""
    root = unpacked(build, "kernel")
    options = ["--runtime=bpf", "-r", root.name, "--sysroot", root]
    scripts = {"a count": "global n probe POINT { n[ppfunc()]++ }",
               "a call graph": r"""probe POINT.call { printf("%s-> %s\n", thread_indent(1), ppfunc()) }
                                   probe POINT.return { printf("%s<- %s\n", thread_indent(-1), ppfunc()) }"""}
    points = {"one": 'module("ext4").function("ext4_file_open")', "all": 'module("ext4").function("*")'}
    sites = count_sites(build, points["all"], *options)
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
