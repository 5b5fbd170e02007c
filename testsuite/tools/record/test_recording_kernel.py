"""lttng's workflow for the kernel. It records the whole system, so it runs in the guest, as does all here that has no target."""
import collections
import re

import pytest

from harness import NOBODY, TIMEOUT, command, output, run, succeeded
from traces import ask_perfetto, babeltrace, build_with_tracef, check_view, count_lost, names_of, read_events

LTTNGTOP_EVENTS = ("lttng_statedump_start,lttng_statedump_end,lttng_statedump_process_state,lttng_statedump_file_descriptor,"
                   "lttng_statedump_vm_map,lttng_statedump_network_interface,lttng_statedump_interrupt,sched_process_free,"
                   "sched_switchsched_process_fork")


def run_commands(guest, name, commands):
    """Returns the result, and the home in which the commands left their trace."""
    home = guest.folder / name
    result = guest.shell(f"""set -e; export HOME=/tmp/{name}; mkdir $HOME; cd; cp {guest.tscript} .; PATH=$HOME:$PATH
        {commands}
        rm tscript; cp -r $HOME {home}""", 10 * TIMEOUT)
    assert result.returncode == 0, result.stderr
    return result, home


def test_the_kernel_workflow(guest, build_target, tmp_path):
    result, home = run_commands(guest, "workflow", f"""
        cp {build_target("writes", "-static")} writes
        sleep 1000 </etc/alternatives &
        echo $! >sleeper
        tscript create demo
        tscript list --kernel >events
        tscript enable-event --kernel sched_switch,sched_process_fork
        tscript enable-event -k --syscall -a -s demo
        tscript enable-event -k {LTTNGTOP_EVENTS} -s demo
        tscript add-context -k -t pid -t procname -t tid -t ppid -t perf:cache-misses -t perf:major-faults -t perf:branch-load-misses \\
            -t perf:page-fault
        tscript start demo
        ./writes 400
        tscript stop demo
        tscript view >view
        tscript destroy demo
        kill $!
        ! grep -s '^Name:.tscript' /proc/[0-9]*/status""")
    trace, = home.glob("tscript-traces/demo-*")
    assert {"sched_switch", "irq_softirq_entry", "kmem_kmalloc"} <= set((home / "events").read_text().split())
    assert [re.sub(";.*", "", line) for line in result.stderr.splitlines()] == [
        "tscript: warning: this kernel has no event 'sched_switchsched_process_fork'",
        "tscript: warning: perf:cache-misses is left out: this machine has no such counter",
        "tscript: warning: perf:branch-load-misses is left out: this machine has no such counter"]
    check_view((home / "view").read_text(), succeeded(babeltrace("--clock-gmt", trace)))

    events = read_events(trace)
    assert f"with {len(events)} events written and 0 lost" in result.stdout
    own = [event for event in events if event.context["procname"] == "writes"]
    assert list(own[0].context) == ["pid", "procname", "tid", "ppid", "perf_major_faults", "perf_page_fault"]
    assert collections.Counter(event.fields["fd"] for event in own if event.name == "syscall_entry_write") == {7: 300, 8: 100}
    assert [event.fields["ret"] for event in own if event.name == "syscall_exit_write"] == [3] * 400
    assert [event.context["pid"] for event in events if event.fields.get("child_pid") == own[0].context["pid"]] == [own[0].context["ppid"]]

    sleeper = int((home / "sleeper").read_text())
    dump = [event for event in events if event.name.startswith("lttng_statedump")]
    assert set(names_of(dump)) == set(LTTNGTOP_EVENTS.split(",")[:7]) and dump == events[:len(dump)]
    assert [event.fields["name"] for event in dump if event.fields.get("tid") == sleeper] == ["sleep"]
    assert (sleeper, 0, "/etc/alternatives") in [tuple(map(event.fields.get, ("pid", "fd", "filename"))) for event in dump]
    assert {"name": "lo", "address_ipv4": 0x7F000001} in [event.fields for event in dump]

    # No switch is missing: each takes the CPU from the thread that the one before gave it to.
    switches = [event for event in events if event.name == "sched_switch"]
    for cpu in (0, 1):
        on_cpu = [event for event in switches if event.cpu == cpu]
        assert [event.fields["next_tid"] for event in on_cpu[:-1]] == [event.context["tid"] for event in on_cpu[1:]]
        faults = [event.context["perf_page_fault"] for event in events[len(dump):] if event.cpu == cpu]
        assert faults == sorted(faults)
    assert max(event.context["perf_page_fault"] for event in own) > 0

    running, calls, counters = ask_perfetto(
        trace, tmp_path, "select ts, cpu, tid, priority from sched join thread using (utid) order by ts",
        "select process.name, thread.name, count(*), sum(extract_arg(slice.arg_set_id, 'debug.ret')) from slice "
        "join thread_track on track_id = thread_track.id join thread using (utid) join process using (upid) "
        f"where slice.name = 'write' and dur > 0 and tid = {own[0].context['tid']}",
        "select max(value) from counter join track on track_id = track.id where name like 'perf_page_fault, CPU _'")
    assert running == [(event.time, event.cpu, event.fields["next_tid"], event.fields["next_prio"] + 100) for event in switches]
    assert (calls, counters) == ([("writes", "writes", 400, 1200)], [(max(event.context["perf_page_fault"] for event in events),)])


@pytest.mark.slow
def test_the_fields_that_lttng_picks(guest):
    _, home = run_commands(guest, "fields", """
        cat >work <<'END'
        dd if=/dev/vda of=/dev/null bs=8k skip=2 count=1 iflag=direct status=none
        echo -n hello >/dev/udp/127.0.0.1/9
        trap : USR1; kill -USR1 $$; taskset 1 taskset 2 sleep 0.1
END
        tscript record -a -o trace -c 'bash work' -e 'sched_wak*,sched_migrate_task,sched_process_e*,sched_stat_runtime,signal_generate' \\
            -e 'irq_handler_*,irq_softirq_*,net_dev_queue,net_if_rx,block_rq_issue,block_rq_complete,kmem_mm_page_alloc_extfrag'""")
    events = read_events(home / "trace")

    def has(name, /, **fields):
        return any(event.name == name and fields.items() <= event.fields.items() for event in events)
    assert has("block_rq_issue", sector=32, nr_sector=16, bytes=8192) and has("block_rq_complete", sector=32, nr_sector=16, error=0)
    assert has("net_dev_queue", name="lo", len=47) and has("net_if_rx", name="lo", len=33) and has("irq_softirq_entry", vec=3)
    assert has("signal_generate", sig=10, comm="bash", group=1) and has("sched_process_exec", filename="/usr/bin/sleep")
    assert has("sched_migrate_task", comm="taskset", prio=20, orig_cpu=0, dest_cpu=1) and has("sched_waking", comm="sleep", target_cpu=1)
    assert has("sched_process_exit", comm="dd") and has("sched_stat_runtime", comm="dd") and has("irq_handler_exit", ret=1)
    assert any(event.name == "irq_handler_entry" and event.fields["name"].startswith("virtio") for event in events)


@pytest.mark.slow
def test_recording_with_a_module(guest, build_target):
    _, home = run_commands(guest, "module", f"""
        tscript record --runtime=kmod -e syscall.write,sched_process_exec -o trace -c '{build_target("writes")} 400'""")
    names = names_of(read_events(home / "trace"))
    assert (names["syscall_entry_write"], names["syscall_exit_write"], names["sched_process_exec"]) == (400, 400, 1)


@pytest.mark.slow
def test_tracef_where_yama_allows_only_ancestors(guest, public_folder):
    _, home = run_commands(guest, "yama", f"""
        cp {build_with_tracef(public_folder / "yama-messages")} messages; chown {NOBODY} .
        echo 1 >/proc/sys/kernel/yama/ptrace_scope; trap 'echo 0 >/proc/sys/kernel/yama/ptrace_scope' EXIT
        setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups \\
            sh -ec 'tscript create -o trace; tscript enable-event -u -a; tscript start; ./messages 9; tscript destroy'
        chown -R 0 .""")
    assert names_of(read_events(home / "trace")) == {"lttng_ust_tracef:event": 10}


@pytest.mark.slow
def test_every_tracepoint_at_once(host_bpf, build_target, tmp_path):
    result = run("record", "-e", "*,syscall.*", "-o", tmp_path, "-c", command(build_target("writes"), 400), timeout=10 * TIMEOUT)
    assert result.returncode == 0, result.stderr
    names = collections.Counter(re.findall(r"^\S+ \S+ \S+ (\S+): ", babeltrace(tmp_path).stdout, re.M))
    lost = count_lost(tmp_path)
    assert not lost or f"{names.total()} events were recorded, and {lost} lost" in result.stderr
    assert names["syscall_entry_write"] == 400 and len(names) > 40
    assert len(output("--replay", tmp_path, "-l", 'kernel.trace("*")').splitlines()) > 500
    counted = run("--replay", tmp_path, "-e", 'global n probe kernel.trace("kmalloc") { n++ } probe end { print(n) }')
    assert counted.stdout == str(names["kmem_kmalloc"])
