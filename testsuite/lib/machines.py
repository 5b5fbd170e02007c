"""What tests must know of the machine that their targets run on. That is the guest's, if TSCRIPT_GUEST_MACHINE names another."""
import functools
import re

from harness import BUILD, GUEST_MACHINE, MACHINE, TRIPLES, output

IS_CROSS = GUEST_MACHINE != MACHINE
# Before the name of a GNU tool for that machine
TOOL_PREFIX = f"{TRIPLES[GUEST_MACHINE]}-" if IS_CROSS else ""


def by_machine(**choices):
    return choices[GUEST_MACHINE]


def compiler_command(name, machine=GUEST_MACHINE):
    """A cross compiler lacks <sys/sdt.h>, which is among the headers that tscript was built with."""
    if machine == MACHINE:
        return [name]
    triple = TRIPLES[machine]
    program = [name, f"--target={triple}"] if name.startswith("clang") else [f"{triple}-{name}"]
    return [*program, "-idirafter", BUILD / f"sysroot-{machine}/usr/include/{triple}"]


@functools.cache
def system_calls():
    """Their numbers by name, from the kernel's headers."""
    header = output("-E", "-dM", "-include", "asm/unistd.h", "-xc", "/dev/null", program=f"{TOOL_PREFIX}gcc")
    macros = dict(re.findall(r"#define (__NR\w+) (\w+)", header))
    return {name.removeprefix("__NR_"): int(macros.get(value, value)) for name, value in macros.items()
            if name.startswith("__NR_") and name not in ("__NR_syscalls", "__NR_arch_specific_syscall")}


def is_call(name, number="$id"):
    """A script's test of a system call's number."""
    return f"{number} == {system_calls()[name]}"
