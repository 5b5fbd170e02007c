"""Compiles all of SystemTap's own examples, in place and unchanged, and loads each in the guest, which has no kernel debuginfo.

Usage: systemtap_examples.py [RUNTIME [WORD...]]. With words, only the examples whose paths have one. One that needs a module gets kmod.
Prints a cause for each that does not load, and fails if too few of those that SystemTap itself resolves do."""
import collections
import pathlib
import re
import shlex
import sys
import tempfile

from guest import Guest
from harness import SUITE, command, run

FOLDER = pathlib.Path("/usr/share/systemtap/examples")
LIST = SUITE / "lib/systemtap-examples.tsv"
GOAL = 118 / 130
OTHER_ARGUMENTS = {
    "general/sizeof.stp": ["task_struct"], "io/iostat-scsi.stp": ["1"], "locks/bkl.stp": ["1"], "general/pyexample.stp": ["python3"],
    "memory/hw_watch_addr.stp": ["0xffffffff81000000"], "process/pfiles.stp": ["-x", "1"], "process/plimit.stp": ["1"],
    "process/psig.stp": ["-x", "1"], "profiling/graphcall.stp": ["libc", "nanosleep"]}
CAUSES = {
    "needs the DWARF of|\\.label\\(": "it needs the kernel's DWARF, or a function that this kernel has inlined or lost",
    "in C:|cannot build the module": "its C does not compile against this kernel",
    "has no tracepoint|has no member|no variable '\\$|kernel has no|kernel does not have": "this kernel lacks what it names",
    "cannot find|no running process|match(ed|es) no|not loaded|not installed": "what it probes is not there",
    "has no probes|syntax": "it is a tapset or a template, and no script",
    "no probe point": "a probe family is missing",
    "cannot have .process": "it counts events for one program, and a counter is for a whole CPU",
    "no function '": "a library function is missing",
}


def listed() -> dict[str, list[str]]:
    lines = [line.partition("\t") for line in LIST.read_text().splitlines() if not line.startswith("#")]
    return {name: shlex.split(arguments) for name, _, arguments in lines}


def first_error(text: str) -> str:
    found = re.search(r"error: (.*)", text)
    return found[1] if found else text.strip()[-200:] or "it did not end"


def attempt(guest: Guest, runtime: str, name: str, arguments: list[str]) -> str:
    """Why the example does not work, or an empty string."""
    bundle = guest.folder / "example.tpb"
    tapsets = ["-I", FOLDER / "stapgames/tapset"] if re.fullmatch(r"stapgames/\w+.stp", name) else []
    compiled = run("-g", "-w", f"--runtime={runtime}", *guest.options, "-p4", "-m", bundle, *tapsets,
                   FOLDER / name, *arguments)
    if "BPF does not allow" in compiled.stderr:
        return attempt(guest, "kmod", name, arguments)
    if compiled.returncode:
        return first_error(compiled.stderr)
    target = next((arguments[at:at + 2] for at, word in enumerate(arguments) if word in ("-c", "-x")), ["-c", "sleep 0.2"])
    loaded = guest.shell(command(guest.runner, bundle, "-T", 3, *target) + " >/dev/null")
    guest.check_log()
    return first_error(loaded.stderr) if loaded.returncode else ""


def main() -> int:
    runtime, *words = sys.argv[1:] or ["bpf"]
    arguments = OTHER_ARGUMENTS | listed()
    names = [str(path.relative_to(FOLDER)) for path in sorted(FOLDER.rglob("*.stp"))]
    names = [name for name in names if not words or any(word in name for word in words)]
    failures = collections.defaultdict(list)
    working = set()
    with tempfile.TemporaryDirectory(prefix="tscript-") as folder:
        guest = Guest(pathlib.Path(folder))
        try:
            guest.load_modules("bridge", "nfsd", "nfsv3", "nfsv4", "crct10dif_generic", "crc64_rocksoft_generic", "sd_mod", "st")
            for name in names:
                error = attempt(guest, runtime, name, arguments.get(name, []))
                print("F" if error else ".", end="", flush=True)
                if error:
                    cause = next((cause for pattern, cause in CAUSES.items() if re.search(pattern, error)), "other")
                    failures[cause].append(f"{name}{'*' * (name in listed())}: {error}")
                else:
                    working.add(name)
        finally:
            guest.stop()
    for cause, lines in sorted(failures.items(), key=lambda item: -len(item[1])):
        print(f"\n{len(lines)}: {cause}", *(f"    {line[:160]}" for line in lines), sep="\n", end="")
    resolved = set(names) & set(listed())
    print(f"\n\n{len(working)} of {len(names)} load, and {len(working & resolved)} of the {len(resolved)} that SystemTap resolves here, "
          f"which have a *; the goal for those is {GOAL:.0%}")
    return len(working & resolved) < GOAL * len(resolved)


if __name__ == "__main__":
    sys.exit(main())
