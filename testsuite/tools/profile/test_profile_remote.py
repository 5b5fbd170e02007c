"""tscript profile --remote, through a real sshd. The FreeBSD host is a mock: this machine, with another uname, dtrace and pmcstat."""
import glob
import json
import os
import re
import shutil
import signal

import pytest

from harness import SUITE, command, controller_of, failure, is_gone, run, start, wait_until
from profiles import SAMPLES, START, folded, share_of, table

AWKWARD = """a  b'c"d $HOME `e` \\;*"""


@pytest.fixture(scope="module")
def shares(build_target):
    return build_target("shares", "-static", "-fomit-frame-pointer")


def test_a_host_with_nothing_installed(host_bpf, hosts, shares, tmp_path):
    """The program exists only there, and the login is not root."""
    shutil.copy(shares, hosts.root("admin") / "opt/remote-shares")
    result = run("profile", "--remote", "admin", "--remote-sudo", "-o", tmp_path / "p.folded", "-c",
                 "/opt/remote-shares work 15; echo own output", env=hosts.env)
    assert result.returncode == 0 and result.stdout.startswith("own output\n"), result.stderr
    counts = folded((tmp_path / "p.folded").read_text())
    start_up = START.replace("__libc_start_main", r"__libc_start_main\w*")
    assert abs(share_of(counts, f"^remote-shares;{start_up}work;seventy") - 70) <= 3, counts
    assert abs(table(result.stdout)["thirty"][1] - 30) <= 3


def test_each_host_has_its_own_files(host_bpf, hosts, shares, tmp_path):
    targets = [word for host in ("here", "root@here", "down") for word in ("--remote", host)]
    result = run("profile", *targets, "-e", "faults", "-o", "cpu.pb.gz", "-o", "cpu.folded", "-c", command(shares, "touch", 1000),
                 env=hosts.env, cwd=tmp_path)
    assert result.returncode == 1 and "1 of 3 hosts failed: down" in result.stderr
    assert sorted(os.listdir(tmp_path)) == ["cpu.here.folded", "cpu.here.pb.gz", "cpu.root@here.folded", "cpu.root@here.pb.gz"]
    assert {line.split(": ")[0] for line in result.stdout.splitlines() if " 1000  touch" in line} == {"here", "root@here"}
    assert table(run("profile", "--import", *tmp_path.glob("*.folded")).stdout)["touch"][2] == 2000


def test_a_login_without_privilege(hosts):
    assert "--remote-sudo" in failure("profile", "--remote", "one", "-e", "faults", "-c", "true", env=hosts.env)
    result = run("profile", "--remote", "one", "-c", "i=0; while [ $i -lt 500000 ]; do i=$((i + 1)); done", env=hosts.env)
    assert "of CPU time at 199 Hz" in result.stdout and any("busybox" in row[3] for row in table(result.stdout).values()), result


class FreeBSD:
    def __init__(self, hosts, folder):
        self.folder = folder
        self.env = hosts.env
        shutil.copy(SUITE / "tools/profile/mock_dtrace.py", folder / "dtrace")
        shutil.copy(SAMPLES / "sample.dtrace", folder / "profile")
        shutil.copy(SUITE / "tools/profile/mock_pmcstat.py", folder / "pmcstat")
        shutil.copy(SAMPLES / "sample.pmcstat", folder / "graphs")
        (folder / "sysctl").write_text('#!/bin/sh\n[ "$*" = "-n kern.hwpmc.mincount" ] && echo 1000\n')
        (folder / "sysctl").chmod(0o755)
        (folder / "uname").write_text('#!/bin/sh\ncase $1 in -m) echo amd64 ;; *) echo FreeBSD ;; esac\n')
        (folder / "uname").chmod(0o755)
        self.words = ["profile", "--remote", "here", "--remote-shell", f"ssh %h env PATH={folder}:/usr/bin:/bin"]

    def run(self, *arguments):
        return run(*self.words, *arguments, env=self.env)

    def given(self, option):
        return [value for name, value in json.loads((self.folder / "arguments").read_text()) if name == option]

    def has_cleaned_up(self):
        return not glob.glob(os.path.dirname((self.given("-o") + self.given("-O"))[0]))

    def counter(self):
        """What the mock of pmcstat made of its options."""
        return json.loads((self.folder / "counter").read_text())


@pytest.fixture
def freebsd(hosts, tmp_path):
    return FreeBSD(hosts, tmp_path)


def test_dtrace_on_a_command(freebsd, tmp_path):
    result = freebsd.run("-F", 199, "-o", tmp_path / "p.folded", "-c", "echo plain words")
    assert result.returncode == 0 and result.stdout.startswith("plain words\n100 samples of CPU time at 199 Hz\n"), result.stderr
    assert table(result.stdout)["copyout_smap_erms"] == (22.0, 22.0, 22, "kernel")
    assert (tmp_path / "p.folded").read_text() == run("profile", "--import", SAMPLES / "sample.dtrace", "-o", "-").stdout
    assert result.stderr == "dtrace: 4 aggregation drops on CPU 1\ntscript: warning: lost samples: 4 (3.8%)\n"
    assert freebsd.given("-c") == ["echo plain words"] and freebsd.has_cleaned_up()
    assert "profile-199 /arg0 != 0 && (progenyof($target))/ { @kernel[execname, stack(), ustack()] = count(); }" in freebsd.given("-n")[0]


def test_dtrace_on_a_command_that_needs_a_shell(freebsd):
    result = freebsd.run("-c", command("printf", "%s\n", AWKWARD) + "; echo complaint >&2; exit 3")
    assert result.returncode == 1 and result.stdout.startswith(AWKWARD + "\n100 samples")
    assert result.stderr.startswith("complaint\n") and "exited with status 3" in result.stderr


def test_dtrace_on_processes_for_a_time(freebsd):
    result = freebsd.run("-x", "4000001,4000002", "-T", 0.25, "--depth", 4, "-o", "-")
    assert result.returncode == 0 and freebsd.given("-p") == ["4000001", "4000002"], result.stderr
    script, = freebsd.given("-n")
    assert "(progenyof(4000001) || progenyof(4000002))" in script and "tick-250ms { exit(0); }" in script
    assert {"stackframes=4", "ustackframes=4"} <= set(freebsd.given("-x"))
    assert "intr;[truncated];" in result.stdout and "kernel stacks truncated at the limit: 3 " in result.stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "lost connection"])
def test_dtrace_is_stopped(freebsd, ending):
    with start(*freebsd.words, "-a", env=freebsd.env) as profiler:
        wait_until((freebsd.folder / "arguments").exists)
        os.kill(controller_of(profiler), ending)
        text, errors = profiler.communicate()
    wait_until(lambda: (freebsd.folder / "ended").exists() and freebsd.has_cleaned_up())
    assert 'profile-97 /arg0 == 0 && execname != "idle"/' in freebsd.given("-n")[0]
    if ending == signal.SIGINT:
        assert profiler.returncode == 0 and text.startswith("100 samples of CPU time at 97 Hz"), errors


def test_when_dtrace_cannot_be_used(freebsd):
    (freebsd.folder / "refusal").write_text("dtrace: failed to initialize dtrace: DTrace requires additional privileges")
    result = freebsd.run("-c", "true")
    assert (result.returncode, result.stdout) == (1, "")
    assert "requires additional privileges" in result.stderr and "--remote-sudo" in result.stderr
    assert "neither --off-cpu nor --alloc" in freebsd.run("-c", "true", "--off-cpu").stderr
    assert re.search("on FreeBSD.*--name", freebsd.run("--name", "absent").stderr)


def test_pmcstat_on_a_command(freebsd, tmp_path):
    result = freebsd.run("-e", "cycles", "--depth", 40, "-o", tmp_path / "p.folded", "-c", command("printf", "%s\n", AWKWARD))
    assert (result.returncode, result.stderr) == (0, "") and result.stdout.startswith(AWKWARD + "\n100 samples of cycles"), result
    assert table(result.stdout)["memcpy"] == (70.0, 70.0, 70, "libc.so.7")
    assert (tmp_path / "p.folded").read_text() == run("profile", "--import", SAMPLES / "sample.pmcstat", "-o", "-").stdout
    assert freebsd.counter() == {"mode": "-P", "event": "unhalted-core-cycles", "period": 2000003, "descendants": True, "depth": 40}
    assert freebsd.has_cleaned_up()


def test_pmcstat_on_a_command_that_fails(freebsd):
    (freebsd.folder / "total").write_text("125")
    result = freebsd.run("-e", "ls_dispatch.ld_dispatch,usr", "-c", "echo complaint >&2; exit 3")
    assert result.returncode == 1 and result.stdout.startswith("100 samples")
    assert freebsd.counter()["event"] == "ls_dispatch.ld_dispatch,usr"
    assert result.stderr == "complaint\ntscript: error: the command exited with status 3\ntscript: warning: lost samples: 25 (20.0%)\n"


def test_pmcstat_on_processes_for_a_time(freebsd):
    (freebsd.folder / "graphs").write_text("")
    (freebsd.folder / "total").write_text("0")
    result = freebsd.run("-e", "instructions", "--period", 5000, "-x", "4000001,4000002", "-T", 0.01)
    assert result.returncode == 0 and "there are no samples" in result.stderr and freebsd.given("-t") == ["4000001", "4000002"], result
    assert freebsd.counter() == {"mode": "-P", "event": "instructions", "period": 5000, "descendants": True, "depth": 255}


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "lost connection"])
def test_pmcstat_is_stopped_with_its_command(freebsd, ending):
    noted = freebsd.folder / "pid"
    with start(*freebsd.words, "-a", "-e", "cache-misses", "-c", f"echo $$ >{noted}; exec sleep 100", env=freebsd.env) as profiler:
        pid = int(wait_until(lambda: noted.exists() and noted.read_text()))
        os.kill(controller_of(profiler), ending)
        text, errors = profiler.communicate()
    wait_until(lambda: is_gone(pid) and freebsd.has_cleaned_up())
    assert freebsd.counter().items() >= {"mode": "-S", "event": "llc-misses", "period": 10007, "descendants": False}.items()
    if ending == signal.SIGINT:
        assert (profiler.returncode, errors) == (0, "") and text.startswith("100 samples of cache-misses")


def test_when_pmcstat_cannot_be_used(freebsd):
    assert "is no name of an event" in freebsd.run("-c", "true", "-e", "-O/tmp/x").stderr
    assert "at least 1000" in freebsd.run("-c", "true", "-e", "cycles", "--period", 999).stderr
    assert not (freebsd.folder / "arguments").exists()
    (freebsd.folder / "refusal").write_text("pmcstat: ERROR: Initialization of the pmc(3) library failed: No such file or directory")
    result = freebsd.run("-c", "true", "-e", "cycles")
    assert (result.returncode, result.stdout) == (1, "") and "library failed" in result.stderr and "kldload hwpmc" in result.stderr
