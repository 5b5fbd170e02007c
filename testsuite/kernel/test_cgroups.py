"""Cgroups and containers, in the guest, where the cgroups are ours. The folders have the layouts that runtimes make."""
import pytest

from harness import command
from selections import COUNT

ID, OTHER = "0123456789abcdef" * 4, "fedcba9876543210" * 4
POD = "2c48913c-b29f-11e7-9350-020968147796"
SLICE = f"kubepods-burstable-pod{POD.replace('-', '_')}.slice"
# Each path, with its container and its pod
LAYOUTS = [
    (f"/docker/{ID}", ID, ""),
    (f"/system.slice/docker-{ID}.scope", ID, ""),
    (f"/kubepods/burstable/pod{POD}/{ID}", ID, POD),
    (f"/kubepods.slice/kubepods-burstable.slice/{SLICE}/cri-containerd-{ID}.scope", ID, POD),
    (f"/system.slice/containerd.service/{SLICE}:cri-containerd:{ID}", ID, POD),
    (f"/kubepods.slice/kubepods-burstable.slice/{SLICE}/crio-{ID}.scope/container", ID, POD),
    (f"/kubepods.slice/kubepods-burstable.slice/{SLICE}/crio-conmon-{ID}.scope", "", POD),
    (f"/kubepods/besteffort/pod{POD.replace('-', '')}/crio-{ID}", ID, POD.replace("-", "")),
    (f"/docker/{OTHER}/kubelet/kubepods/pod{POD}/{ID}", ID, POD),
    (f"/machine.slice/libpod-{ID}.scope", ID, ""),
    ("/system.slice/system-getty.slice/a\\x2db@tty1.service", "", ""),
    (f"/jobs/{ID}0", "", ""),
]
MOUNTS = {"v2": "mount -t cgroup2 none", "v1": "mount -t cgroup -o pids none"}


@pytest.fixture(scope="module")
def selected(build_target):
    return build_target("selected")


def in_hierarchy(guest, version, text):
    """Runs shell text with a hierarchy mounted at $top, and leaves none of its cgroups."""
    result = guest.shell(f"""top=$(mktemp -d); {MOUNTS[version]} $top || exit
        ({text}
        ); status=$?; find $top -mindepth 1 -depth -type d -delete; umount $top; exit $status""")
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.parametrize("version, runtime", [("v2", "user"), ("v1", "bpf"), ("v2", "kmod"), *(
    pytest.param(*pair, marks=pytest.mark.slow) for pair in [("v1", "user"), ("v2", "bpf"), ("v1", "kmod")])])
def test_layouts(guest, selected, version, runtime):
    script = 'probe process.mark("step") { printdln("|", cgroup_path(), container_id(), pod_uid(), cgroup_id(), ns_pid(), ns_tid()) }'
    folders = " ".join(f"$top{command(path)}" for path, _, _ in LAYOUTS)
    steps = " ".join(f"join=$top{command(path)}/cgroup.procs fire=1" for path, _, _ in LAYOUTS)
    result = in_hierarchy(guest, version, f"""mkdir -p {folders}; stat -c %i {folders} >&2; export top
        {guest.runner} {guest.compile(runtime, "-e", script)} -c {command(f"unshare -pf {selected} {steps}")}""")
    assert result.stdout.splitlines() == ["|".join([*layout, inode, "1", "1"]) for layout, inode in zip(LAYOUTS, result.stderr.split())]


@pytest.mark.parametrize("way", ["fopen", "open", "openat", "parent"])
def test_a_busy_thread_sees_each_move(guest, build_target, way):
    """The workload passes the inode of the cgroup that it has just been moved to, or 0 while a move is under way."""
    script = 'global n probe process.mark("hit") { id = cgroup_id(); if ($arg1) n[id == $arg1]++ }'
    # A long path is read in pieces.
    first, second = "$top/a", f"$top/{'b' * 200}"
    result = in_hierarchy(guest, "v2", f"""mkdir {first} {second}; export top
        {guest.runner} {guest.compile("user", "-e", script)} -c {command(f"{build_target('mover')} {way} 6 300 {first} {second}")}""")
    assert result.stdout == "n[1]=1800\n"


def selecting(guest, runtime, options, workload, prefix=""):
    script = 'probe begin { log("armed") } ' + COUNT
    return f"""out=$(mktemp); {prefix} {guest.runner} {guest.compile(runtime, "-e", script)} {options} >$out & tracer=$!
        until grep -q armed $out; do kill -0 $tracer || exit; sleep 0.1; done
        {workload}
        kill $tracer; wait $tracer; cat $out"""


@pytest.mark.parametrize("version, runtime, options", [
    ("v2", "user", f"--container containerd://{ID[:12]}"),
    ("v1", "bpf", "--cgroup $top/a.slice/"),
    *(pytest.param(*row, marks=pytest.mark.slow) for row in [
        ("v2", "kmod", "--cgroup a.slice --name selected"),
        ("v1", "user", "--cgroup '/*.slice/docker-0*'"),
        ("v1", "kmod", f"--container {ID.upper()}"),
        ("v2", "bpf", f"--container {ID} --container abcd --name 'sel*'")])])
def test_selecting_across_restarts(guest, selected, version, runtime, options):
    """The neighbour's name starts as the chosen cgroup's does. A child that leaves for it is no longer a target."""
    chosen, neighbour = f"$top/a.slice/docker-{ID}.scope", f"$top/a.slice2/docker-{OTHER}.scope"
    workload = f"""{selected} join={chosen}/cgroup.procs await fire=2
        rmdir {chosen}; mkdir {chosen}
        {selected} join={neighbour}/cgroup.procs spin probed fire=9
        {selected} join={chosen}/cgroup.procs await fork fire=3 join={neighbour}/cgroup.procs exec {selected} fire=8"""
    result = in_hierarchy(guest, version, f"mkdir -p {chosen} {neighbour}\n" + selecting(guest, runtime, options, workload))
    assert result.stdout == "untouched\narmed\n2:2 3:3 "


@pytest.mark.slow
def test_from_a_cgroup_namespace(guest, selected):
    """That is where a container's tscript is. The whole hierarchy is mounted there too."""
    enter = f"{selected} join=$top/pods/own/cgroup.procs exec /usr/bin/unshare --cgroup"
    workload = f"{selected} join=$top/pods/other/cgroup.procs await fire=4"
    result = in_hierarchy(guest, "v2", "mkdir -p $top/pods/{own,other,third}\n" +
                          selecting(guest, "user", "--cgroup /pods/other", workload, enter))
    assert result.stdout == "armed\n4:4 "
