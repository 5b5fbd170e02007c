"""Filters, tracking, probes and contexts for the kernel's events. Whatever has no target runs in the guest."""
import os
import re

import pytest

from harness import NOBODY, TIMEOUT, output, start, wait_until
from needs import needs
from traces import babeltrace, names_of, read_events, record

CALLS = "syscall.renameat2,syscall.symlinkat,syscall.unlinkat,syscall.execve,syscall.execveat,syscall.openat"
NAMESPACES = ["cgroup", "ipc", "mnt", "net", "pid", "time", "user", "uts"]


def paths_in(trace):
    return [(name, *re.findall('"(.*?)"', fields)) for name, fields in re.findall(r"syscall_(\w+):.*\{ (.*) \}\n", output("view", trace))]


@pytest.mark.parametrize("text, expected", [
    ('pathname == "miss*" && dfd == -100 && $ctx.procname == "untouched*"', [("entry_unlinkat", "missing")]),
    pytest.param('newname != "renamed" && oldname != "made"', [("entry_symlinkat", "touched", "across pages")], marks=pytest.mark.slow),
    ('filename == "*true" || filename == "pipe"', [("entry_execve", "/bin/true"), ("entry_execveat", "true"), ("entry_openat", "pipe")]),
    pytest.param("ret == -14", [("exit_unlinkat",)], marks=pytest.mark.slow)], ids=["contexts", "two-paths", "exec", "exit"])
def test_paths_in_untouched_pages(host_bpf, build_target, tmp_path, text, expected):
    (tmp_path / "pipe").touch()
    output("record", "--no-context", "-e", CALLS, "-f", text, "-o", "trace", "-c", build_target("untouched", "-static"), cwd=tmp_path)
    assert paths_in(tmp_path / "trace") == expected


@pytest.mark.slow
def test_an_untouched_path_of_a_call_that_blocks(host_bpf, build_target, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with start("record", "--no-context", "-e", "syscall.openat", "-f", 'filename == "pi*"', "-o", "trace", "-c",
               build_target("untouched", "-static"), cwd=tmp_path) as process:
        try:
            wait_until(lambda: (tmp_path / "trace/kernel/metadata").exists() and paths_in(tmp_path / "trace"))
        finally:
            (tmp_path / "pipe").write_text("")
        assert process.communicate() == ("", "")
    assert paths_in(tmp_path / "trace") == [("entry_openat", "pipe")]


@pytest.mark.slow
def test_a_filter_on_every_call(host_bpf, build_target, tmp_path):
    record(tmp_path / "trace", "syscall.*", build_target("writes", "-static"), 400, options=["-f", "fd == 8"])
    calls = [event for event in read_events(tmp_path / "trace") if event.name.startswith("syscall")]
    assert names_of(calls)["syscall_entry_write"] == 100 and {event.fields["fd"] for event in calls} == {8}


def test_a_tracepoint_with_contexts(host_bpf, tmp_path):
    contexts = [*(f"{kind}_ns" for kind in NAMESPACES), "hostname", "nice", "prio", "suid", "veuid", "cgroup"]
    record(tmp_path / "trace", "sched_process_exec", "sh", "-c", "/bin/true; nice -n 3 /bin/true; /bin/true",
           options=["--no-context", "-t", ",".join(contexts), "-f", f'filename == "*/true" && $ctx.nice > {os.nice(0)}'])
    event, = [event for event in read_events(tmp_path / "trace") if event.name == "sched_process_exec"]
    assert event.context.pop("cgroup") > 0
    assert event.context == {**{f"{kind}_ns": os.stat(f"/proc/self/ns/{kind}").st_ino for kind in NAMESPACES}, "suid": os.geteuid(),
                             "hostname": os.uname().nodename, "nice": os.nice(0) + 3, "prio": os.nice(0) + 23, "veuid": os.geteuid()}


@pytest.mark.slow
def test_a_targets_stack_at_a_call(host_bpf, build_target, tmp_path):
    """Another program has had those addresses before."""
    program, earlier = build_target("writes", "-static"), build_target("hits", "-static")
    record(tmp_path / "trace", "syscall.write", "sh", "-c", f"{earlier} 1 1; {program} 1", options=["-t", "callstack-user"])
    stack = re.search(r"syscall_entry_write.* callstack_user = (.*?) \}", babeltrace(tmp_path / "trace").stdout)[1]
    names = output("-f", "-e", program, *re.findall(r"0x\w+", stack), program="addr2line").splitlines()[::2]
    assert "write" in names[0] and (names[1], names[-1]) == ("main", "_start")


@pytest.mark.slow
def test_the_longest_filters_fit_in_the_kernel(host_bpf, build_target, tmp_path):
    program = build_target("writes", "-static")
    for name, text in {"numbers": " || ".join(f"fd == {8 * number}" for number in range(1, 101)),
                       "strings": " || ".join([*(f'$ctx.procname == "*x{number}*y"' for number in range(49)), "fd == 8"])}.items():
        record(tmp_path / name, "syscall.write,syscall.read", program, 4, options=["-f", text])
        assert [event.fields["fd"] for event in read_events(tmp_path / name) if event.name.startswith("syscall")] == [8]


def function_at(symbols, address):
    return max((start, name) for start, name in symbols if start <= address)[1]


@pytest.mark.slow
@needs("x86_64")
def test_probes_stacks_and_tracking(guest, build_target):
    """A function's second instruction is 5 bytes in."""
    program = build_target("writes", "-static")
    marked = build_target("hits", "-static")
    home = guest.folder / "probes"
    result = guest.shell(f"""set -e; export HOME=/tmp/probes; mkdir $HOME; cd; cp {guest.tscript} .; PATH=$HOME:$PATH
        cp {program} writes; cp {marked} hits; cp /proc/kallsyms symbols
        start=$(grep -m1 ' ksys_write$' symbols | cut -d' ' -f1)
        tscript create demo -o probed
        tscript enable-event -k --probe ksys_write by_name
        tscript enable-event -k --probe $(printf 0x%x $((0x$start + 5))) inside
        tscript enable-event -k --function vfs_write writing
        tscript enable-event -k --userspace-probe ./writes:main in_main
        tscript enable-event -k --userspace-probe sdt:hits:test:hit at_marker
        tscript enable-event -k --probe ksys_read unwanted
        tscript disable-event -k unwanted
        tscript enable-event -k --syscall write --filter 'fd == 8'
        tscript enable-event -k --syscall write --filter 'fd >= 8 && count == 3'
        tscript add-context -k -t procname -t callstack-kernel -t callstack-user -t cgroup -t vpid -t pid
        tscript track -k --gid {NOBODY}
        tscript status >status
        mkdir -p groups; mount -t cgroup2 none groups; mkdir groups/probes; stat -c %i groups/probes >group
        tscript start
        ./writes 4
        sh -c 'echo $$ >groups/probes/cgroup.procs; exec unshare -pf setpriv --regid {NOBODY} --clear-groups ./writes 8'
        tscript untrack -k --gid {NOBODY}
        setpriv --regid {NOBODY} --clear-groups ./writes 4
        tscript track -k --gid 7,$(seq -s, 100000 2 102000)
        setpriv --regid 7 --clear-groups ./hits 1 3
        tscript destroy
        rmdir groups/probes; umount groups; rm tscript; cp -r $HOME {home}""", 10 * TIMEOUT)
    assert result.returncode == 0, result.stderr
    # These programs end before their files have been read.
    assert all("user stacks were truncated" in line for line in result.stderr.splitlines()), result.stderr
    assert "inside (probe at ksys_write+0x5) [enabled]" in (home / "status").read_text()
    symbols = [(int(start, 16), name) for start, name in re.findall(r"(?m)^(\w+) [tT] (\S+)", (home / "symbols").read_text())]
    starts = {name: start for start, name in symbols}
    events = [event for event in read_events(home / "probed") if event.context["procname"] in ("writes", "hits")]
    assert names_of(events) == {"in_main": 1, "by_name": 8, "inside": 8, "writing_entry": 8, "writing_exit": 8, "syscall_entry_write": 2,
                                "at_marker": 3}
    main = int(re.search(r"(\w+) T main\n", output(program, program="nm"))[1], 16)
    marker = int(re.search(r"Name: hit\s+Location: (\w+)", output("-n", marked, program="readelf"))[1], 16)
    assert {(event.name, event.fields["ip"]) for event in events if "ip" in event.fields} == {
        ("in_main", main), ("by_name", starts["ksys_write"]), ("inside", starts["ksys_write"] + 5), ("at_marker", marker),
        ("writing_entry", starts["vfs_write"]), ("writing_exit", starts["vfs_write"])}
    assert {function_at(symbols, event.fields["parent_ip"]) for event in events if "parent_ip" in event.fields} == {"ksys_write"}
    assert {(event.context["cgroup"], event.context["vpid"]) for event in events if event.context["procname"] == "writes"} == {
        (int((home / "group").read_text()), 1)}

    line = re.search(r'writing_entry:.*"writes".*', babeltrace(home / "probed").stdout)[0]
    kernel, user = (re.findall(r"0x\w+", re.search(rf" callstack_{side} = \[(.*?) \][, ]", line)[1]) for side in ("kernel", "user"))
    assert [function_at(symbols, int(address, 16)) for address in kernel[:2]] == ["vfs_write", "ksys_write"]
    assert "write" in output("-f", "-e", program, user[0], program="addr2line").split()[0]
