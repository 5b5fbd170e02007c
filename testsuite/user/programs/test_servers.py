"""Attaching again and again to Debian 13's puma and gunicorn, which have no markers, while they serve requests.

With -s, each test prints the server's rate afterwards, as a share of that of a second server that nothing has attached to.
"""
import statistics
import time

import pytest

from adapted import attach_and_kill
from harness import attached, children, run, wait_until
from needs import needs
from profiles import tables
from servers import load, serving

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
SOURCES = {"puma": RACK, "gunicorn": WSGI}
PLANTED = {"puma": """KEPT = []
def ordinary = (1..200).map { |number| "row #{number}" * 40 }.join.size
def slow(sum = 0) = (sum += 1 while sum < 400_000)
def wait = sleep(0.1)
def leak = KEPT << "x" * 200_000
run ->(request) { ordinary; send(request["QUERY_STRING"].sub("0", "ordinary")); [200, {}, ["page #{request['QUERY_STRING']}"]] }
""", "gunicorn": """import time
kept = []
def ordinary(): return len("".join(f"row {number}" * 40 for number in range(200)))
def slow():
    for _ in range(400_000): pass
def wait(): time.sleep(0.1)
def leak(): kept.append(b"x" * (200_000 + len(kept)))
def application(request, respond):
    ordinary(), globals().get(request["QUERY_STRING"], ordinary)(), respond("200 OK", [])
    return [f"page {request['QUERY_STRING']}".encode()]
"""}
SCRIPTS = {
    "puma": """global n, all probe ruby.method.entry { if (methodname == "render") n++ }
               probe ruby.cmethod.*, ruby.raise, ruby.object.create { all[classname] <<< line } probe ruby.gc.** { }
               probe end { println(n); delete all }""",
    "gunicorn": """global n, all probe python.function.entry { if (funcname == "application") n++ }
                   probe python.function.return, python.line { all[funcname] <<< lineno } probe python.gc.* { }
                   probe end { println(n); delete all }"""}


def served_in_a_while(server):
    with load(server.address) as outcomes:
        time.sleep(0.5)
    return len(outcomes)


@pytest.mark.parametrize("cycles", [6, pytest.param(200, marks=pytest.mark.soak)])
@pytest.mark.parametrize("name", SCRIPTS)
def test_no_request_is_lost(name, cycles, tmp_path, request):
    with serving(name, tmp_path / "probed", SOURCES[name]) as server:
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
            with serving(name, tmp_path / "untraced", SOURCES[name]) as untraced:
                shares = sorted(served_in_a_while(server) / served_in_a_while(untraced) for _ in range(41))
            print(f"\n{name}: {len(outcomes)} requests; then {statistics.median(shares):.2f} of the untraced rate",
                  f"(quartiles {shares[10]:.2f} and {shares[30]:.2f})")


@pytest.mark.parametrize("runtime", ["user", pytest.param("bpf", marks=needs("bpf"))])
@pytest.mark.parametrize("name", SCRIPTS)
def test_what_is_planted_tops_its_profile(name, runtime, tmp_path):
    def top(*options):
        result = run("profile", *options, "-T", 1.5, "-x", server.pid)
        assert result.returncode == 0, result.stderr
        return tables(result.stdout)[-1][0]

    with serving(name, tmp_path / "server", PLANTED[name]) as server:
        workers = children(server.pid)
        with load(server.address, 10, ["0", "slow", "0", "wait", "0", "leak", "0", "wait"]) as outcomes:
            found = [top(f"--runtime={runtime}"), top(f"--runtime={runtime}", "--off-cpu"), top("--alloc")]
        assert found == ["slow", "wait", "leak"] and set(outcomes) == {True} and children(server.pid) == workers
