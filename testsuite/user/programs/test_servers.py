"""Attaching again and again to Debian 13's puma and gunicorn, which have no markers, while they serve requests.

With -s, each test prints the server's rate afterwards, as a share of that of a second server that nothing has attached to.
"""
import contextlib
import itertools
import socket
import statistics
import subprocess
import threading
import time

import pytest

from adapted import attach_and_kill
from harness import TIMEOUT, attached, children, wait_until, words
from releases import debian

RACK = """require "json"
class Page
  def rows(count) = (1..count).map { |number| { id: number, name: "row #{number}" } }
  def render(number) = (Integer("x") rescue JSON.generate(rows(200)).size && "page #{number}")
end
run ->(request) { [200, {}, [Page.new.render(request["QUERY_STRING"])]] }
"""
WSGI = """import json
def row(number):
    return {"id": number, "name": f"row {number}"}
def render(number):
    json.dumps([row(each) for each in range(200)])
    yield f"page {number}".encode()
def application(request, respond):
    respond("200 OK", [])
    return list(render(request["QUERY_STRING"]))
"""
SCRIPTS = {
    "puma": """global n, all probe ruby.method.entry { if (methodname == "render") n++ }
               probe ruby.cmethod.*, ruby.raise, ruby.object.create { all[classname] <<< line } probe ruby.gc.** { }
               probe end { println(n); delete all }""",
    "gunicorn": """global n, all probe python.function.entry { if (funcname == "application") n++ }
                   probe python.function.return, python.line { all[funcname] <<< lineno } probe python.gc.* { }
                   probe end { println(n); delete all }"""}


def launch_puma(folder, address):
    release = debian("trixie", "puma")
    patterns = ["usr/lib/ruby/3.3.0", "usr/lib/*/ruby/3.3.0", "usr/**/gems/puma-*/lib", "usr/**/gems/nio4r-*/lib",
                "usr/**/extensions/*/*/puma-*", "usr/**/extensions/*/*/nio4r-*"]
    (folder / "config.ru").write_text(RACK)
    return ["env", "RUBYLIB=" + ":".join(str(path) for pattern in patterns for path in release.root.glob(pattern)),
            *release.command("usr/bin/ruby3.3"), "-e", 'require "puma/cli"; Puma::CLI.new(ARGV).run', "--",
            "-q", "-w", 2, "-t", "4:4", "-b", f"unix://{address}", "config.ru"]


def launch_gunicorn(folder, address):
    release = debian("trixie", "python3-gunicorn")
    (folder / "app.py").write_text(WSGI)
    return ["env", f"PYTHONHOME={release.root}/usr", f"PYTHONPATH={release.root}/usr/lib/python3/dist-packages",
            *release.command("usr/bin/python3.13"), "-m", "gunicorn", "-w", 2, "--threads", 4, "-b", f"unix:{address}", "app"]


def is_answered(address, number):
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(TIMEOUT)
        client.connect(str(address))
        client.sendall(f"GET /?{number} HTTP/1.0\r\n\r\n".encode())
        return client.makefile("rb").read().endswith(f"\r\n\r\npage {number}".encode())


@contextlib.contextmanager
def serving(name, folder):
    folder.mkdir()
    address = folder / "socket"
    launch = (launch_puma if name == "puma" else launch_gunicorn)(folder, address)
    with open(folder / "log", "w") as log, subprocess.Popen(words(*launch), cwd=folder, stdout=log, stderr=log) as server:
        try:
            wait_until(lambda: server.poll() is not None or address.exists() and len(children(server.pid)) == 2)
            assert server.poll() is None and is_answered(address, 0), (folder / "log").read_text()
            server.address = address
            yield server
        finally:
            server.terminate()


@contextlib.contextmanager
def load(address, clients=4):
    """Yields a list, which grows by what became of each request."""
    outcomes, numbers, done = [], itertools.count(), threading.Event()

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


def served_in_a_while(server):
    with load(server.address) as outcomes:
        time.sleep(0.5)
    return len(outcomes)


@pytest.mark.parametrize("cycles", [6, pytest.param(200, marks=pytest.mark.soak)])
@pytest.mark.parametrize("name", SCRIPTS)
def test_no_request_is_lost(name, cycles, tmp_path, request):
    with serving(name, tmp_path / "probed") as server:
        workers = children(server.pid)
        with load(server.address) as outcomes:
            def serve_some():
                goal = len(outcomes) + 24
                wait_until(lambda: len(outcomes) >= goal)
            for cycle in range(cycles):
                if cycle % 3 == 2:
                    attach_and_kill(SCRIPTS[name], server.pid, serve_some)
                else:
                    with attached(SCRIPTS[name], server.pid) as tracer:
                        serve_some()
                    assert int(tracer.out) >= 20 and tracer.err == ""  # four requests were under way
                serve_some()
        assert set(outcomes) == {True} and children(server.pid) == workers
        if request.config.getoption("capture") == "no":
            with serving(name, tmp_path / "untraced") as untraced:
                shares = sorted(served_in_a_while(server) / served_in_a_while(untraced) for _ in range(41))
            print(f"\n{name}: {len(outcomes)} requests; then {statistics.median(shares):.2f} of the untraced rate",
                  f"(quartiles {shares[10]:.2f} and {shares[30]:.2f})")
