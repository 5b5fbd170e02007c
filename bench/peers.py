"""bpftrace and uftrace, from Debian sid. They are unpacked in the build folder, and run by that release's own loader."""
import functools
import pathlib
import re
import sys

from common import HERE, capture, words

OLDEST_BPFTRACE = (0, 27)


@functools.cache
def unpacked(build: pathlib.Path, name: str) -> pathlib.Path:
    script = HERE.parent / "testsuite/lib/unpack_for_bench.py"
    return pathlib.Path(capture("env", f"TSCRIPT_BUILD={build}", sys.executable, "-B", script, name).strip())


def loader(build: pathlib.Path, name: str) -> pathlib.Path:
    """It is in the folder of the libraries."""
    return next(unpacked(build, name).glob("usr/lib/*/ld-linux-*.so.?"))


def command(build: pathlib.Path, name: str) -> list[str]:
    own = loader(build, name)
    return words(own, "--library-path", own.parent, unpacked(build, name) / "usr/bin" / name)


@functools.cache
def bpftrace(build: pathlib.Path) -> list[str]:
    version = capture(*command(build, "bpftrace"), "--version").strip()
    if tuple(map(int, re.findall(r"\d+", version))) < OLDEST_BPFTRACE:
        sys.exit(f"{version} is too old a peer; remove {unpacked(build, 'bpftrace')} to fetch it again")
    # It looks for raw tracepoints in the function tracer's list, which not every kernel offers. The cases use only this one.
    names = build / "bench-functions.txt"
    names.write_text("__traceiter_sys_enter\n__probestub_sys_enter\n")
    return [*command(build, "bpftrace"), "--quiet", "--no-warnings", "--traceable-functions", str(names)]


def uftrace_record(build: pathlib.Path) -> list[str]:
    return [*command(build, "uftrace"), "record", f"--libmcount-path={loader(build, 'uftrace').parent}/uftrace"]


def flags_for_uftrace(build: pathlib.Path) -> list[str]:
    """Its library is loaded into the program, which must therefore run on the same C library."""
    own = loader(build, "uftrace")
    return [f"-Wl,--dynamic-linker={own},--disable-new-dtags,-rpath,{own.parent}"]
