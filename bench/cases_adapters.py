"""The cost of a supplied marker, beside the interpreter's own way to count calls. The interpreters are conda-forge's."""
import pathlib
import shutil
import sys

from common import HERE, Case, add_up, capture, check_count, judge, measure, time_per_hit
from workloads import Workload, untraced, with_tscript

ROUNDS = 11


def conda_forge(build: pathlib.Path, package: str, version: str) -> pathlib.Path:
    prefix = build / "releases" / f"conda-{package}-{version}"
    if not (prefix / "bin" / package).exists():
        if not shutil.which("micromamba"):
            sys.exit(f"micromamba is needed to fetch {package} {version}; CASES picks other cases")
        capture("micromamba", "create", "-q", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge", f"{package}={version}")
    return prefix / "bin" / package


def beside(build: pathlib.Path, title: str, workload: Workload, script: str, peer: str, theirs: Workload, counts: str, goal: float) -> bool:
    """`counts` finds the peer's count in its output."""
    def with_peer(hits: int = 300_000) -> float:
        text = capture(*theirs, hits)
        check_count(peer, add_up(counts, text), hits, spare=2)
        return time_per_hit(text, hits)

    median = measure(title, "ns", {
        "untraced": lambda: untraced(workload, 3_000_000),
        "tscript": lambda: with_tscript(build, script, workload, 3_000_000),
        peer: with_peer,
    }, ROUNDS)
    return judge((median["tscript"] - median["untraced"]) / (median[peer] - median["untraced"]), at_most=goal)


def ruby_adapter(build: pathlib.Path) -> bool:
    ruby = conda_forge(build, "ruby", "3.4")
    script = ("global n probe ruby.cmethod.entry { n[classname, methodname] <<< 1 }"
              'probe end { println("count ", @count(n["Integer", "to_s"])) }')
    return beside(build, "Ruby 3.4, count C calls by class and method: added time per turn of three calls", [ruby, HERE / "loop.rb"],
                  script, "TracePoint", [ruby, "-r", HERE / "tracepoint.rb", HERE / "loop.rb"], r"count (\d+)", 1 / 15)


def python_adapter(build: pathlib.Path) -> bool:
    python = conda_forge(build, "python", "3.13")
    script = 'global n probe python.function.entry { n[funcname] <<< 1 } probe end { println("count ", @count(n["poke"])) }'
    return beside(build, "Python 3.13, count calls by name: added time per call", [python, HERE / "loop.py"],
                  script, "cProfile", [python, "-m", "cProfile", HERE / "loop.py"], r"(\d+) .*\(poke\)", 1)


CASES: dict[str, Case] = {"ruby-adapter": ruby_adapter, "python-adapter": python_adapter}
