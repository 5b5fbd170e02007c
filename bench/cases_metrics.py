"""What a scrape of --listen takes, and what it costs the hits."""
import contextlib
import http.client
import pathlib
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator

from common import LIMIT, Case, add_up, capture, check_count, judge, measure, program, show, time_per_hit, words

SERIES = 10_000
SCRIPT = f'global hits probe process.mark("hit") {{ key = $arg1 % {SERIES}; hits[key]++ }}'
PAIRS = 15
SECONDS = 3


def promtool(build: pathlib.Path) -> pathlib.Path:
    """It is unpacked, as on Debian 12 its package would start a service."""
    path = build / "bench-promtool"
    if not path.exists():
        package = "promtool" if "promtool" in capture("apt-cache", "depends", "prometheus").split() else "prometheus"
        with tempfile.TemporaryDirectory(dir=build) as folder:
            subprocess.run(["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download", package], cwd=folder, check=True)
            capture("dpkg-deb", "-x", *pathlib.Path(folder).glob("*.deb"), folder)
            pathlib.Path(folder, "usr/bin/promtool").rename(path)
    return path


def get(address: str) -> bytes:
    with contextlib.closing(http.client.HTTPConnection(address)) as connection:
        connection.request("GET", "/metrics")
        return connection.getresponse().read()


def address_of(run: "subprocess.Popen[str]") -> str:
    assert run.stderr
    line = run.stderr.readline()
    found = re.search(r"http://([^/]+)", line)
    return found[1] if found else sys.exit(line)


@contextlib.contextmanager
def tracing(build: pathlib.Path, command: str, *options: object) -> Iterator["subprocess.Popen[str]"]:
    """Yields once the command has printed its first line."""
    with subprocess.Popen(words(*LIMIT, build / "tscript", *options, "-e", SCRIPT, "-c", command), text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        assert run.stdout
        run.stdout.readline()
        yield run


def scrape_time(build: pathlib.Path, loop: pathlib.Path) -> bool:
    """Each scrape has all the series to merge afresh, as in a busy program."""
    checker, page = promtool(build), build / "bench-page"
    with tracing(build, f"sh -c 'echo; while read line; do {loop} {SERIES} </dev/null; done'", "--listen", 0, "-o", "/dev/null") as run:
        address = address_of(run)

        def scraped() -> float:
            assert run.stdin and run.stdout
            print(file=run.stdin, flush=True)
            while "took" not in run.stdout.readline():
                pass
            time.sleep(0.5)
            start = time.perf_counter()
            text = get(address)
            took = time.perf_counter() - start
            check_count("the scrape", text.count(b"\nhits_total{"), SERIES)
            page.write_bytes(text)
            return took * 1000

        def parsed(path: pathlib.Path) -> float:
            with path.open() as text:
                start = time.perf_counter()
                subprocess.run(words(checker, "check", "metrics"), stdin=text, check=True)
                return (time.perf_counter() - start) * 1000

        median = measure(f"A scrape of {SERIES} series, and promtool's check of it and of nothing", "ms", {
            "tscript": scraped, "promtool": lambda: parsed(page), "its start": lambda: parsed(pathlib.Path("/dev/null"))}, 21)
        run.communicate("")
    return judge(median["tscript"] / median["promtool"], at_most=1)


def hit_time(build: pathlib.Path, loop: pathlib.Path, hits: int, is_scraped: bool) -> float:
    is_over = threading.Event()

    def scrape_each_second(address: str) -> None:
        with contextlib.suppress(OSError, http.client.HTTPException):
            is_over.wait(0.5)
            while not is_over.is_set():
                get(address)
                is_over.wait(1)

    with tracing(build, f"{loop} {hits}", *(["--listen", 0] if is_scraped else [])) as run:
        if is_scraped:
            threading.Thread(target=scrape_each_second, args=[address_of(run)]).start()
        text = run.communicate("\n")[0]
        is_over.set()
    check_count("tscript", add_up(r"\]=(\d+)", text), hits)
    return time_per_hit(text, hits)


def scrape(build: pathlib.Path) -> bool:
    loop = program(build, "keys", "loop.c", "-DKEYS")
    is_quick = scrape_time(build, loop)
    print(f"A hit on one of {SERIES} keys, without --listen and with a scrape each second", flush=True)
    hits = int(SECONDS * 1e9 / hit_time(build, loop, 20_000_000, False))
    pairs = [(hit_time(build, loop, hits, False), hit_time(build, loop, hits, True)) for _ in range(PAIRS)]
    for name, figures in zip(["unscraped", "scraped"], zip(*pairs)):
        show(name, figures, "ns")
    return judge(statistics.median(after / before for before, after in pairs), at_most=1.02) and is_quick


CASES: dict[str, Case] = {"scrape": scrape}
