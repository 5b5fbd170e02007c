"""relay.py FOLDER HOST sh: a transport for --remote-shell. The host "here" is this machine, and any other is a guest that runs
test_cross_build.py's GUEST_END in that folder. It has no network, so input goes in numbered files, of which the last is empty."""
import fcntl
import itertools
import os
import pathlib
import sys
import threading
import time


def pass_input(folder):
    for number in itertools.count():
        data = os.read(0, 1 << 24)
        (folder / "next").write_bytes(data)
        (folder / "next").rename(folder / str(number))
        if not data:
            return


def main(folder, host, shell):
    if host == "here":
        os.execlp(shell, shell)
    folder = pathlib.Path(folder)
    fcntl.fcntl(0, fcntl.F_SETPIPE_SZ, 1 << 20)
    threading.Thread(target=pass_input, args=[folder], daemon=True).start()
    with open(folder / "output", "a+b") as output:
        output.seek(0)
        has_ended = False
        while not has_ended:
            has_ended = (folder / "done").exists()
            time.sleep(0.02)
            sys.stdout.buffer.write(output.read())
            sys.stdout.buffer.flush()
    os.write(2, (folder / "errors").read_bytes())
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
