"""Where a process must not be probed from inside, tscript says so and uses uprobes. Where it may not, it names the cause."""
import errno
import pathlib

import pytest

from harness import NOBODY, TSCRIPT, attached, children, failure, run, running
from needs import needs

COUNT = 'global n probe process.mark("hit") { n++ } probe end { println(n) }'
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
PWRITE = 18


@pytest.fixture
def server(build_target):
    return build_target("server", "-g")


def shared_files(pid):
    """The memory files that the process shares with tscript."""
    maps = pathlib.Path(f"/proc/{pid}/maps").read_text().splitlines()
    ranges = [line.split()[0] for line in maps if "memfd:" in line and " rw-s " in line]
    return [pathlib.Path(f"/proc/{pid}/map_files/{each}") for each in ranges]


@needs("root", "bpf")
@pytest.mark.parametrize("script", [COUNT, COUNT + " probe process.begin { }"], ids=["markers", "process probes"])
def test_two_users(server, script):
    secret = ' global kept probe process.mark("hit") { kept[tid()] = "sec" . "ret-" . sprint($arg1 + 41) } probe end { delete kept }'
    with running(server) as first, running(*AS_NOBODY, server) as second:
        with attached(script + secret, first.pid, second.pid) as tracer:
            assert (first.ask("fork=2"), second.ask("here=3")) == ("done", "done")
            assert not any(b"secret-42" in file.read_bytes() for file in shared_files(second.pid))
        assert tracer.out == "5\n" and "using uprobes" in tracer.err and "belong to different users" in tracer.err
        assert "belong to different users" in failure("--runtime=user", "-e", script, "-x", first.pid, "-x", second.pid)


@needs("root", "bpf")
def test_a_child_of_another_user(server):
    with running("sh", "-c", '"$@"; :', "sh", *AS_NOBODY, server) as parent:
        with attached(COUNT, parent.pid) as tracer:
            assert parent.ask("thread=4") == "done"
        assert tracer.out == "4\n" and f"processes {parent.pid} and {children(parent.pid)[0]} belong to different users" in tracer.err


@needs("root", "bpf")
def test_a_running_go_program(build_go):
    with running(build_go("answers")) as target:
        with attached('global n probe process.function("main.work") { n++ } probe end { println(n) }', target.pid) as tracer:
            assert (target.ask(), target.ask()) == ("done", "done")
    assert tracer.out == "200\n" and "using uprobes" in tracer.err and "written in Go" in tracer.err


@needs("root", "inherited-uprobes")
def test_a_kernel_that_refuses_writes_to_code(server, build_target):
    """A filter gives the error that proc_mem.force_override=never does."""
    def refused(*options):
        script = COUNT.replace("process.", f'process("{server}").')
        return run(f"{PWRITE}:{errno.EIO}", TSCRIPT, *options, "-e", script, "-c", f"{server} fork=3", program=build_target("sandbox"))

    result = refused()
    assert result.stdout == "done\n3\n" and "using uprobes" in result.stderr and "/proc/PID/mem" in result.stderr
    result = refused("--runtime=user")
    assert result.returncode == 1 and "refuses writes" in result.stderr


@needs("root", "inherited-uprobes")
@pytest.mark.parametrize("point", ['mark("other")', 'function("other")'])
def test_a_second_script(server, point):
    with running(server) as target, attached(COUNT, target.pid) as first:
        with attached(f"global n probe process.{point} {{ n++ }} probe end {{ println(n) }}", target.pid) as second:
            assert [target.ask(order) for order in ["other=3", "fork=2", "here=2"]] == ["done"] * 3
        assert second.out == "3\n" and "another run of tscript" in second.err
        assert "has a jump in that function" in failure("-T", 1, "-e", COUNT, "-x", target.pid)
        assert target.ask("here=1") == "done"
    assert (first.out, first.err) == ("5\n", "")
