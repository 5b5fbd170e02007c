"""Calls functions in every way that makes them hard to count. It does the same work in each run."""
import asyncio
import os
import sys
import threading


class Widget:
    def __init__(self):
        self.parts = {number: str(number) for number in range(3)}

    @property
    def size(self):
        return len(self.parts)

    @classmethod
    def build(cls):
        return cls()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        return True

    def __getitem__(self, index):
        return self.parts[index]


def fail_deeply(depth):
    return fail_deeply(depth - 1) if depth else int("x")


def count_up(limit):
    try:
        yield from range(limit)
    except KeyError:
        yield -1


def relay(limit):
    yield from count_up(limit)


def use_generators():
    sum(relay(3))
    abandoned, interrupted = count_up(5), count_up(5)
    next(abandoned), next(interrupted)
    abandoned.close()
    interrupted.throw(KeyError)
    return sorted((number * 2 for number in range(3)), key=lambda number: -number)


async def pause(number):
    await asyncio.sleep(0)
    return number


async def gather():
    return await asyncio.gather(*[pause(number) for number in range(5)])


def größe(widget):
    return widget.size + len(widget[1])


def work(rounds):
    for _ in range(rounds):
        with Widget.build() as widget:
            größe(widget)
            fail_deeply(3)
        use_generators()

        class Local:
            pass


work(100)
asyncio.run(gather())
child = os.fork()
if not child:
    work(20)
    sys.exit()
os.waitpid(child, 0)
threads = [threading.Thread(target=work, args=[50]) for _ in range(4)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
work(100)
