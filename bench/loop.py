"""loop.py COUNT: waits for a line of input, calls poke() COUNT times, and prints the nanoseconds that took."""
import sys
import time


def poke(turn: int) -> int:
    return turn


def main() -> None:
    print("ready", flush=True)
    sys.stdin.readline()
    start = time.perf_counter_ns()
    for turn in range(int(sys.argv[1])):
        poke(turn)
    print("took", time.perf_counter_ns() - start)


main()
