"""Runs for some seconds, thirty frames deep. It prints how much of its time came in gaps that it did not cause."""
import sys
import time

LONGEST_TURN = 1500  # nanoseconds, far more than one turn of the loop takes


def spin(seconds: float) -> float:
    clock = time.perf_counter_ns
    start = last = clock()
    lost = 0
    while last - start < seconds * 1e9:
        now = clock()
        if now - last > LONGEST_TURN:
            lost += now - last
        last = now
    return lost / (last - start)


def descend(depth: int) -> float:
    return descend(depth - 1) if depth else spin(float(sys.argv[1]))


print(f"lost {descend(28)}")
