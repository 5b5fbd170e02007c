"""Runs with --listen, their pages, and Debian's Prometheus, which is unpacked because its package would start a service."""
import contextlib
import http.client
import json
import pathlib
import re
import signal
import socket
import subprocess
import urllib.parse

from harness import BUILD, MACHINE, TIMEOUT, made_once, output, run, start, unpack_debs, wait_until, words

LABEL = r'([a-zA-Z_]\w*)="((?:[^"\\\n]|\\[\\"n])*)"'


def get(address, path, method="GET"):
    """The status and the body."""
    with contextlib.closing(http.client.HTTPConnection(address, timeout=TIMEOUT)) as connection:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read()


def connect(address):
    host, port = address.rsplit(":", 1)
    return socket.create_connection((host, int(port)), TIMEOUT)


def resident_bytes(pid):
    return 1024 * int(re.search(r"RssAnon:\s*(\d+)", pathlib.Path(f"/proc/{pid}/status").read_text())[1])


class Page:
    """A scrape. Each line must be well formed, and no series may come twice."""

    def __init__(self, text):
        self.text, self.types, self.series = text, {}, {}
        assert text.endswith("\n")
        for line in text[:-1].split("\n"):
            if line.startswith("# TYPE "):
                _, _, name, kind = line.split()
                assert name not in self.types
                self.types[name] = kind
            elif not line.startswith("#"):
                name, labels, value = re.fullmatch(r"([a-zA-Z_]\w*)(?:\{(.*)\})? (\S+)", line).groups("")
                pairs = re.findall(LABEL, labels)
                assert ",".join(f'{label}="{text}"' for label, text in pairs) == labels and len(dict(pairs)) == len(pairs)
                key = tuple((label, re.sub(r"\\(.)", lambda found: found[1].replace("n", "\n"), text)) for label, text in pairs)
                assert key not in self.series.setdefault(name, {}), line
                self.series[name][key] = int(value) if value.lstrip("-").isdigit() else float(value)

    def __getitem__(self, name):
        """By the values of the labels, or by the value of the only one."""
        return {key[0][1] if len(key) == 1 else tuple(text for _, text in key): value for key, value in self.series.get(name, {}).items()}

    def labels(self, name):
        names, = {tuple(label for label, _ in key) for key in self.series[name]}
        return names


def scrape(address):
    status, body = get(address, "/metrics")
    assert status == 200, body
    return Page(body.decode())


def address_of(process):
    line = process.stderr.readline()
    assert (found := re.fullmatch(r"tscript: serving http://([^/]+)/\S+\n", line)), line + process.stderr.read()
    return found[1]


@contextlib.contextmanager
def serving(*arguments, listen=0, **options):
    """Yields a run, with its `address`, once it is ready. Then ends it as Ctrl-C does, and sets its `out` and `err`."""
    with start(*arguments, "--listen", listen, **options) as process:
        try:
            process.address = address_of(process)
            wait_until(lambda: get(process.address, "/readyz")[0] == 200, TIMEOUT)
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            process.out, process.err = process.stdout and process.stdout.read(), process.stderr.read()
        assert process.wait() == 0, process.err


def prometheus_programs():
    def unpack(folder):
        """From Debian 13 on, promtool has a package of its own."""
        return unpack_debs(folder, "prometheus", *{"promtool"} & set(output("depends", "prometheus", program="apt-cache").split()))
    return made_once(BUILD / "guest" / f"prometheus-{MACHINE}", unpack) / "usr/bin"


def complaints(page):
    result = run("check", "metrics", program=prometheus_programs() / "promtool", input=page.text)
    return result.returncode, result.stdout + result.stderr


@contextlib.contextmanager
def prometheus(folder, addresses):
    """Scrapes the addresses several times a second. Yields a function that gives the result of a query, by the values of its labels."""
    (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [
        {"job_name": "tscript", "scrape_interval": "500ms", "static_configs": [{"targets": addresses}]}]}))
    log = folder / "prometheus.log"
    line = words(prometheus_programs() / "prometheus", f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data",
                 "--web.listen-address=127.0.0.1:0")
    with log.open("w") as stream, subprocess.Popen(line, stdin=subprocess.DEVNULL, stderr=stream, env={}) as server:
        def query(text):
            status, body = get(address, "/api/v1/query?" + urllib.parse.urlencode({"query": text}))
            assert status == 200, body
            return {tuple(value for label, value in sorted(row["metric"].items())): float(row["value"][1])
                    for row in json.loads(body)["data"]["result"]}

        try:
            address = wait_until(lambda: re.search(r'"Listening on" address=(\S+)', log.read_text()), TIMEOUT)[1]
            wait_until(lambda: get(address, "/-/ready")[0] == 200, TIMEOUT)
            yield query
        finally:
            server.kill()
