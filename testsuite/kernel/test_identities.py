"""Who a command runs as, and the ids that it has inside its own namespaces."""
from harness import NOBODY, failure, output, succeeded
from needs import needs


def test_ids_inside_a_pid_namespace(in_kernel):
    script = """probe syscall.exit_group { if (target_set_pid(pid()) && execname() != "unshare")
        printdln(" ", execname(), ns_ppid(), ns_pgrp(), ns_sid(), ns_uid() == uid(), ns_egid() == egid()) }"""
    result = in_kernel(script, "-c", "unshare --pid --fork setsid timeout --foreground 60 true")
    assert succeeded(result) == "true 1 1 1 1 1\ntimeout 0 1 1 1 1\n"


@needs("user-namespace")
def test_ids_inside_a_user_namespace(host_bpf):
    script = """probe syscall.exit_group { if (target_set_pid(pid()) && execname() == "true")
        printdln(" ", ns_uid(), ns_euid(), ns_gid(), ns_egid()) }"""
    command = "unshare --map-user=11 --map-group=13 true; unshare --user true"
    assert output("-e", script, "-c", command) == "11 11 13 13\n65534 65534 65534 65534\n"


@needs("root")
def test_record_runs_the_command_as_a_user(tmp_path):
    printed = output("record", "-e", 'process("libc").function("exit")', "--user", "nobody", "-c", "id -u", "-o", tmp_path / "trace")
    assert printed == f"{NOBODY}\n"


def test_top_runs_the_command_as_a_user(host_bpf):
    assert output("top", "--total", "--user", "nobody", "-c", "id -u").startswith(f"{NOBODY}\n")
    assert "and there is none" in failure("top", "--user", "nobody", "trace")
