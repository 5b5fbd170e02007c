"""Calls poke() 1000 times, of which a tenth raise, collects garbage three times, and prints a digest."""
import gc
import hashlib


def poke(number):
    if number % 10 == 0:
        raise ValueError(number)
    return number * number


gc.disable()
digest = hashlib.md5()
for turn in range(1000):
    try:
        digest.update(str(poke(turn)).encode())
    except ValueError:
        digest.update(b"!")
for _ in range(3):
    gc.collect(2)
print(digest.hexdigest())
