"""Calls getppid() from many kinds of frames, and each time prints Python's own traceback."""
import asyncio
import gc
import os
import sys
import threading
import traceback


def look():
    os.getppid(), print("".join(f"{frame.name} at {frame.filename}:{frame.lineno};" for frame in traceback.extract_stack()[::-1]))


def numbers():
    yield look()
    yield from (look() for _ in range(2))


async def task():
    await asyncio.sleep(0)
    look()


class Größe:
    def __init__(self):
        self.名前()

    def 名前(self):
        [
            1,

            look(),
        ]


def descend(depth):
    return descend(depth - 1) if depth else look()


def called_by_c(_):
    look()
    return 0


list(numbers())
asyncio.run(task())
for _ in range(100):
    Größe()
descend(90)
sorted([1], key=called_by_c)
for _ in range(3):
    thread = threading.Thread(target=descend, args=[2])
    thread.start()
    thread.join()
for number in range(50):
    gap = "\n" * (number * 37 % 400)
    source = f"def made_{number}():\n    pass{gap}\n    look()\nmade_{number}()"
    exec(compile(source, f"<made \U0001f40d {number % 7}>", "exec"), {"look": look})
    gc.collect()
sys.stdout.flush()
if not os.fork():
    look()
    sys.exit()
os.wait()
