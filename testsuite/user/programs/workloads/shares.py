"""Spends 70% and 30% of its time in two functions. It goes by the clock, as the machine's speed varies."""
import time


def seventy(end):
    while time.process_time() < end:
        for number in range(5000):
            number *= number


def thirty(end):
    while time.process_time() < end:
        for number in range(5000):
            number *= number


def work():
    for _ in range(30):
        seventy(time.process_time() + 0.07)
        thirty(time.process_time() + 0.03)


work()
