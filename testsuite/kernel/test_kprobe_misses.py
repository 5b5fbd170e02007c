"""A kprobe's hits are all handled, or counted as skipped, also when they interrupt another handler."""
import re

import pytest

from machines import by_machine

# The tracepoint fires once before each call of the function. Reading a register takes a real kprobe.
SCRIPT = by_machine(x86_64='probe kernel.trace("local_timer_entry") { interrupts++ }',
                    arm64='probe kernel.trace("irq_handler_entry") { interrupts += kernel_string($action->name) == "arch_timer" }') + """
    global interrupts, calls, sum
    probe kprobe.function("hrtimer_interrupt") { calls++; sum += EXTRA }
    probe kprobe.function("ksys_write") { if (pid() == target()) for (i = 0; i < 1000; i++) sum += i * EXTRA }
    probe end { println(interrupts, " ", calls, " ", sum != 0) }"""


@pytest.mark.parametrize("extra", ["tid()", 'register("sp")'], ids=["fentry", "kprobe"])
def test_a_function_of_an_interrupt_beside_a_busy_one(guest, extra):
    bundle = guest.compile("bpf", "-e", SCRIPT.replace("EXTRA", extra))
    result = guest.run_bundle(bundle, "-c", "dd if=/dev/zero of=/dev/null bs=1 count=300 status=none")
    interrupts, calls, _ = map(int, result.stdout.split())
    skipped = sum(map(int, re.findall(r"skipped hits: (\d+) were dropped by the kernel", result.stderr)))
    # On arm64, a kprobe's handler cannot be interrupted.
    assert (skipped > 0) == by_machine(x86_64="register" in extra, arm64=False), result.stderr
    # On each CPU, one interrupt may be under way when the run starts, and one when it ends.
    assert interrupts > 20 and abs(interrupts - calls - skipped) <= 4
