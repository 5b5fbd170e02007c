"""target_set_pid() over a trace: it must know the processes that it knows in a live run."""
import os

import pytest

from harness import command, output, run
from tops import Story
from traces import replay

WHO = 'probe syscall.write { if (target_set_pid(pid())) println(pid()) }'


@pytest.mark.parametrize("events", ["syscall.execve*", "syscall.execve*,sched_process_fork,sched_switch"])
def test_a_command_and_its_descendants(host_bpf, examples, tmp_path, events):
    output("record", "-e", events, "-o", tmp_path, "-c", command("sh", "-c", "/bin/true; sh -c '/bin/sleep 0; :'; :"))
    lines = output("--replay", tmp_path, examples / "kernel" / "new-processes.tp").splitlines()
    assert [os.path.basename(line.split('"')[1]) for line in lines] == ["sh", "true", "sh", "sleep"]
    others = 'probe event("*") { if (execname() !~ "^(sh|true|sleep)$" && pid() != target() && target_set_pid(pid())) log(execname()) }'
    assert replay(tmp_path, others) == ""


def test_markers_in_children(hits, tmp_path):
    output("record", "-e", 'process.mark("hit")', "-o", tmp_path, "-c", f"{command(hits, 1, 5)}; {command(hits, 1, 2)}; :")
    assert replay(tmp_path, 'global n probe process.mark("hit") { n += target_set_pid(pid()) && pid() != target() }') == "n=7\n"


@pytest.mark.parametrize("targets, expected", [([], []), ([10], [10, 11, 12]), ([11], [11, 12]), ([12, 20], [12, 20])])
def test_processes_that_are_chosen_at_the_replay(tmp_path, targets, expected):
    story = Story()
    story.exists(10, "parent")
    story.exists(20, "stranger")
    for tid in 10, 11, 12, 20:
        story.run(tid, 1)
        story.call("write", 1, fd=1)
        if tid < 12:
            story.fork(tid + 1)
    text = replay(story.write(tmp_path / "trace"), WHO, *(f"-x{pid}" for pid in targets))
    assert list(map(int, text.split())) == expected


def test_a_recording_by_its_name(hits, tmp_path):
    env = {**os.environ, "TSCRIPT_HOME": str(tmp_path)}
    try:
        for words in ["create", "mine"], ["enable-event", "-u", "*:hit"], ["start", "-c", command(hits, 1, 3)], ["stop"]:
            assert run(*words, env=env).returncode == 0
        assert output("--replay", "mine", "-e", 'global n probe event("*") { n++ }', env=env) == "n=3\n"
    finally:
        run("destroy", "mine", env=env)
