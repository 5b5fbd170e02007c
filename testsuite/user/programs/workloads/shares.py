"""Spends 70% and 30% of its time in two functions."""
import time


def seventy():
    for number in range(1000, 8000):
        number *= number


def thirty():
    for number in range(1000, 4000):
        number *= number


def work():
    while time.process_time() < 3:
        seventy()
        thirty()


work()
