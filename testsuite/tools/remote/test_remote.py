"""--remote with one host, through a real sshd."""
import os
import pathlib
import pty
import re
import shutil
import signal
import subprocess
import tempfile
import time

import pytest

from harness import (MINE, TIMEOUT, TSCRIPT, children, command, controller_of, failure, is_gone, output, run, running,
                     start, stopped, succeeded, wait_until, words)
from hosts import PASSWORD, USERS, faulty
from needs import needs
from traces import read_events

COUNT = 'global n probe process.mark("hit") { n++ } probe end { println(n) }'
ARMED = 'probe begin { log("armed") } '
AWKWARD = """a b'c"d $HOME `e` \\;*"""


@pytest.fixture(scope="module")
def placed(hosts, build_target):
    """Copies a static program to a host, and returns its path there. Nothing has that path here."""
    def place(user, name, path=None):
        path = path or f"/opt/remote-{name}"
        shutil.copy(build_target(name, "-static", "-g"), hosts.root(user) / path[1:])
        assert not os.path.exists(path)
        return path
    return place


def leftovers(hosts, user):
    return [path.name for folder in ("tmp", "home") for path in (hosts.root(user) / folder).glob("[!.]*")]


def descendants(pid):
    return [process for child in children(pid) for process in (child, *descendants(child))]


def named(pids, name):
    return [pid for pid in pids if pathlib.Path(f"/proc/{pid}/comm").read_text() == name + "\n"]


def test_a_target_with_no_compiler_and_no_c_library(hosts, placed):
    program = placed("one", "hits")
    files = {path.name for path in hosts.root("one").rglob("*") if path.is_file() and not path.is_symlink()}
    assert {name for name in files if not name.startswith("remote-")} == {"busybox", "passwd", "group", "shadow"}
    script = COUNT + f' probe end {{ println(uid()) }} probe process("{program}").function("main") {{ println($argc) }}'
    assert output("--remote", "one", "-e", script, "-c", f"{program} 3 1000", env=hosts.env) == f"3\n3000\n{USERS['one']}\n"
    assert leftovers(hosts, "one") == []


@pytest.mark.parametrize("form", ["two@here", "ssh://two@here", "ssh://two@down:{port}", "shell", "shell and host", "%h"])
def test_ways_to_name_a_host(hosts, form):
    options = {"shell": ["--remote-shell", hosts.shell + " two"],
               "shell and host": ["--remote-shell", hosts.shell, "--remote", "two"],
               "%h": ["--remote-shell", hosts.shell + " %h --", "--remote", "two"],
               }.get(form, ["--remote", form.format(port=hosts.port)])
    assert output(*options, "-e", "probe oneshot { print(uid()) }", env=hosts.env) == str(USERS["two"])


def test_commands_and_paths_arrive_unchanged(hosts, placed, tmp_path):
    program = placed("two", "hits", f"/opt/{AWKWARD}")
    script = tmp_path / AWKWARD
    script.write_text('global g = "", n probe process(@1).mark("hit") { n++ } probe end { print(g, "|", n) }')
    result = tmp_path / f"{AWKWARD}.out"
    output("--remote", "two", script, program, "-G", f"g={AWKWARD}\n", "-o", result, "-c", command(program, 1, 7), env=hosts.env)
    assert result.read_text() == f"{AWKWARD}\n|7"
    echo = command("printf", "[%s]", AWKWARD, "", "two\nlines") + ' "$HOME"'
    assert output("--remote", "two", "-e", "probe end {}", "-c", echo, env=hosts.env) == f"[{AWKWARD}][][two\nlines][/home]"


def test_the_streams_of_the_command_and_the_script(hosts):
    text = "some input\n" * 30000
    result = run("--remote", "one", "-e", 'probe end { warn("careful"); print("end") }', "-c", "tr a-z A-Z; echo no >&2; exit 3",
                 input=text, env=hosts.env)
    assert (result.returncode, result.stdout) == (1, text.upper() + "end")
    assert result.stderr == "no\ntscript: warning: careful\ntscript: warning: 'sh' exited with status 3\n"
    assert output("--remote", "one", "-e", "probe input.line { print(line); exit() }", input="typed\n", env=hosts.env) == "typed\n"


def test_much_output_and_a_reader_that_stalls(hosts, placed):
    """Neither a reader that takes nothing nor a pause of both machines is silence, though each lasts longer than the timeout."""
    script = 'probe process.mark("hit") { println($arg3) }'
    with start("--remote", "one", "-e", script, "-c", placed("one", "hits") + " 1 2000000",
               env={**hosts.env, "TSCRIPT_REMOTE_TIMEOUT": "8"}) as tracer:
        assert tracer.stdout.readline() == "0\n"
        time.sleep(9)
        with stopped(controller_of(tracer)):
            with stopped(named(descendants(hosts.server.pid), "tscript-run")[0]):
                time.sleep(9)
            time.sleep(0.1)  # The runner wakes first, and has heard nothing.
        rest = tracer.stdout.read()
        assert (tracer.wait(), tracer.stderr.read()) == (0, "")
        assert rest == "".join(f"{turn}\n" for turn in range(1, 2000000))


def test_a_reader_that_has_seen_enough(hosts):
    with start("--remote", "one", "-e", 'probe timer.ms(1) { log("again") }', env=hosts.env) as tracer:
        assert tracer.stdout.readline() == "again\n"
        tracer.stdout.close()
        assert (tracer.wait(), tracer.stderr.read()) == (0, "")


def test_listing_and_bundles(hosts, placed, tmp_path):
    program = placed("one", "hits")
    listing = output("--remote", "one", "-L", 'process("/opt/remote-h*").function("work")', env=hosts.env)
    assert re.match(rf'process\("{program}"\).function\("work@.*hits.c:\d+"\) \$number', listing)
    assert "hit" in output("--remote", "one", "-l", 'process.mark("*")', "-c", program, env=hosts.env)
    script = f'global n probe process("{program}").function("work") {{ n++ }}'
    bundle = output("--remote", "one", "-p4", "-m", tmp_path / "made", "-e", script, env=hosts.env).strip()
    assert output("--remote", "one", bundle, "-c", f"{program} 5 1", env=hosts.env) == "n=5\n"


def test_a_file_that_changes_is_fetched_again(hosts, placed):
    for name, function in (("hits", "work"), ("variables", "handle"), ("variables", "handle")):
        if not (hosts.root("one") / f"opt/remote-was-{name}").exists():
            placed("one", name, "/opt/remote-changing")
            (hosts.root("one") / f"opt/remote-was-{name}").touch()
        assert function in output("--remote", "one", "-l", f'process("/opt/remote-changing").function("{function}")', env=hosts.env)


def test_debug_files_that_only_the_host_has(hosts, placed):
    program = placed("three", "variables", "/opt/remote-split")
    folder = hosts.root("three") / "opt"
    for step in ("cp remote-split remote-copy", "dwz -m remote-shared -M /opt/remote-shared remote-split remote-copy",
                 "objcopy --only-keep-debug remote-split remote-split.debug",
                 "objcopy --strip-all --add-gnu-debuglink=remote-split.debug remote-split"):
        subprocess.run(step.split(), cwd=folder, check=True)
    script = 'probe process.function("handle") { println("seen ", $request->origin->y, " ", ppfunc()); print_ubacktrace() }'
    text = output("--remote", "three", "-e", script, "-c", program, env=hosts.env)
    assert "seen -2 handle\n" in text and " : main+" in text


def test_a_kernel_probe_through_a_login_that_is_not_root(hosts, host_bpf):
    script = f'global n probe kernel.trace("sys_enter") {{ {MINE} if ($id == 1) n += task_pid(task_current()) > 0 }}'
    options = ["--remote", "admin", "-e", script, "-c", "id -u; echo a; echo b; echo c"]
    assert re.search("needs root.*--remote-sudo", failure(*options, env=hosts.env))
    assert output("--remote-sudo", *options, env=hosts.env) == "0\na\nb\nc\nn=3\n"
    assert output("--remote-sudo", "--user", "admin", *options, env=hosts.env) == f"{USERS['admin']}\na\nb\nc\nn=3\n"
    assert leftovers(hosts, "admin") == []


@pytest.mark.parametrize("subcommand", [["top"], ["profile", "-e", "page-faults"]], ids=" ".join)
def test_a_login_that_is_not_root_is_told_of_sudo(hosts, subcommand):
    assert "--remote-sudo gives root" in failure(*subcommand, "--remote", "one", "-c", "true", env=hosts.env)


def test_sudo_with_a_password(hosts):
    options = ["--remote", "careful", "--remote-sudo", "-e", 'probe oneshot { println("uid ", uid()) }']
    assert "wants a password, and there is no terminal" in failure(*options, env=hosts.env, start_new_session=True)
    pid, terminal = pty.fork()
    if not pid:
        os.execvpe("timeout", words("timeout", "--foreground", "-s", "KILL", TIMEOUT, TSCRIPT, *options), hosts.env)
    seen = b""
    for count, password in enumerate(["wrong", PASSWORD], 1):
        while seen.count(b"password for sudo on careful: ") < count:
            seen += os.read(terminal, 1000)
        os.write(terminal, password.encode() + b"\n")
    while b"uid 0" not in seen:
        seen += os.read(terminal, 1000)
    assert os.waitpid(pid, 0)[1] == 0
    os.close(terminal)
    assert b"try again" in seen and PASSWORD.encode() not in seen


@pytest.mark.parametrize("runtime", ["bpf", pytest.param("kmod", marks=pytest.mark.slow)])
def test_another_kernel(guest, runtime):
    """The guest's kernel has other types than this machine's. The connection is two growing files in the shared folder."""
    folder = pathlib.Path(tempfile.mkdtemp(dir=guest.folder))
    (folder / "there").touch(), (folder / "back").touch()
    follow = "until [ -e {0}.end ]; do cat; sleep 0.02; done <{0}".format
    shell = command("sh", "-c", f"cd {folder}; exec 3<&0; {{ cat <&3 >there; touch there.end; }} & {follow('back')}")
    script = f"""global n probe kernel.function("vfs_write") {{ {MINE} n += $count; log(task_execname(task_current())) }}
                 probe end {{ log(%( kernel_vr == "{guest.release}" %? "theirs" %: "ours" %)) }}"""
    with start("--remote-shell", shell, f"--runtime={runtime}", "-e", script, "-c", "printf 12345") as tracer:
        guest.shell(f"cd {folder}; {follow('there')} | sh >back; touch back.end")
        assert (tracer.stdout.read().replace("12345", ""), tracer.stderr.read(), tracer.wait()) == ("printf\ntheirs\nn=5\n", "", 0)


@pytest.mark.parametrize("how, fate", [("Ctrl-C", "interrupted"), ("SIGTERM", "spared")])
def test_an_interrupt_runs_the_end_probes(hosts, placed, how, fate):
    home = hosts.root("three") / "home"
    steps = (f"trap '>interrupted; exit' INT; {placed('three', 'hits')} 1 1000; echo running; "
             f"until [ -e {how} ]; do sleep 0.01; done; >spared")
    with start("--remote", "three", "-e", COUNT, "-c", steps, env=hosts.env, start_new_session=True) as tracer:
        try:
            assert tracer.stdout.readline() == "running\n"
            if how == "Ctrl-C":
                os.killpg(tracer.pid, signal.SIGINT)
            else:
                os.kill(controller_of(tracer), signal.SIGTERM)
            assert (tracer.stdout.read(), tracer.stderr.read(), tracer.wait()) == ("1000\n", "", 0)
        finally:
            (home / how).touch()
    wait_until((home / fate).exists)


@pytest.mark.parametrize("victim, number", [("ssh", signal.SIGKILL), ("ssh", signal.SIGSTOP), ("tscript", signal.SIGKILL),
                                            ("tscript-run", signal.SIGKILL)], ids=["closed", "silent", "tscript killed", "runner killed"])
def test_a_dropped_connection_detaches_and_cleans_up(hosts, build_target, victim, number):
    env = {**hosts.env, "TSCRIPT_REMOTE_TIMEOUT": "3" if number == signal.SIGSTOP else "600"}
    with running(build_target("busy"), 2) as target, start("--remote", "here", "-e", ARMED + COUNT, "-x", target.pid, env=env) as tracer:
        assert tracer.stdout.readline() == "armed\n"
        assert "code patched" in target.ask("look")
        there = descendants(hosts.server.pid)
        runner = named(there, "tscript-run")[0]
        folder = pathlib.Path(os.readlink(f"/proc/{runner}/exe")).parent
        os.kill(named(descendants(tracer.pid) + there, victim)[0], number)
        wait_until(lambda: all(is_gone(pid) for pid in there[there.index(runner):]))
        assert target.ask("look").startswith("semaphores 0 0, code intact")
        assert not folder.exists()
        if victim != "tscript":
            assert tracer.wait() == 1
            assert ("here has not answered" if number == signal.SIGSTOP else "lost the connection to here") in tracer.stderr.read()


def test_a_dropped_connection_takes_out_kernel_probes(hosts, host_bpf):
    script = ARMED + f"global n probe syscall.write {{ {MINE} n++ }}"
    with start("--remote", "admin", "--remote-sudo", "-e", script, "-c", "cat", env=hosts.env) as tracer:
        assert tracer.stdout.readline() == "armed\n"
        there = descendants(hosts.server.pid)
        notes = "".join(path.read_text() for pid in named(there, "tscript-run") for path in pathlib.Path(f"/proc/{pid}/fdinfo").iterdir())
        programs = set(re.findall(r"prog_id:\s+(\d+)", notes))
        assert programs
        os.kill(named(descendants(tracer.pid), "ssh")[0], signal.SIGKILL)
        assert tracer.wait() == 1
    wait_until(lambda: all(run("prog", "show", "id", number, program="/usr/sbin/bpftool").returncode for number in programs))
    wait_until(lambda: all(is_gone(pid) for pid in there))
    assert leftovers(hosts, "admin") == []


def test_a_connection_that_drops_while_the_runner_is_sent(hosts):
    cut_short = command("sh", "-c", f'dd bs=1 count=20000 status=none | {hosts.shell} two "$@"', "-")
    assert "error:" in failure("--remote-shell", cut_short, "-e", "probe oneshot {}")
    wait_until(lambda: not leftovers(hosts, "two"))


def test_a_command_that_outlives_the_run_is_unharmed(hosts):
    home = hosts.root("three") / "home"
    waiter = "until [ -e go ]; do sleep 0.01; done; rm go; echo out && echo error >&2 && echo unharmed >fate"
    output("--remote", "three", "-T", 0.01, "-e", "probe end {}", "-c", waiter, env=hosts.env)
    (home / "go").touch()
    wait_until(lambda: (home / "fate").exists() and (home / "fate").read_text() == "unharmed\n")
    (home / "fate").unlink()


def test_record(hosts, placed, host_bpf, tmp_path):
    before = time.time_ns()
    controller = int(output("-c", 'echo $$; exec "$@"', "-", TSCRIPT, "record", "--remote", "admin", "--remote-sudo",
                            "-e", "test:hit,syscall.exit_group", "-o", tmp_path / AWKWARD, "-c", placed("admin", "hits") + " 1 500",
                            program="sh", env=hosts.env))
    events = read_events(tmp_path / AWKWARD)
    # The dump is the runner's work. This machine's pids mean nothing there.
    assert events[0].name == "lttng_statedump_start" and events[0].context["pid"] not in (0, controller)
    assert [event.fields["arg3"] for event in events if event.name == "test:hit"] == list(range(500))
    assert [event.context["procname"] for event in events if event.name == "syscall_entry_exit_group"] == ["remote-hits"]
    assert any(event.name == "lttng_statedump_file_descriptor" and event.fields["filename"].startswith("pipe:") for event in events)
    assert before < events[0].time < events[-1].time < time.time_ns()


@needs("time-namespace")
def test_record_keeps_the_hosts_clock_and_name(hits, tmp_path):
    elsewhere = command("unshare", "--uts", "--time", "--fork", "--monotonic", 100000, "sh", "-c", 'hostname far && exec "$@"', "-")
    before = time.time_ns()
    output("record", "--remote-shell", elsewhere, "-e", "test:hit", "-o", tmp_path, "-c", f"{hits} 2 20000")
    events = read_events(tmp_path)
    assert len(events) == 40000 and before < events[0].time < events[-1].time < time.time_ns()
    assert 'hostname = "far"' in (tmp_path / "ust/metadata").read_text()


def test_record_asks_the_host_for_its_tracepoints(host_bpf, tmp_path):
    complaint = failure("record", "--remote-shell", faulty("renamed"), "-e", "sched_switch", "-o", tmp_path, "-c", "true",
                        env={**os.environ, "TSCRIPT_CACHE": ""})
    assert "has no event 'sched_switch'" in complaint


def test_record_does_not_take_the_hosts_processor_for_this_one(hits, tmp_path):
    result = run("record", "-v", "--remote-shell", "env", "-e", "test:hit", "-o", tmp_path, "-c", f"{hits} 1 1")
    assert result.returncode == 0 and set(re.findall(r"__thread_cpu\(\d\)", result.stderr)) == {"__thread_cpu(0)"}


@pytest.mark.parametrize("subcommand", [["record", "-e", "test:hit", "-o", "trace"], ["top"], ["profile"]], ids=lambda words: words[0])
def test_an_empty_host_or_process_is_not_taken_for_this_machine(subcommand, tmp_path):
    for option, value in ("--remote", ""), ("--pid", ""), ("--pid", " ,"):
        assert f"the value of {option} is empty" in failure(*subcommand, option, value, "-c", "true", cwd=tmp_path)


def test_bash_as_the_hosts_shell(hosts):
    assert output("--remote-shell", f"{hosts.shell} here bash --posix -s", "-e", 'probe oneshot { print("ran") }') == "ran"


@needs("root", "mount-namespace")
def test_a_chatty_login_and_a_noexec_folder(tmp_path):
    login = """echo Welcome; printf 'no newline'; mount -t tmpfs -o noexec none "$TMPDIR" && "$@" && ls "$TMPDIR" >&2"""
    assert output("--remote-shell", command("unshare", "--mount", "sh", "-c", login, "-"), "-e", 'probe oneshot { print("ran") }',
                  env={**os.environ, "TMPDIR": str(tmp_path)}) == "ran"


@pytest.mark.parametrize("options, message", [
    (["--remote", "down"], "cannot reach down"),
    (["--remote", "one", "--remote-sudo"], "cannot become root on one"),
    (["--remote", "one", "-c", "ruby"], "on one: cannot run 'ruby': no such program on PATH"),
    (["--remote", "one", "-x", "4194303"], "on one: there is no process 4194303"),
    (["--remote", "one", "-G", "missing=1"], "the script has no global of that name"),
    (["--remote", "one", "-r", "5.0.0"], "-r names kernel 5.0.0, but one runs"),
    (["--remote", "one", "-o", "/dev/full"], "cannot write the output: No space left"),
    (["--remote=-V"], "--remote takes"),
    (["--remote", "one two"], "--remote takes"),
    (["--remote", ""], "--remote takes"),
    (["--remote", "one", "--remote", "ssh://one"], "names one twice"),
    (["--remote", "pod/one", "--remote", "pod_one"], "files of pod/one and pod_one would have the same name"),
    (["--remote", "one,two", "-p4"], "-p4 writes one bundle"),
    (["--remote", "one", "--replay", "trace"], "takes no --remote"),
    (["--remote-shell", " "], "is empty"),
    (["--remote-shell", "ssh %h"], "stands for each --remote"),
    (["--remote-shell", "no-such-transport pod"], "cannot run 'no-such-transport', of --remote-shell"),
    (["--remote-shell", "env 'a"], "--remote-shell has an unclosed quote"),
    (["--remote-shell", "true"], "must run `sh` there"),
    (["--remote-sudo"], "--remote-sudo needs --remote"),
    (["--merge"], "--merge needs --remote"),
    (["--remote-shell", faulty("freebsd")], "runs 'FreeBSD amd64', and live probing needs Linux on x86-64"),
    (["--remote-shell", faulty("release")], "has sent something that tscript does not understand"),
    (["--remote-shell", faulty("kind")], "has sent something that tscript does not understand"),
    (["--remote-shell", faulty("escape")], r"error: \x1b[2Jwiped"),
], ids=lambda value: " ".join(value)[-30:] if isinstance(value, list) else "")
def test_mistakes(hosts, options, message):
    assert message in failure(*options, "-e", 'probe oneshot { log("x") }', env=hosts.env)


def test_what_is_only_here_is_not_found_there(hosts):
    script = 'probe process("/usr/bin/env").function("main") {}'
    assert "cannot find the program" in failure("--remote", "one", "-e", script, env=hosts.env)


def test_a_damaged_program(hits):
    result = failure("--remote-shell", faulty("program"), "-p2", "-e", f'probe process("{hits}").function("main") {{}}',
                     env={**os.environ, "TSCRIPT_CACHE": ""})
    assert str(hits) in result and "/proc/self" not in result


@pytest.mark.parametrize("fault", ["command", "overlong"])
def test_records_that_no_script_could_have_made(hits, tmp_path, fault):
    result = failure("record", "--remote-shell", faulty(fault), "-e", "test:hit", "-o", tmp_path, "-c", f"{hits} 1 9")
    assert "does not understand" in result


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 300), marks=pytest.mark.soak)], ids=["few", "many"])
def test_scrambled_records_leave_a_readable_trace(hits, tmp_path, seeds):
    for seed in seeds:
        folder = tmp_path / str(seed)
        assert run("record", "--remote-shell", faulty(seed), "-e", "test:hit", "-o", folder, "-c", f"{hits} 1 3").returncode in (0, 1)
        if list(folder.glob("*/metadata")):
            succeeded(run(folder, "-o", "dummy", program="babeltrace2"))
