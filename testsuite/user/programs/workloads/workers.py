"""A long-running Python whose main thread is blocked. Another thread, which sleeps meanwhile, evaluates each line of input.

With an argument, a third keeps calling spin() and never waits for anything.
"""
import sys
import threading


def poke():
    pass


def spin():
    pass


def poke_often():
    for _ in range(1000):
        poke()
    return "done"


def keep_spinning():
    while True:
        spin()


def serve():
    print("ready", flush=True)
    for line in sys.stdin:
        print(eval(line), flush=True)


for _ in range(200):
    poke_often()
if sys.argv[1:]:
    threading.Thread(target=keep_spinning, daemon=True).start()
server = threading.Thread(target=serve)
server.start()
server.join()
print("unharmed")
