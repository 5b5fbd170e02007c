"""Debian 13's puma and gunicorn, each with two workers of four threads, and clients for them."""
import contextlib
import itertools
import socket
import subprocess
import threading

from harness import TIMEOUT, children, wait_until, words
from releases import debian


def launch_puma(folder, address, source):
    release = debian("trixie", "puma")
    patterns = ["usr/lib/ruby/3.3.0", "usr/lib/*/ruby/3.3.0", "usr/**/gems/puma-*/lib", "usr/**/gems/nio4r-*/lib",
                "usr/**/extensions/*/*/puma-*", "usr/**/extensions/*/*/nio4r-*"]
    (folder / "config.ru").write_text(source)
    return ["env", "RUBYLIB=" + ":".join(str(path) for pattern in patterns for path in release.root.glob(pattern)),
            *release.command("usr/bin/ruby3.3"), "-e", 'require "puma/cli"; Puma::CLI.new(ARGV).run', "--",
            "-q", "-w", 2, "-t", "4:4", "-b", f"unix://{address}", "config.ru"]


def launch_gunicorn(folder, address, source):
    release = debian("trixie", "python3-gunicorn")
    (folder / "app.py").write_text(source)
    return ["env", f"PYTHONHOME={release.root}/usr", f"PYTHONPATH={release.root}/usr/lib/python3/dist-packages",
            *release.command("usr/bin/python3.13"), "-m", "gunicorn", "-w", 2, "--threads", 4, "-b", f"unix:{address}", "app"]


def is_answered(address, number):
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(TIMEOUT)
        client.connect(str(address))
        client.sendall(f"GET /?{number} HTTP/1.0\r\n\r\n".encode())
        return client.makefile("rb").read().endswith(f"\r\n\r\npage {number}".encode())


@contextlib.contextmanager
def serving(name, folder, source):
    """The application answers a request for /?QUERY with "page QUERY"."""
    folder.mkdir()
    address = folder / "socket"
    launch = (launch_puma if name == "puma" else launch_gunicorn)(folder, address, source)
    with open(folder / "log", "w") as log, subprocess.Popen(words(*launch), cwd=folder, stdout=log, stderr=log) as server:
        try:
            wait_until(lambda: server.poll() is not None or address.exists() and len(children(server.pid)) == 2)
            assert server.poll() is None and is_answered(address, 0), (folder / "log").read_text()
            server.address = address
            yield server
        finally:
            server.terminate()


@contextlib.contextmanager
def load(address, clients=4, queries=None):
    """Yields a list, which grows by what became of each request."""
    outcomes, numbers, done = [], itertools.cycle(queries) if queries else itertools.count(), threading.Event()

    def keep_asking():
        while not done.is_set():
            try:
                outcomes.append(is_answered(address, next(numbers)))
            except OSError as error:
                outcomes.append(error)
    threads = [threading.Thread(target=keep_asking) for _ in range(clients)]
    for thread in threads:
        thread.start()
    try:
        yield outcomes
    finally:
        done.set()
        for thread in threads:
            thread.join()
