"""tscript profile --listen, read by Go's own pprof."""
import concurrent.futures
import re
import socket
import time

import pytest

from harness import TIMEOUT, command, controller_of, failure, run, running, wait_until
from needs import USER_AND_BPF, needs
from profiles import START, pprof, pprof_stacks, samples_of, share_of
from scraping import connect, get, resident_bytes, serving

PATH = "/debug/pprof/profile"
MOST_AT_ONCE = 4
pytestmark = needs("attach")


@pytest.fixture(scope="module")
def shares(build_target):
    return build_target("shares", "-g", "-fomit-frame-pointer")


def saved(tmp_path, answer):
    status, body = answer
    assert status == 200, body
    (tmp_path / "served.pprof").write_bytes(body)
    return tmp_path / "served.pprof"


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_pprof_fetches_it(shares, tmp_path, runtime):
    with running(shares) as target, serving("profile", f"--runtime={runtime}", "-x", target.pid) as server:
        def fetch():
            with concurrent.futures.ThreadPoolExecutor() as pool:
                fetching = pool.submit(run, "tool", "pprof", "-top", "-lines", "-seconds=1", f"http://{server.address}{PATH}", program="go",
                                       env={"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)})
                wait_until(lambda: target.ask() and fetching.done(), TIMEOUT)
            assert fetching.result().returncode == 0, fetching.result().stderr
            return fetching.result().stdout

        # On a busy machine, a second can pass without a sample.
        top = wait_until(lambda: "seventy" in (text := fetch()) and text, TIMEOUT)
    assert "Type: cpu\n" in top and re.search(r"seventy \S*shares\.c:\d+", top)
    amount, unit = re.search(r"Duration: ([\d.]+)(m?s)", top).groups()
    assert float(amount) >= (875 if unit == "ms" else 0.875)
    assert server.out == ""


@needs("bpf")
def test_a_client_gets_the_samples_of_its_own_time(shares, tmp_path):
    """Of five clients, the one that is turned away shows that the others are being served. The end of the run answers them."""
    with running(shares) as target, concurrent.futures.ThreadPoolExecutor(MOST_AT_ONCE + 1) as pool:
        with serving("profile", "-x", target.pid) as server:
            for _ in range(5):
                target.ask()
            assert get(server.address, f"{PATH}?seconds=1")[0] == 200
            asking = [pool.submit(get, server.address, f"{PATH}?seconds=3600") for _ in range(MOST_AT_ONCE + 1)]
            refused = next(concurrent.futures.as_completed(asking))
            assert refused.result()[0] == 429
            for _ in range(8):
                target.ask()
        counts = pprof_stacks(tmp_path, saved(tmp_path, next(each for each in asking if each is not refused).result()))
    assert samples_of(counts, f"^shares;{START}") == pytest.approx(8 * 100, rel=0.2)
    assert share_of(counts, "seventy") == pytest.approx(70, abs=6)


def test_bad_requests_and_clients_that_leave(shares, tmp_path):
    with running(shares) as target, serving("profile", "--runtime=user", "--off-cpu", "-x", target.pid) as server:
        for value in ("0", "-1", "1.5", "3601", "", "9" * 30, "%3Cb%3E"):
            assert get(server.address, f"{PATH}?seconds={value}") == (400, b"seconds takes a whole number from 1 to 3600\n")
        assert (get(server.address, "/metrics")[0], get(server.address, "/healthz")[0]) == (404, 200)
        for _ in range(3 * MOST_AT_ONCE):
            with connect(server.address) as client:
                client.sendall(f"GET {PATH}?seconds=3600 HTTP/1.1\r\nHost: test\r\n\r\n".encode())
        assert "Type: off_cpu\n" in pprof(tmp_path, "-top", saved(tmp_path, get(server.address, f"{PATH}?seconds=1")))


@pytest.mark.parametrize("options, message", [
    (["-o", "cpu.pprof"], "takes none of -o"), (["--alloc", "-c", "true"], "takes no --listen"), (["--import", "x"], "a finished profile"),
    (["--remote", "nowhere", "--remote-shell", "false"], "takes no --remote")])
def test_what_cannot_be_served(options, message):
    assert message in failure("profile", "--listen", 0, *options)


def test_a_taken_port(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        error = failure("profile", "--runtime=user", "--listen", taken.getsockname()[1], "-c", command("touch", tmp_path / "ran"))
    assert "Address already in use" in error and not (tmp_path / "ran").exists()


@pytest.mark.slow
@needs("bpf")
def test_a_full_profile_keeps_its_total_and_its_innermost_frames(build_target, tmp_path):
    with running(build_target("wander")) as target, concurrent.futures.ThreadPoolExecutor() as pool:
        with serving("profile", "-x", target.pid) as server:
            asking = pool.submit(get, server.address, f"{PATH}?seconds=3600")
            assert get(server.address, f"{PATH}?seconds=1")[0] == 200
            assert target.ask("12000") == "done"
        path = saved(tmp_path, asking.result())
    counts = pprof_stacks(tmp_path, path)
    assert sum(counts.values()) == pytest.approx(12000, rel=0.15)
    assert sum(stack.count(";") + 1 for stack in counts) < 530_000
    cut = int(re.search(r"because the profile was full: (\d+)", pprof(tmp_path, "-comments", path))[1])
    assert cut == samples_of(counts, r"^wander;\[truncated\];[^;]+$") and samples_of(counts, r"\[truncated\];spin$") > 0.8 * cut


@pytest.mark.soak
@needs("bpf")
def test_eleven_minutes_of_new_processes(shares, tmp_path):
    """The names are forgotten after ten."""
    loop = f"echo ready; until read -t 1 line || [ $? -le 128 ]; do {shares} work 1; done; echo unharmed"
    with running("bash", "-c", loop) as target, serving("profile", "-x", target.pid, seconds=TIMEOUT + 11 * 60) as server:
        sizes, end = [], time.monotonic() + 11 * 60
        while time.monotonic() < end:
            counts = pprof_stacks(tmp_path, saved(tmp_path, get(server.address, f"{PATH}?seconds=7")))
            assert samples_of(counts, f"^shares;{START}work;(seventy|thirty)") > 0.7 * samples_of(counts, "^shares;") > 0, counts
            sizes.append(resident_bytes(controller_of(server)))
    print("resident KiB:", [size >> 10 for size in sizes])
    assert sizes[-1] < sizes[len(sizes) // 5] + (2 << 20)
