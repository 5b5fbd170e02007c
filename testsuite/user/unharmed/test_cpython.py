"""CPython's own regression tests give the same results traced and untraced."""
import os
import xml.etree.ElementTree

import pytest

from harness import TSCRIPT, command, run
from needs import needs, own_namespace

pytestmark = [pytest.mark.cpython, needs("cpython-tests", "net-namespace", "mount-namespace")]
PYTHON = "/usr/bin/python3"
MODULES = """signal threadsignals eintr file_eintr subprocess fork1 wait4 thread threading threading_local
    socket select selectors poll epoll io fileio pty""".split()
# Those that would ask a name server, or use other sockets than TCP, UDP and local ones.
LEFT_OUT = """testHostnameRes test_host_resolution* test_idna test_getnameinfo* testGetaddrinfo testSockName
    *VSOCK* *CAN* *ISOTP* *J1939* *RDS* *TIPC* *QIPCRTR* *Bluetooth* *SCTP* *UDPLITE* LinuxKernelCryptoAPI""".split()
# Nothing but the loopback interface can be reached from here.
ISOLATE = 'ip link set lo up && { [ ! -e /dev/vsock ] || mount --bind /dev/null /dev/vsock; } && exec "$@"'
SCRIPT = """global started
probe process.mark("function__entry") {
    if (user_string($arg2) == "startTest" && isinstr(user_string($arg1), "testresult.py")) started++
}
probe end { println(started) }"""


def results(folder, module, wrap):
    """The outcome of each case."""
    folder.mkdir()
    report = folder / "report.xml"
    tests = [PYTHON, "-m", "test", "--junit-xml", report, *(f"--ignore={pattern}" for pattern in LEFT_OUT), f"test_{module}"]
    result = run(*own_namespace("net"), "--mount", "sh", "-c", ISOLATE, "-", *wrap(tests), program="unshare", cwd=folder,
                 env={**os.environ, "TMPDIR": str(folder)}, timeout=1200, start_new_session=True)
    assert report.exists(), result.stdout + result.stderr
    cases = xml.etree.ElementTree.parse(report).iter("testcase")
    return [(case.get("name"), [part.tag for part in case if part.tag in ("failure", "error", "skipped")]) for case in cases], result


@pytest.mark.parametrize("module", MODULES)
def test_the_results_are_the_same(tmp_path_factory, module):
    folder = tmp_path_factory.mktemp("py")
    count = folder / "count"
    untraced, _ = results(folder / "a", module, lambda tests: tests)
    traced, result = results(folder / "b", module, lambda tests: [TSCRIPT, "-o", count, "-e", SCRIPT, "-c", command(*tests)])
    passed = sum(not marks for _, marks in traced)
    print(f"test_{module}: {len(traced)} cases, {passed} passed, {sum(marks == ['skipped'] for _, marks in traced)} skipped")
    assert [pair for pair in zip(untraced, traced) if pair[0] != pair[1]] == [], result.stdout + result.stderr
    assert passed and len(untraced) == len(traced) == int(count.read_text()), result.stdout + result.stderr
