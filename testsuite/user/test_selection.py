"""Targets by --name, and lists for -x. testsuite/kernel/test_cgroups.py has --cgroup and --container."""
import os
import pathlib
import random
import re
import signal
import subprocess
import time

import pytest

from harness import NOBODY, RUBY, attached, failure, output, run, start, wait_until, words
from needs import USER_AND_BPF, needs, own_namespace
from scraping import scrape, serving
from selections import COUNT, copy_as, paused, selecting, unique_name, waiting_for
from traces import count_events, replay

pytestmark = needs("attach")


@pytest.fixture(scope="module")
def selected(build_target):
    return build_target("selected", "-g")


@pytest.fixture
def program(selected, public_folder):
    return pathlib.Path(copy_as(selected, public_folder))


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_those_that_run_and_those_that_come(program, selected, runtime):
    with paused(selected, "line", "probed", "fire=9") as other, paused(program, "line", "fire=1") as first:
        with selecting(COUNT, "--name", program.name[:-1] + "?", f"--runtime={runtime}") as tracer:
            first.finish()
            output("await", "fire=2", program=program)
            output("await", "fork", "name=other", "fire=3", "exec", selected, "fire=4", program=program)
            output("await", "fire=2", program=program)
            other.finish()
    assert (tracer.out, tracer.err, other.out) == ("1:1 2:4 3:3 4:4 ", "", "untouched\n")


def test_the_names_that_a_process_goes_by(selected, tmp_path):
    name = unique_name() + "-with-a-long-name"
    (tmp_path / name).write_text(f"until grep -q 'TracerPid:.[1-9]' /proc/$$/status; do sleep 0.01; done; {selected} fire=3\n")
    with selecting(COUNT, "--name", name, "--name", name[:12]) as tracer:
        output("await", "fire=1", program=copy_as(selected, selected.parent, name))
        output("-c", f"exec -a '{name}: worker [app]' {selected} await fire=2", program="bash")
        output("-u", tmp_path / name, program="sh")
        output(f"name={name[:12]}", "await", "fire=4", program=selected)
    assert (tracer.out, tracer.err) == ("1:1 2:2 3:3 4:4 ", waiting_for(f"--name '{name}'", f"--name '{name[:12]}'"))


@pytest.mark.slow
def test_an_old_process_that_takes_the_name(selected):
    name = unique_name()
    with selecting(COUNT, "--name", name) as tracer, paused(selected, "line", f"name={name}", "await", "fire=5"):
        time.sleep(3)
    assert tracer.out == "5:5 "


def test_the_parent_of_a_vfork_is_left_alone(selected):
    name = unique_name()
    with selecting(COUNT, "--name", name) as tracer:
        assert output(f"lend={name}", "probed", "fire=9", program=selected) == "untouched\n"
    assert tracer.out == ""


@needs("bpf")
def test_kernel_probes_miss_nothing_of_a_short_process(program, selected):
    script = """global n probe syscall.write { if (fd == 99 && pid() == target()) n[target_set_pid(pid())]++ }"""
    with selecting(script, "--name", program.name) as tracer:
        for _ in range(20):
            output("write=3", "fork", "write=4", program=program)
            output("write=100", program=selected)
    assert tracer.out == "n[1]=140\n"


@needs("bpf")
def test_a_bundle_takes_a_selection(program, tmp_path):
    script = 'probe begin { log("armed") } probe syscall.write { if (fd == 99 && target_set_pid(pid())) { log("seen") exit() } }'
    bundle = output("--runtime=bpf", "-p4", "-m", tmp_path / "writes", "-e", script).strip()
    with start(bundle, "--name", program.name) as tracer:
        assert tracer.stdout.readline() == "armed\n"
        with subprocess.Popen(words(program, "write=1000000000")) as target:
            seen = tracer.stdout.readline()
            target.kill()
    assert seen == "seen\n"


def test_a_process_that_cannot_be_probed_does_not_end_the_run(program):
    with selecting(COUNT, "--name", program.name) as tracer:
        with paused("strace", "-o", os.devnull, program, "line"):
            tracer.stderr.readline()
            assert re.search(f"'{program.name}' is not probed: 'strace' .* already traces it|cannot trace", tracer.stderr.readline())
        output("await", "fire=2", program=program)
    assert tracer.out == "2:2 "


@needs("root")
def test_another_user_is_kept_from_the_data(program):
    def as_user(user):
        return {"user": user, "group": user, "extra_groups": []}

    script = 'global n probe process.mark("step") { n[execname(), uid()]++ }'
    with selecting(script, "--name", program.name) as tracer:
        output("await", "fire=2", program=program, **as_user(NOBODY))
        with paused(program, "line", "probed", **as_user(NOBODY - 1)) as other:
            tracer.stderr.readline()
            assert re.search("is not probed: it runs as .*--runtime=bpf", tracer.stderr.readline())
    assert (tracer.out, other.out) == (f'n["{program.name}",{NOBODY}]=2\n', "untouched\n")
    assert "-g is refused" in failure("-g", "--name", program.name, "-e", COUNT)


@needs("attach-unprivileged")
def test_as_an_ordinary_user(program, ordinary_user):
    with selecting(COUNT, "--name", program.name, **ordinary_user) as tracer:
        output("await", "fire=6", **{**ordinary_user, "program": program})
    assert tracer.out == "6:6 "


def test_a_function_in_each_new_container(program, tmp_path):
    """Each has a file of its own, at a path that is not there outside."""
    def container(*steps):
        return ["unshare", *own_namespace("mount"), "sh", "-c",
                f"mount -t tmpfs none {tmp_path} && cp {program} {tmp_path} && exec {tmp_path / program.name} \"$@\"", "-", *steps]

    script = COUNT + ' global calls probe process.function("fire") { calls += $count } probe end { println(calls) }'
    with paused(*container("line", "fire=1")) as first, selecting(script, "--name", program.name) as tracer:
        first.finish()
        output(*container("await", "fire=2")[1:], program="unshare")
    assert (tracer.out, tracer.err) == ("1:1 2:2 3\n", "")


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_where_a_thread_runs(selected, runtime):
    path = max((line.split(":", 2) for line in open("/proc/self/cgroup").read().splitlines() or ["0::/"]),
               key=lambda row: next((3 - place for place, name in enumerate(["pids", "memory", "cpu"])
                                     if name in row[1].split(",") and row[2] != "/"), 0 if row[1] == "" else -1))[2]
    script = 'probe begin, process.mark("step") { printdln(" ", ns_pid() == pid(), ns_tid() == tid(), cgroup_path()) }'
    assert output(f"--runtime={runtime}", "-e", script, "-c", f"{selected} fire=1") == f"1 1 {path}\n" * 2


def test_a_metric_says_how_many_are_probed(program):
    with serving("--name", program.name, "-e", COUNT) as service:
        def await_count(count):
            wait_until(lambda: scrape(service.address)["tscript_probed_processes"] == {(): count})

        await_count(0)
        with paused(program, "await", "line"), paused(program, "await", "fork", "line"):
            await_count(3)
        await_count(0)


def test_record(program, selected, tmp_path):
    with start("record", "--name", program.name, "-e", "test:step", "-o", tmp_path / "trace") as recorder:
        assert recorder.stderr.readline() == waiting_for(f"--name '{program.name}'")
        for count in (2, 3):
            output("await", f"fire={count}", program=program)
            output("fire=9", program=selected)
        recorder.send_signal(signal.SIGINT)
        assert recorder.wait() == 0
    assert count_events(tmp_path / "trace") == 5
    assert replay(tmp_path / "trace", COUNT) == "2:2 3:3 "


def keep_running(tracer, *command):
    """Starts the program again and again, until the run has ended."""
    while tracer.poll() is None:
        output(*command[1:], program=command[0])
    assert tracer.returncode == 0, tracer.stderr.read()
    return tracer.stdout.read()


@pytest.mark.slow
@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_profile(program, selected, runtime):
    with start("profile", "--name", program.name, f"--runtime={runtime}", "-T", 3, "--format", "folded") as profiler:
        stacks = keep_running(profiler, "sh", "-c", f"{program} spin; {selected} spin").splitlines()
    assert {line.split(";")[0] for line in stacks} == {program.name}
    assert any(";main;spin" in line for line in stacks)


@pytest.mark.slow
@needs("bpf")
def test_top(program, selected):
    with start("top", "--name", program.name, "--batch", "--total", "-T", 3) as top:
        table = keep_running(top, "sh", "-c", f"{program} spin; {selected} spin")
    assert program.name in table and selected.name not in table


@pytest.mark.slow
def test_on_a_remote_host(program):
    with paused(program, "line", "fire=1") as first, selecting(COUNT, "--name", program.name, "--remote-shell", "env") as tracer:
        first.finish()
        output("await", "fire=2", program=program)
    assert (tracer.out, tracer.err) == ("1:1 2:2 ", "")


@pytest.mark.soak
@pytest.mark.parametrize("runtime", USER_AND_BPF)
@pytest.mark.parametrize("interpreter, option, source, point", [
    (RUBY, "-e", "def work; end; sleep 0.3; 100.times { work }; puts 1", 'ruby.method.entry { if (methodname == "work") n++ }'),
    ("/usr/bin/python3", "-c", "import time\ndef work(): pass\ntime.sleep(0.3)\nfor _ in range(100): work()\nprint(1)",
     'python.function.entry { if (funcname == "work") n++ }')], ids=["ruby", "python"])
def test_an_interpreter_is_met_at_any_moment_of_its_start(public_folder, runtime, interpreter, option, source, point):
    name = unique_name()
    with selecting(f"global n probe {point} probe end {{ println(n) }}", "--name", name, f"--runtime={runtime}") as tracer:
        for _ in range(100):
            time.sleep(random.random() * 0.01)
            assert output(option, source, program=name, executable=interpreter, env={"PYTHONHOME": "/usr"}) == "1\n"
    assert tracer.out == "10000\n"


@pytest.mark.parametrize("separator", ["\n", " ", ",", "\r\n"], ids=["pgrep", "pidof", "commas", "crlf"])
def test_a_list_of_processes(selected, separator):
    with paused(selected, "line", "fire=1") as first, paused(selected, "line", "fire=2") as second:
        with attached(COUNT, f"{first.pid}{separator}{second.pid}{separator}") as tracer:
            for target in (first, second):
                target.finish()
            wait_until(lambda: tracer.poll() is not None)
    assert tracer.out == "1:1 2:2 "


@pytest.mark.parametrize("options, message", [
    (["--name", ""], "the value of --name is empty"),
    (["--container", "web"], "--container takes 4 to 64 hexadecimal digits of an id, not 'web'"),
    (["--cgroup", "/a" * 300], "--cgroup takes a path of under 512 bytes"),
    (["--name", "a", "-x", 1], "go with none of -c, -x and a trace"),
    (["--name", "a", "-c", "true"], "go with none of -c, -x and a trace")])
def test_mistakes(options, message):
    assert message in failure(*options, "-e", COUNT)


def test_an_absent_marker_is_explained(program):
    with selecting('probe process.mark("stop") { } probe process.mark("step") { }', "--name", program.name) as tracer:
        output("await", program=program)
    assert 'probe process.mark("stop") matched nothing' in tracer.err and "did you mean 'step'" in tracer.err
    assert run("--name", unique_name(), "-T", 0.1, "-e", COUNT).stderr.count("\n") == 1
