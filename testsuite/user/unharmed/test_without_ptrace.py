"""Scripts that need no ptrace do without it, and miss nothing for that."""
import os
import shutil
import signal
import subprocess

import pytest

from guest import IN_THE_GUEST
from harness import NOBODY, RUBY, attached, children, command, controller_of, is_gone, output, run, running, start, wait_until
from needs import needs

WAYS = ["here=3", "fork=20", "thread=20", "exec=20", "pairs=30", "load=7"]
HITS = 100


@pytest.fixture
def library(build_target, monkeypatch):
    path = build_target("server", "-g", "-shared", "-fPIC", "-DLIBRARY")
    monkeypatch.setenv("LIBRARY", str(path))
    return path


@pytest.fixture
def server(build_target, library):
    return build_target("server", "-g")


def counting(server, library, point='function("work")'):
    return f'global n probe process("{server}").{point}, process("{library}").{point} ? {{ n++ }} probe end {{ println(n) }}'


@needs("inherited-uprobes")
@pytest.mark.parametrize("point", ['function("work")', 'function("work").return', 'mark("hit")'])
def test_uprobes_on_named_files(server, library, point):
    text = output("--runtime=bpf", "-e", counting(server, library, point), "-c", command(server, *WAYS, "tracer"))
    assert text.split()[-2:] == ["0", str(HITS)]


@needs("inherited-uprobes")
def test_only_the_targets_get_breakpoints(server, library):
    with running(server) as target, running(server) as stranger:
        with attached(counting(server, library), target.pid, arguments=["--runtime=bpf"]) as tracer:
            for way in WAYS:
                assert target.ask(way) == stranger.ask(way) == "done"
            assert target.ask("tracer") == "0"
            # The kernel maps this page at a process's first hit, to step over the breakpoint.
            with open(f"/proc/{stranger.pid}/maps") as maps:
                assert "[uprobes" not in maps.read()
    assert (tracer.out, tracer.err) == (f"{HITS}\n", "")


@needs("inherited-uprobes")
def test_beside_another_run_and_a_tracer(server, library):
    script = counting(server, library)
    with running("strace", "-f", "-qq", "-o", "/dev/null", "-e", "trace=none", server) as target:
        pid, = children(target.pid)
        with attached(script, pid, arguments=["--runtime=bpf"]) as first, attached(script, pid, arguments=["--runtime=bpf"]) as second:
            assert [target.ask(way) for way in WAYS] == ["done"] * len(WAYS)
    assert (first.out, first.err, second.out, second.err) == (f"{HITS}\n", "", f"{HITS}\n", "")


@needs("inherited-uprobes")
def test_each_site_of_one_handler_is_itself(server):
    script = f"""global n probe process("{server}").function("*") {{ n[ppfunc()]++ }}
                 probe end {{ println(n["work"], n["serve"], n["other"], n["run_once"]) }}"""
    assert output("--runtime=bpf", "-e", script, "-c", command(server, "fork=2", "other=5")).split()[-1] == "2257"


@needs("inherited-uprobes")
def test_the_stacks_of_new_processes_and_libraries(server, library):
    script = f"""global n probe process("{server}").function("work"), process("{library}").function("work") {{
                     n[usymname(ustack(1)), isinstr(sprint_ubacktrace(), "run_once") || isinstr(sprint_ubacktrace(), "main")]++ }}
                 probe end {{ foreach ([caller+, whole] in n) printf("%s:%d:%d ", caller, whole, n[caller, whole]) }}"""
    text = output("--runtime=bpf", "-e", script, "-c", command("env", server, "load=7", "exec=20", "fork=20", "tracer"))
    assert text.split()[-3:] == ["0", "enter_library:1:7", "serve:1:40"]


@needs("bpf")
def test_a_kernel_probe_with_stacks(server):
    script = """global n probe syscall.write { if (target_set_pid(pid()) && $count == 5) n[isinstr(sprint_ubacktrace(), "main")]++ }
                probe end { println(n[0], " ", n[1]) }"""
    with running(server) as target:
        with attached(script, target.pid) as tracer:
            assert [target.ask(order) for order in ["here=1", "fork=1", "tracer"]] == ["done", "done", "0"]
    assert (tracer.out, tracer.err) == ("0 2\n", "")


def test_kernel_probes_have_the_stacks_of_short_lives(in_kernel, server, library):
    """Their handlers cannot wait until a new mapping is published. The command names both files, which are therefore read first."""
    script = """global n probe syscall.getppid { if (target_set_pid(pid())) n[isinstr(sprint_ubacktrace(), "main+")]++ }
                probe end { println(n[0], " ", n[1]) }"""
    work = command("env", f"LIBRARY={library}", "CALL_KERNEL=", server, "load=20", "exec=20", "fork=20", "tracer")
    result = in_kernel(script, "-c", work)
    assert (result.stdout.splitlines()[-2:], result.stderr) == (["0", "0 60"], "")


@needs("bpf")
def test_a_named_interpreter_that_needs_ptrace_after_all():
    library = output("-e", 'puts File.read("/proc/self/maps")[%r{/\\S*/libruby\\S*}]', program=RUBY).strip()
    script = f"""global n probe process("{library}").mark("cmethod__entry") {{ n += user_string($arg2) == "upcase" }}
                 probe end {{ println(n) }}"""
    result = run("-v", "--runtime=bpf", "-e", script, "-c", command(RUBY, "--disable-gems", "-e", "5.times { 'a'.upcase }"))
    assert (result.returncode, result.stdout, "using ptrace, because" in result.stderr) == (0, "5\n", True), result.stderr


@needs("bpf")
def test_a_profile(server, tmp_path):
    result = run("profile", "-o", tmp_path / "out.folded", "-c", command(server, "here=5000000", "tracer"))
    assert (result.returncode, result.stdout.split()[:2]) == (0, ["done", "0"]), result.stderr
    assert ";main;" in (tmp_path / "out.folded").read_text()


@needs("inherited-uprobes")
def test_the_run_lasts_as_long_as_a_descendant(server, library):
    leaving = ["sh", "-c", f"read line; exec 3<&0; {server} <&3 &"]
    with subprocess.Popen(leaving, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as shell:
        with start("--runtime=bpf", "-e", 'probe begin { log("armed") }' + counting(server, library), "-x", shell.pid) as tracer:
            assert tracer.stdout.readline() == "armed\n"
            print(file=shell.stdin, flush=True)
            assert (shell.stdout.readline(), shell.wait()) == ("ready\n", 0)
            assert shell.communicate("fork=4\nload=1\n")[0] == "done\ndone\nunharmed\n"
            assert (tracer.stdout.read(), tracer.wait()) == ("5\n", 0)


@needs("inherited-uprobes")
def test_a_setuid_program_is_still_probed(build_target, public_folder):
    """Its exec makes the kernel drop the process's perf events."""
    program = public_folder / "setuid-server"
    program.write_bytes(build_target("server", "-g").read_bytes())
    program.chmod(0o4755)
    script = 'global n probe process.mark("hit") { n++ } probe end { println(n) }'
    assert output("--runtime=bpf", "--user", NOBODY, "-e", script, "-c", command(program, "here=2", "fork=3"), cwd="/").split()[-1] == "5"


@needs("inherited-uprobes")
def test_a_file_that_is_replaced(server, build_target, tmp_path, monkeypatch):
    """The new one stays loaded."""
    path = tmp_path / "library.so"
    shutil.copy(os.environ["LIBRARY"], path)
    monkeypatch.setenv("LIBRARY", str(path))
    shutil.copy(build_target("server", "-shared", "-fPIC", "-DLIBRARY", "-Wl,-z,nodelete"), tmp_path / "new.so")
    script = f'global n probe process("{path}").mark("hit") ? {{ n++ }} probe end {{ println(n) }}'
    with running(server) as target, attached(script, target.pid, arguments=["--runtime=bpf"]) as tracer:
        assert target.ask("load=2") == "done"
        (tmp_path / "new.so").rename(path)
        assert target.ask("load=1") == "done" and "was replaced during the run" in tracer.stderr.readline()
        assert target.ask("load=10") == "done"
    assert tracer.out in ("12\n", "13\n")


@needs("inherited-uprobes", "mount-namespace")
def test_no_definition_is_left(server, library):
    def defined_by(pid):
        listing = output("--mount", "sh", "-c", "mount -t tracefs none /mnt && cat /mnt/uprobe_events", program="unshare")
        return listing.count(f"_{pid}/")

    with running(server) as target:
        with start("--runtime=bpf", "-e", 'probe begin { log("armed") }' + counting(server, library), "-x", target.pid) as killed:
            assert killed.stdout.readline() == "armed\n"
            abandoned, = children(controller_of(killed))
            assert defined_by(abandoned) == 2
            os.kill(abandoned, signal.SIGKILL)
        with attached(counting(server, library), target.pid, arguments=["--runtime=bpf"]) as tracer:
            supervisor, = children(controller_of(tracer))
            assert target.ask("fork=2") == "done"
        wait_until(lambda: is_gone(supervisor))
    assert (tracer.out, defined_by(abandoned), defined_by(supervisor)) == ("2\n", 0, 0)


@IN_THE_GUEST
def test_on_both_runtimes_in_the_guest(in_kernel, server, library, request):
    """Before Linux 6.12, bpf needs ptrace to follow children."""
    stacks = f"""global whole probe process("{server}").mark("hit") {{ whole += usymname(ustack(1)) == "serve" }}
                 probe end {{ println(whole) }}"""
    work = command("env", f"LIBRARY={library}", server, "fork=3", "thread=3", "exec=3", "load=2", "tracer")
    result = in_kernel(counting(server, library) + stacks, "-c", work)
    tracer, *counts = result.stdout.split()[-3:]
    assert (counts, result.stderr) == (["11", "9"], "")
    assert tracer == "0" or "kmod" not in request.node.name
