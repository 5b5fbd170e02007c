"""What the bpf and kmod runtimes must both do, on this machine and in the guest."""
import os
import re

import pytest

from cases import HANDLER_CASES
from harness import MINE, NOBODY, RUBY, check_example_output, command, failure, output, run, succeeded
from machines import by_machine, is_call
from needs import needs


def test_writes_are_counted_exactly(in_kernel, build_target):
    first, third = by_machine(x86_64=("di", "dx"), arm64=("regs[0]", "regs[2]"))
    script = f"""global n probe kernel.trace("sys_enter") {{ {MINE} if ({is_call("write")}) n[$regs->{first}] <<< $regs->{third} }}
                 probe end {{ foreach (fd+ in n) printdln(" ", fd, @count(n[fd]), @sum(n[fd])) }}"""
    assert succeeded(in_kernel(script, "-c", command(build_target("writes"), 100000))) == "7 75000 225000\n8 25000 75000\n"


@pytest.mark.parametrize("case", HANDLER_CASES, ids=str)
def test_handlers(in_kernel, case):
    result = in_kernel(case.moved_to('kernel.trace("sys_enter")', MINE), "-c", "true", compile_options=case.arguments)
    assert (result.stdout, result.returncode) == case.expected, result.stderr


def test_no_hit_follows_exit(in_kernel, build_target):
    """The command is still busy while the probe is being removed."""
    script = f'probe kernel.trace("sys_enter") {{ {MINE} if ({is_call("write")}) {{ log("hit"); exit() }} }}'
    assert succeeded(in_kernel(script, "-c", command(build_target("writes"), 100000))) == "hit\n"


@pytest.mark.parametrize("cpus, milliseconds, skipped", [("same", 150, 0), ("apart", 150, 0), ("apart", 30000, 10)])
def test_a_marker_waits_a_while_for_a_handler_that_sleeps(in_kernel, build_target, cpus, milliseconds, skipped):
    result = in_kernel('global n probe process.mark("word") { n = n + user_long($arg1) + 1 } probe end { println(n) }',
                       "-c", command(build_target("slow_page", "-static"), milliseconds, cpus))
    assert (result.returncode, result.stdout) == (0, f"{11 - skipped}\n")
    assert re.fullmatch(f"tscript: warning: skipped hits: {skipped} waited too long.*\n" if skipped else "", result.stderr)


def test_typed_arguments(in_kernel, build_target):
    is_access = is_call(*by_machine(x86_64=("access", "$regs->orig_ax"), arm64=("faccessat", "$regs->syscallno")))
    script = f"""
        probe kernel.trace("sched:sched_process_exec") {{ {MINE}
            printdln(" ", $$name, $p->pid == tid(), $old_pid == pid(), kernel_string($p->comm), $p->comm[1] == 0x72,
                     kernel_int(&$p->tgid) == pid(), $p->in_execve, $bprm->argc, $bprm->point_of_no_return, $bprm->secureexec,
                     @cast(task_current(), "task_struct")->real_parent->tgid == ppid(), $p == task_current(), @defined($p->nothing))
            printdln(" ", execname(), uid(), cpu() >= 0, gettimeofday_s() > 1700000000, kernel_string($bprm->filename))
        }}
        probe kernel.trace("sys_e*t") {{ {MINE} if ($ret < 0 && {is_access}) errors[$ret] = 1 }}
        global errors
        probe end {{ println(-2 in errors) }}"""
    target = build_target("writes")
    assert succeeded(in_kernel(script, "-c", command(target, 0))) == (
        f"sched_process_exec 1 1 writes 1 1 1 2 1 0 1 1 0\nwrites 0 1 1 {target}\n1\n")


def test_kernel_memory_and_symbols(in_kernel):
    script = f"""
        global names, operations
        probe kernel.trace("sched_process_exec") {{ {MINE}
            operations = $p->sched_class
            names[symname($p->sched_class->enqueue_task + 1)] <<< 1
            try {{ kernel_long(8) }} catch (why) {{ log(why) }}
            try {{ kernel_string(0xdead000000000000) }} catch (why) {{ log(why) }}
            try {{ user_string(0x7000dead0000) }} catch (why) {{ log(why) }}
            try {{ user_long_error($p) }} catch {{ log("not user memory") }}
        }}
        probe end {{
            foreach (name in names) printdln(" ", name, symname(@cast(operations, "sched_class")->dequeue_task), symname(16))
            log(kernel_string(8, "unreadable"))
        }}"""
    assert succeeded(in_kernel(script, "-c", "true")).splitlines() == [
        "kernel read fault at 0x8", "kernel string copy fault at 0xdead000000000000", "user string copy fault at 0x7000dead0000",
        "not user memory", "enqueue_task_fair dequeue_task_fair 0x10", "unreadable"]


def test_markers_as_uprobes(in_kernel, build_target):
    script = """global n, order
                probe process.mark("hit") { n[$$provider, $$name] <<< $arg1; if (strlen(order) < 2) order .= "a" }
                probe process.mark("h*") { if (strlen(order) < 2) order .= "b" }
                probe process.mark("loaded") { println($arg1) }
                probe end { println(@count(n["test", "hit"]), " ", @sum(n["test", "hit"]), " ", order) }"""
    target, plugin = build_target("processes"), build_target("plugin", "-shared", "-fPIC")
    result = in_kernel(script, "-c", f"{target} libraries {plugin}; {target} spawn; {target} exec_from_thread")
    assert succeeded(result) == "1\n1\n1\n4000 6000 ab\n"


def test_markers_in_forked_children(in_kernel, build_target):
    result = in_kernel('global n probe process.mark("hit") { n++ }', "-c", command(build_target("processes"), "children"))
    assert succeeded(result) == "n=4000\n"


def test_marker_operands(in_kernel, build_target):
    script = 'probe process.mark("value") { try { println("= ", $arg1) } catch { log("= vector") } }'
    lines = succeeded(in_kernel(script, "-c", build_target("operands"))).splitlines()
    expected = [line for line in lines if not line.startswith("=")]
    expected[expected.index("-5")] = "vector"
    assert [line[2:] for line in lines if line.startswith("=")] == expected


def test_strings_at_the_edges_of_memory(in_kernel, build_target):
    script = 'probe process.mark("address") { try { log("[" . user_string($arg1) . "]") } catch { log("fault") } }'
    lines = succeeded(in_kernel(script, "-c", build_target("memory"))).replace("survived\n", "").splitlines()
    assert lines == ["[]", "[edge]"] + ["fault"] * 5 + ["[still fine]"]


def test_printed_and_lost_add_up_and_stay_in_order(in_kernel, build_target):
    script = f'global n probe kernel.trace("sys_enter") {{ {MINE} if ({is_call("write")}) println(++n) }}'
    result = in_kernel(script, "-c", command(build_target("writes"), 30000))
    printed = [int(line) for line in result.stdout.split()]
    lost = sum(map(int, re.findall(r"lost output: (\d+)", result.stderr)))
    assert (len(printed) + lost, printed) == (30000, sorted(printed))


def example_with_a_tracepoint(examples):
    return (examples / "rubystack.tp").read_text() + f"""
        global execs probe kernel.trace("sched_process_exec") {{ {MINE} execs++ }} probe end {{ assert(execs > 0) }}"""


@pytest.mark.parametrize("wrapper", ["", "sh -c '\"$@\"; exit' wrapper"], ids=["direct", "wrapped"])
@pytest.mark.parametrize("runs", [3, pytest.param(200, marks=pytest.mark.soak)])
def test_the_ruby_example_here(host_bpf, examples, class_names, wrapper, runs):
    for _ in range(runs):
        text = output("-e", example_with_a_tracepoint(examples), "-c", f"{wrapper} {RUBY} factorial.rb 5", cwd=examples)
        check_example_output(text, class_names)


@pytest.mark.parametrize("wrapper", ["", "sh -c '\"$@\"; exit' wrapper"], ids=["direct", "wrapped"])
@pytest.mark.parametrize("runtime, runs", [("bpf", 1), ("kmod", 1), pytest.param("kmod", 20, marks=pytest.mark.soak)])
def test_the_ruby_example_in_the_guest(guest, examples, class_names, wrapper, runtime, runs):
    bundle = guest.compile(runtime, "-e", example_with_a_tracepoint(examples))
    for _ in range(runs):
        result = guest.run_bundle(bundle, "-c", f"{wrapper} {RUBY} {examples}/factorial.rb 5")
        check_example_output(succeeded(result), class_names)


@needs("ruby-markers")
def test_the_repair_is_made_on_bpf(host_bpf, examples):
    script = 'global n probe ruby.cmethod.entry { if (methodname =~ "^core#") n[classname]++ } probe end { foreach (c in n) log(c) }'
    assert output("--runtime=bpf", "-e", script, "-c", f"{RUBY} factorial.rb 5", cwd=examples) == "120\nRubyVM::FrozenCore\n"


def test_the_choice_of_runtime(host_bpf):
    def chosen(script):
        return run("-v", "-e", script, "-c", "true").stderr.splitlines()[0]

    assert "the user runtime" in chosen('probe process.mark("a") ? { }')
    assert "the bpf runtime, because probe kernel.trace" in chosen(f'probe kernel.trace("sys_enter") {{ {MINE} }}')
    assert "the bpf runtime" in chosen('probe begin { kernel_string(0, "") }')


def test_listing():
    assert "$prev:struct task_struct* $next:struct task_struct*" in output("-L", 'kernel.trace("sched_switch")')
    assert len(output("-l", 'kernel.trace("sched_wak*")').split()) >= 3
    assert output("-L", 'kernel.function("vfs_read").return') == (
        'kernel.function("vfs_read").return $return:ssize_t $file:struct file* $buf:char* $count:size_t $pos:loff_t*\n')


@pytest.mark.parametrize("script, message", [
    ('probe kernel.trace("sched_swich") { }', "did you mean 'sched_switch'?"),
    ('probe kernel.trace("sched_switch") { println($nxt) }', "which has $preempt"),
    ('probe kernel.trace("sched_switch") { println($next->real_parnt) }', "has no member 'real_parnt'; did you mean 'real_parent'?"),
    ('probe kernel.trace("sched_switch") { println($next->se) }', "'struct sched_entity' is not a number"),
    ('probe kernel.function("vfs_raed") { }', "did you mean 'vfs_read'?"),
    ('probe module("absent").function("*") { }', "module 'absent' is not loaded"),
    ('probe begin { println(@cast(0, "no_such_type")->a) }', "no type 'no_such_type'"),
    ("probe begin { println(backtrace()) }", "<input>:1:23: error: backtrace() is not available in the controller"),
])
def test_mistakes(script, message):
    assert message in failure("-p3", "-e", script)


def test_the_user_runtime_refuses_kernel_probes():
    assert "--runtime=bpf" in failure("--runtime=user", "-e", 'probe kernel.trace("sys_enter") { }', "-c", "true")


def test_without_privilege(public_folder, as_user):
    if os.geteuid() == 0 and as_user.get("user") != NOBODY:
        assert "user runtime                   yes" in output("doctor")
        return
    message = failure("-e", f'probe kernel.trace("sys_enter") {{ {MINE} }}', "-c", "echo ran", **as_user)
    assert "needs root, or the capabilities CAP_BPF and CAP_PERFMON" in message and "with -c" in message
    assert "no: it needs root" in output("doctor", **as_user)


def test_without_btf_or_headers(tmp_path):
    assert "cannot find BTF for kernel 9.9" in failure("-r", "9.9", "-p4", "-e", 'probe kernel.trace("sys_enter") { }', cwd=tmp_path)
    assert "install linux-headers-9.9" in failure("-r", "9.9", "-p4", "-e", "probe timer.profile { }", cwd=tmp_path)


@needs("no-modules")
def test_without_module_support():
    assert "built without module support" in failure("--runtime=kmod", "-e", "probe oneshot { }")
