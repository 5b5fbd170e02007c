"""Prints how many instructions a workload of `make bench` runs in a guest, untraced and then with a script.

    count_instructions.py MACHINE SOURCE SCRIPT ARGUMENT

The guest's clock advances by a nanosecond for each instruction, so the time that the workload prints is that count. It includes
the kernel's ticks and the supervisor's polls, which are well under 1% of it."""
import os
import sys
import tempfile

import foreign
from guest import Guest
from harness import MACHINE, TRIPLES, command, output, succeeded

machine, source, script, argument = sys.argv[1:]
with tempfile.TemporaryDirectory(prefix="tscript-") as shared:
    os.chmod(shared, 0o755)
    guest = Guest(shared, machine=machine, packages=foreign.SMALL, qemu_options=["-smp", 1, "-icount", "shift=0,sleep=off"])
    try:
        program = guest.folder / "workload"
        output("-O2", "-D_GNU_SOURCE", "-idirafter", f"/usr/include/{TRIPLES[MACHINE]}", "-o", program, source,
               program="gcc" if machine == MACHINE else f"{TRIPLES[machine]}-gcc")
        print(succeeded(guest.shell(command(program, argument))))
        print(succeeded(guest.run_bundle(guest.compile("user", "-e", script), "-c", command(program, argument))))
    finally:
        guest.stop()
