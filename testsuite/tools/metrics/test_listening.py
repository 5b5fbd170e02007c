"""--listen: the address, the health checks, and clients that behave badly."""
import contextlib
import http.client
import os
import pathlib
import re
import signal
import socket
import time

import pytest

from harness import TIMEOUT, TSCRIPT, children, command, controller_of, failure, is_gone, output, start, wait_until
from harness import run as run_program
from needs import needs
from scraping import address_of, connect, get, resident_bytes, scrape, serving

ONE = "global n probe begin { n++ }"
LARGE = ["--suppress-time-limits", "--no-global-var-display",
         "-e", 'global wide probe begin { for (i = 0; i < 4000; i++) wide[i, sprintf("%500s", "")]++ }']
REQUEST = b"GET /metrics HTTP/1.1\r\nHost: test\r\n\r\n"


@pytest.mark.parametrize("listen, host", [("0", "127.0.0.1"), ("127.0.0.2:0", "127.0.0.2"), ("localhost:0", "127.0.0.1"),
                                          pytest.param("[::1]:0", "[::1]", marks=needs("ipv6"))])
def test_addresses(listen, host):
    with serving("-e", ONE, listen=listen) as run:
        assert run.address.rpartition(":")[0] == host
        assert scrape(run.address)["n_total"] == {(): 1}


@pytest.mark.parametrize("listen, message", [
    *((text, "takes PORT, HOST:PORT or [IPV6]:PORT") for text in ["", "65536", "-1", "80x", "::1:80", "[::1]", "localhost", "http://a:1"]),
    (":9464", "names no host"), ("[127.0.0.1]:0", "no IPv6 address")])
def test_bad_addresses(listen, message):
    assert message in failure(f"--listen={listen}", "-e", ONE)


def test_a_taken_port_is_refused_before_the_command_starts(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        error = failure("--listen", port, "-e", 'probe begin { log("began") }', "-c", command("touch", tmp_path / "ran"))
    assert f"cannot listen on {port}: Address already in use" in error
    assert not (tmp_path / "ran").exists()


def test_the_library_is_not_loaded_without_the_option():
    with start("-e", 'probe begin { log("began") }') as run:
        assert run.stdout.readline() == "began\n"
        maps = pathlib.Path(f"/proc/{controller_of(run)}/maps").read_text()
        run.send_signal(signal.SIGINT)
    assert "microhttpd" not in maps and "microhttpd" not in output("-d", TSCRIPT, program="readelf")


def tcp_sockets(pid):
    inodes = {line.split()[9] for line in pathlib.Path("/proc/net/tcp").read_text().splitlines()[1:]}
    return inodes & set(re.findall(r"socket:\[(\d+)\]", run_program("-l", f"/proc/{pid}/fd", program="ls").stdout))


def test_only_the_controller_has_the_socket():
    with serving("-e", ONE, "-c", "sh -c 'echo started; read line'") as run:
        assert run.stdout.readline() == "started\n"
        supervisor, = children(controller_of(run))
        target, = children(supervisor)
        assert (tcp_sockets(supervisor), tcp_sockets(target)) == (set(), set())
        run.stdin.write("\n")
        run.stdin.flush()
        run.wait()


def test_ready_only_once_armed():
    """The begin probe is held up by its output, of which nothing is read at first."""
    script = 'global n probe begin { for (i = 0; i < 4000; i++) printf("%500d\\n", i); n++ } probe input.line { exit() }'
    with start("--listen", 0, "--suppress-time-limits", "-e", script) as run:
        address = address_of(run)
        assert [get(address, path)[0] for path in ("/healthz", "/readyz", "/metrics")] == [200, 503, 503]
        for _ in range(4000):
            run.stdout.readline()
        wait_until(lambda: get(address, "/readyz") == (200, b"ok\n"))
        assert get(address, "/healthz") == (200, b"ok\n")
        assert run.communicate("\n") == ("n=1\n", "")


@pytest.mark.slow
def test_unhealthy_while_the_loop_is_held_up():
    with serving("-e", 'global n probe timer.ms(1) { n++; printf("%500d\\n", 1) }') as run:
        wait_until(lambda: time.sleep(0.5) or get(run.address, "/healthz")[0] == 503, TIMEOUT)
        assert get(run.address, "/metrics") == (503, b"tscript is held up; is its output being read?\n")
        wait_until(lambda: run.stdout.readline() and get(run.address, "/healthz")[0] == 200)


def test_a_scrape_that_meets_the_end_of_the_run():
    with start("--listen", 0, "-e", "probe prometheus { exit() }") as run:
        address = address_of(run)
        wait_until(lambda: get(address, "/readyz")[0] == 200)
        # A busy machine may not send the refusal in the moment that it has.
        with contextlib.suppress(ConnectionError):
            assert get(address, "/metrics") == (503, b"the run has ended\n")
        assert run.wait() == 0


def test_other_requests():
    with serving("-e", ONE) as run:
        assert get(run.address, "/<script>") == (404, b"tscript serves /metrics, /healthz and /readyz\n")
        assert get(run.address, "/metrics", "POST")[0] == 405
        assert get(run.address, "/metrics", "HEAD") == (200, b"")
        with contextlib.closing(http.client.HTTPConnection(run.address, timeout=TIMEOUT)) as connection:
            for path in ("/metrics", "/healthz", "/metrics?a=b"):
                connection.request("GET", path)
                response = connection.getresponse()
                assert (response.status, response.will_close, bool(response.read())) == (200, False, True)
            assert response.headers["Content-Type"] == "text/plain; version=0.0.4; charset=utf-8"
        for text in [b"\xff\0\r\n\r\n", b"GET /metrics HTTP/1.1\r\nLong: " + b"a" * 100_000, REQUEST, REQUEST * 20,
                     b"GET /metrics HTTP/1.1\r\nHost: test\r\nContent-Length: 99999999999\r\n\r\nmore"]:
            with connect(run.address) as client, contextlib.suppress(ConnectionError):
                client.sendall(text)
        assert scrape(run.address)["n_total"] == {(): 1}


def test_idle_clients_cannot_keep_a_scraper_out():
    with serving("-e", ONE) as run, contextlib.ExitStack() as clients:
        for number in range(300):
            clients.enter_context(connect(run.address)).sendall(b"GET /metr" * (number % 2))
            if number % 50 == 0:
                assert get(run.address, "/healthz")[0] == 200
        assert scrape(run.address)["n_total"] == {(): 1}
        assert len(os.listdir(f"/proc/{controller_of(run)}/fd")) < 100


def stalled_client(address):
    """Its answer has begun, and it reads no more."""
    client = connect(address)
    client.sendall(REQUEST)
    assert client.recv(12) == b"HTTP/1.1 200"
    return client


@pytest.mark.slow
def test_clients_that_do_not_read_hold_little_memory():
    with serving(*LARGE) as run, contextlib.ExitStack() as clients:
        size = len(scrape(run.address).text)
        before = resident_bytes(controller_of(run))
        for _ in range(60):
            clients.enter_context(stalled_client(run.address))
        assert resident_bytes(controller_of(run)) - before < 40 << 20 < 60 * size / 2
        assert len(scrape(run.address)["wide_total"]) == 4000


def test_a_client_that_does_not_read_delays_neither_others_nor_the_end():
    with serving(*LARGE) as run, stalled_client(run.address):
        assert len(scrape(run.address)["wide_total"]) == 4000
        controller = controller_of(run)
        run.send_signal(signal.SIGINT)
        wait_until(lambda: is_gone(controller))
        run.wait()
