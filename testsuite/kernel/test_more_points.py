"""A tracepoint's own fields, and the kernel's rarer variables, points and functions."""
import re

import pytest

from guest import IN_THE_GUEST, WITH_WATCHPOINTS
from harness import MINE, command, failure, output, run, succeeded
from machines import is_call
from needs import needs

CONNECT = command("/usr/bin/python3", "-Sc", "from socket import *; s = create_server(('127.0.0.1', 0)); print(s.getsockname()[1]); "
                  "create_connection(s.getsockname())")


@pytest.fixture
def formats(request):
    """A script for the guest is compiled here, with a copy of its tracefs's descriptions."""
    if "guest" in request.node.name:
        guest = request.getfixturevalue("guest")
        text = succeeded(guest.shell("""busybox mount -t tracefs none /sys/kernel/tracing; cd /sys/kernel/tracing
            for name in available_events events/{sock/inet_sock_set_state,sched/sched_process_exec}/format; do
                echo "== $name"; cat $name; done
            cd /; busybox umount /sys/kernel/tracing"""))
        for name, content in re.findall(r"^== (\S+)\n(.*?)(?=^== |\Z)", text, re.M | re.S):
            path = guest.root / "sys/kernel/tracing" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            (fresh := path.with_suffix(f".{guest.folder.name}")).write_text(content)
            fresh.rename(path)


def test_fields_beside_arguments(in_kernel, formats):
    script = f"""probe kernel.tracepoint("inet_sock_set_state") {{
            {MINE} if ($newstate == 1 && $oldstate == 2) printdln(" ", $dport, $daddr_0, $daddr_3, $family, $skaddr == $sk) }}
        probe kernel.trace("sched_process_exec") {{ {MINE} log($filename) }}"""
    lines = succeeded(in_kernel(script, "-c", CONNECT)).splitlines()
    port, = [line for line in lines if line.isdigit()]
    assert sorted(lines) == sorted([port, f"{port} 127 1 2 1", "/usr/bin/python3"])


@needs("bpf")
def test_a_recording_has_them(tmp_path):
    port = run("record", "-e", "inet_sock_set_state", "-o", tmp_path / "trace", "-c", CONNECT).stdout.split()[0]
    assert re.search(rf"sk = 0x\w+, oldstate = 2, newstate = 1, .*dport = {port}, .*saddr_0 = 127", output("view", tmp_path / "trace"))
    replayed = output("--replay", tmp_path / "trace", "-e", 'probe kernel.trace("inet_sock_set_state") { println($dport) }')
    assert port in replayed.split()


def test_system_calls_of_a_program(in_kernel, build_target):
    program = build_target("writes")
    script = f'probe process("{program}").syscall {{ if ({is_call("exit_group", "$syscall")}) println("exit ", $arg1) }}'
    assert succeeded(in_kernel(script, "-c", f"sh -c '{program}; /usr/bin/true'")) == "exit 2\n"


@IN_THE_GUEST
def test_later_parameters(in_kernel):
    script = f"""probe kernel.function("do_mmap") {{ {MINE} if ($len == 12288) printdln(" ", kernel_long($populate) * 0, $uf != $populate,
                                                                                  $uf < 0) }}
        probe kprobe.function("user_statf*") {{ {MINE} log(ppfunc()) }}
        probe syscall.umask {{ {MINE} printdln(" ", env_var("ANSWER"), env_var("ANSW") == "", $mask$) }}"""
    program = "import mmap, os; mmap.mmap(-1, 12288); os.statvfs('/'); os.umask(0o27)"
    lines = succeeded(in_kernel(script, "-c", command("env", "ANSWER=42", "python3", "-Sc", program))).splitlines()
    assert {"0 1 1", "user_statfs", "42 1 027"} == set(lines)


@IN_THE_GUEST
def test_typed_globals(in_kernel, kernel_variables):
    script = """probe kernel.function("do_mmap") { printdln(" ", $init_task->comm$, @var("nr_threads") < 999); exit() }
        probe begin { println(sprint_loadavg() =~ "^([0-9]+[.][0-9][0-9] ?){3}$", get_loadavg_index(2) < 99) }"""
    assert succeeded(in_kernel(script, "-c", "true")) == '11\n"swapper/0" 1\n'


@IN_THE_GUEST
def test_parameters_at_a_kretprobe(in_kernel):
    """fentry refuses a function that takes any number of arguments. Two probes see each call, inside the call of a third."""
    script = f"""global n
        probe kernel.function("seq_printf").return {{ {MINE} n["format", kernel_string($f)]++ }}
        probe kernel.function("seq_printf").return {{ {MINE} n["file", kernel_string($m->file->f_path->dentry->d_name->name)]++ }}
        probe kernel.function("vfs_read").return {{ {MINE} if ($count == 777) n["read", sprint($return)]++ }}
        probe end {{ foreach (count = [what+, text] in n) printdln(" ", what, text_str(text), count) }}"""
    program = "import os; [os.read(os.open('/proc/self/personality', 0), 777) for _ in range(30)]"
    assert succeeded(in_kernel(script, "-c", command("python3", "-Sc", program))).splitlines() == [
        "file personality 30", r"format %08x\n 30", "read 9 30"]


@WITH_WATCHPOINTS
def test_a_watchpoint_in_a_program(in_kernel, build_target):
    program = build_target("floats", "-g", "-no-pie", "-Wl,--no-as-needed", "-lm")
    address, = re.findall(r"(\w+) d state", output(program, program="nm"))
    script = f"global n probe process.data(0x{address}).length(8).write {{ n++ }} probe end {{ println(n > 0) }}"
    assert succeeded(in_kernel(script, "-c", command(program, 3))) == "1\n"


@needs("arm64")
def test_the_limits_of_watchpoints_are_explained(guest):
    options = [*guest.options, "-p3", "-e"]
    assert "use --runtime=bpf" in failure("--runtime=kmod", *options, "probe process.data(0x10000).write { }")
    assert "fire again after an interrupt" in failure("--runtime=bpf", *options, 'probe kernel.data("jiffies").write { }')


@needs("bpf")
def test_a_wildcard_leaves_out_what_cannot_be_probed():
    names = set(re.findall(r'"(.*)"', output("-l", 'kernel.function("*").call')))
    assert "vfs_read" in names and not [name for name in names if re.match("__bpf_trace_|start_kernel$", name)]
