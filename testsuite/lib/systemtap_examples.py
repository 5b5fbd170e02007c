"""Compiles SystemTap's own examples, in place and unchanged, and loads each in the guest, which has no kernel debuginfo.

Usage: systemtap_examples.py [RUNTIME [WORD...]]. With words, only the examples whose paths have one.
Prints the share that work and the causes of the rest, and fails below the goal."""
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
GOAL = 0.8
CAUSES = {
    "needs the DWARF|If it was inlined": "it needs the kernel's DWARF",
    "needs -g": "it needs -g",
    "no probe point": "a probe family is missing",
    "no function '": "a library function is missing",
    "cannot find|no running process|matched no|not loaded|not installed": "what it probes is not there",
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
    compiled = run("-w", f"--runtime={runtime}", "-r", guest.release, "--sysroot", guest.root, "-p4", "-m", bundle,
                   FOLDER / name, *arguments)
    if compiled.returncode:
        return first_error(compiled.stderr)
    target = next((arguments[at:at + 2] for at, word in enumerate(arguments) if word in ("-c", "-x")), ["-c", "sleep 0.2"])
    loaded = guest.shell(command(guest.runner, bundle, "-T", 3, *target) + " >/dev/null")
    guest.check_log()
    return first_error(loaded.stderr) if loaded.returncode else ""


def main() -> int:
    runtime, *words = sys.argv[1:] or ["bpf"]
    examples = {name: arguments for name, arguments in listed().items() if not words or any(word in name for word in words)}
    failures = collections.defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="tscript-") as folder:
        guest = Guest(pathlib.Path(folder))
        try:
            guest.load_modules("llc", "stp", "bridge")
            for name, arguments in examples.items():
                error = attempt(guest, runtime, name, arguments)
                print("F" if error else ".", end="", flush=True)
                if error:
                    cause = next((cause for pattern, cause in CAUSES.items() if re.search(pattern, error)), "other")
                    failures[cause].append(f"{name}: {error}")
        finally:
            guest.stop()
    working = len(examples) - sum(map(len, failures.values()))
    for cause, lines in sorted(failures.items(), key=lambda item: -len(item[1])):
        print(f"\n{len(lines)}: {cause}", *(f"    {line[:160]}" for line in lines), sep="\n", end="")
    print(f"\n\n{working} of {len(examples)} ({working / len(examples):.0%}) compile and load on {runtime}; the goal is {GOAL:.0%}")
    return working < GOAL * len(examples)


if __name__ == "__main__":
    sys.exit(main())
