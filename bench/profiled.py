"""Runs thirty frames deep for some seconds, in a child whose id it prints first. Usage: profiled.py SECONDS [paired]

A process loses time in gaps that it does not cause, and on a virtual machine that share changes from second to second. So with `paired` the
parent runs too, in turns with the child and on the same CPU. The last line is then by how much the child's share was larger."""
import os
import statistics
import sys
import time
from collections.abc import Callable

LONGEST_STEP = 1500  # nanoseconds, far more than the loop takes to go round
TURN = 0.1


def spin(seconds: float) -> float:
    clock = time.perf_counter_ns
    start = last = clock()
    lost = 0
    while last - start < seconds * 1e9:
        now = clock()
        if now - last > LONGEST_STEP:
            lost += now - last
        last = now
    return lost / (last - start)


def nest(depth: int) -> Callable[[float], float]:
    """Each frame has a function of its own."""
    names = {"inner": nest(depth - 1) if depth else spin}
    exec(compile(f"def level_{depth}(seconds):\n    return inner(seconds)", f"/srv/application/package/module_{depth}.py", "exec"), names)
    return names[f"level_{depth}"]


def main() -> None:
    work, seconds, is_paired = nest(26), float(sys.argv[1]), len(sys.argv) > 2
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    (orders, order), (answers, answer) = os.pipe(), os.pipe()
    if not (child := os.fork()):
        os.close(order)
        while os.read(orders, 1):
            os.write(answer, str(work(TURN if is_paired else seconds)).encode())
        return
    print(child, flush=True)
    differences = []
    for _ in range(int(seconds / TURN / 2) if is_paired else 1):
        own = work(TURN if is_paired else 0.001)
        os.write(order, b".")
        differences.append(float(os.read(answers, 100)) - own)
    print(statistics.median(differences))


main()
