"""The time and memory of whole commands."""
import pathlib
import re
import tempfile
from collections.abc import Callable

from common import HERE, RUBY, UNCACHED, Case, add_up, capture, check_count, judge, measure, milliseconds, peak_bytes, program
from peers import bpftrace

SHORT_ROUNDS = 31
EXAMPLE_ROUNDS = 151  # Ruby's own time varies by more than tscript adds to it
EMPTY = ["-e", 'probe begin { log("ran"); exit() }']
PEER_EMPTY = ["-e", 'begin { printf("ran\\n"); exit(); }']


def cached(*command: object, prints: str) -> Callable[[], float]:
    """Fills the cache, and returns a way to time the same command again."""
    capture(*command)
    return lambda: milliseconds(*command, prints=prints)


def start(build: pathlib.Path) -> bool:
    median = measure("Start and exit of an empty script", "ms", {
        "tscript": lambda: milliseconds(*UNCACHED, build / "tscript", *EMPTY, prints="ran"),
        "cached": cached(build / "tscript", *EMPTY, prints="ran"),
        "bpftrace": lambda: milliseconds(*bpftrace(build), *PEER_EMPTY, prints="ran"),
    }, SHORT_ROUNDS)
    return all([judge(median["tscript"] / median["bpftrace"], at_most=0.2),
                judge(median["cached"] / median["bpftrace"], at_most=0.05, name="cached")])


def memory(build: pathlib.Path) -> bool:
    median = measure("Peak memory of an empty script, not cached", "MiB", {
        "tscript": lambda: peak_bytes(build, *UNCACHED, build / "tscript", *EMPTY) / 2**20,
        "bpftrace": lambda: peak_bytes(build, *bpftrace(build), *PEER_EMPTY) / 2**20,
    })
    return judge(median["tscript"] / median["bpftrace"], at_most=0.5)


def example(build: pathlib.Path) -> bool:
    examples = HERE.parent / "examples"
    median = measure("The Ruby example, whole command, cached", "ms", {
        "untraced": lambda: milliseconds(RUBY, examples / "factorial.rb", 5, prints="^120\n"),
        "tscript": cached(build / "tscript", examples / "rubystack.tp", "-c", f"{RUBY} '{examples}/factorial.rb' 5",
                          prints=r"^120\n(\d+x .+\n){30}$"),
    }, EXAMPLE_ROUNDS)
    return judge(median["tscript"] / median["untraced"], at_most=1.5)


def syscall_start(build: pathlib.Path) -> bool:
    ours = "global n probe syscall.* { if (pid() == target()) n[name]++ }"
    theirs = "rawtracepoint:sys_enter /pid == cpid/ { @n[arg1] = count(); }"
    median = measure("Counting the calls of /bin/true: syscall.* on bpf, not cached, and bpftrace on one tracepoint", "ms", {
        "tscript": lambda: milliseconds(*UNCACHED, build / "tscript", "-e", ours, "-c", "/bin/true", prints=r'"exit_group"\]=1\n'),
        "bpftrace": lambda: milliseconds(*bpftrace(build), "-e", theirs, "-c", "/bin/true", prints=r"@n\[231\]: 1\n"),
    })
    return judge(median["tscript"] / median["bpftrace"], at_most=1)


def module(build: pathlib.Path) -> bool:
    """For Debian's kernel, whose headers are installed. Nothing is loaded."""
    release = re.findall(r"linux-headers-(\S+)", capture("dpkg-query", "-W", "-f", "${Depends}", "linux-headers-amd64"))[0]
    periods = iter(range(100, 200))

    def ours() -> float:
        script = f"global n probe timer.profile.freq.hz({next(periods)}) {{ n[execname()] <<< 1 }}"
        return milliseconds(build / "tscript", "--runtime=kmod", "-r", release, "-p4", "-m", build / "bench", "-e", script, prints="tpb")

    def kbuild() -> float:
        with tempfile.TemporaryDirectory() as folder:
            pathlib.Path(folder, "Kbuild").write_text("obj-m := empty.o\n")
            pathlib.Path(folder, "empty.c").write_text('#include <linux/module.h>\nMODULE_LICENSE("GPL");\n')
            return milliseconds("env", "-u", "MAKEFLAGS", "make", "-j4", "-C", f"/lib/modules/{release}/build", f"M={folder}",
                                "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules", prints=r"LD \[M\].*empty.ko")

    ours()
    median = measure("A new script as a module, and kbuild on an empty module", "ms", {"tscript": ours, "kbuild": kbuild})
    return judge(median["tscript"] / median["kbuild"], at_most=1)


def long_handler(build: pathlib.Path) -> bool:
    def compiling(statements: int) -> Callable[[], float]:
        body = "".join(f"if (x > {n}) a[x % 100] += {n}; x += {n}\n" for n in range(statements // 2))
        path = build / f"bench-{statements}.tp"
        path.write_text(f'global a probe process.mark("hit") {{ {body} }}')
        return lambda: milliseconds(*UNCACHED, build / "tscript", "-p4", "-m", build / "bench", path, prints="tpb")

    median = measure("Compiling a handler of so many statements", "ms", {"2,000": compiling(2000), "20,000": compiling(20000)})
    return judge(median["20,000"] / median["2,000"], at_most=15)


def keys(build: pathlib.Path) -> bool:
    few, many = 100_000, 1_000_000
    loop = program(build, "keys", "loop.c", "-DKEYS")
    script = """global n probe process.mark("hit") { n[$arg1] <<< $arg1 }
                probe end { foreach (k in n @sum- limit 30) println("top ", k) }"""
    counter = script + ' probe end { foreach (k in n) total++; println("count ", total) }'

    def command(count: int, text: str = script) -> list[object]:
        return [build / "tscript", "-e", text, "-c", f"'{loop}' {count}"]

    def timing(count: int) -> Callable[[], float]:
        check_count("tscript", int(capture(*command(count, counter)).split()[-1]), count)
        return cached(*command(count), prints="".join(f"top {count - rank}\n" for rank in range(1, 31)))

    median = measure("So many keys, then the top 30: whole command, cached", "ms", {"100,000": timing(few), "1,000,000": timing(many)})
    size = (peak_bytes(build, *command(many)) - peak_bytes(build, *command(0))) / many
    return all([judge(median["1,000,000"] / median["100,000"], at_most=15), judge(size, at_most=200, name="bytes a key")])


def shell_loop(build: pathlib.Path) -> bool:
    """The shell times its own loop, so tscript's start is not counted. Each program has one hit of each probe."""
    programs = 200
    tiny = program(build, "tiny", "tiny.c", "-g")
    script = build / "bench-loop.sh"
    script.write_text(f"""start=${{EPOCHREALTIME//[.,]}}
                          for ((turn = 0; turn < {programs}; turn++)); do '{tiny}'; done
                          echo took $((${{EPOCHREALTIME//[.,]}} - start))""")

    def traced(probe: str, *options: str) -> Callable[[], float]:
        def way() -> float:
            text = capture(build / "tscript", *options, "-e", f'global n probe {probe} probe end {{ println("count ", n) }}',
                           "-c", f"bash '{script}'")
            check_count("tscript", add_up(r"count (\d+)", text), programs)
            return add_up(r"took (\d+)", text) / programs
        return way

    ways = {"marker": traced(f'process("{tiny}").mark("hit") {{ n++ }}', "--runtime=user"),
            "function": traced('process("libc.so.6").function("getpgid") { n++ }', "--runtime=user"),
            "on bpf": traced(f'process("{tiny}").mark("hit") {{ n++ }}', "--runtime=bpf"),
            "syscall": traced("syscall.getpgid { if (target_set_pid(pid())) n++ }")}
    median = measure("A shell's loop of tiny programs under -c: time for each", "µs", {
        "untraced": lambda: add_up(r"took (\d+)", capture("bash", script)) / programs, **ways})
    return all([judge(median[name] / median["untraced"], at_most=1.5, name=name) for name in ways])


CASES: dict[str, Case] = {"start": start, "example": example, "module": module, "keys": keys, "memory": memory,
                          "syscall-start": syscall_start, "compile": long_handler, "shell-loop": shell_loop}
