"""What tests need of the machine. This is the only place that skips a test.

A test says `@needs("root")`, and one of its cases `pytest.param(..., marks=needs("root"))`. Fixtures and support code call
`require("root")`. `--needing NAME` runs only the tests that are known beforehand to have that need."""
import functools
import importlib.util
import os
import pathlib
import re
import shutil
import subprocess

import pytest

from harness import BUILD, GUEST_MACHINE, LIBRUBY, MACHINE, ROOT, TRIPLES, run

LTTNG_TRACES = pathlib.Path(os.environ.get("TSCRIPT_LTTNG_TRACES", ROOT.parent / "shared" / "traces"))
needs = pytest.mark.needs
# For a test that runs in-process, and then with uprobes.
USER_AND_BPF = ["user", pytest.param("bpf", marks=needs("bpf"))]


def is_root():
    return os.geteuid() == 0


def installed(*programs):
    return all(shutil.which(program) for program in programs)


def can_unshare(*options):
    return run(*options, "true", program="unshare").returncode == 0


def namespace_options(kind):
    """Real root needs no user namespace, which a chroot refuses."""
    return [f"--{kind}", *([] if is_root() else ["--map-root-user"])]


def doctor_approves(subject):
    verdict, = [line for line in run("doctor").stdout.splitlines() if line.startswith(subject)]
    return verdict.endswith("yes")


def kernel_release():
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))


def yama_restricts():
    scope = pathlib.Path("/proc/sys/kernel/yama/ptrace_scope")
    return scope.exists() and int(scope.read_text()) > 0


def has_ipv6_loopback():
    addresses = pathlib.Path("/proc/net/if_inet6")
    return addresses.exists() and f"{1:032} " in addresses.read_text()


def apt_mirrors():
    listing = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    return subprocess.run(listing, stdout=subprocess.PIPE, text=True, check=True).stdout.split() if installed("apt-get") else []


def build_device():
    """The folder in /sys of the device that holds the build."""
    device = os.stat(BUILD).st_dev
    return pathlib.Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").resolve()


# For each need, how to tell that it is met, and what to say if it is not.
NEEDS = {
    "x86_64": (lambda: GUEST_MACHINE == "x86_64", "this is about x86-64's own instructions or interfaces"),
    "arm64": (lambda: GUEST_MACHINE == "arm64", "this is about arm64's own instructions or interfaces"),
    "root": (is_root, "the tests are not running as root"),
    "attach": (lambda: is_root() or not yama_restricts(), "Yama lets only root attach to a running process"),
    "attach-unprivileged": (lambda: not yama_restricts(), "Yama keeps -x for those with CAP_SYS_PTRACE"),
    "user-namespace": (lambda: can_unshare("--user"), "this machine allows no user namespace"),
    "mount-namespace": (lambda: can_unshare(*namespace_options("mount")), "this machine allows no mount namespace"),
    "net-namespace": (lambda: can_unshare(*namespace_options("net")), "this machine allows no network namespace"),
    "time-namespace": (lambda: can_unshare("--uts", "--time", "--fork"), "this machine allows no time namespace"),
    "ipv6": (has_ipv6_loopback, "this machine's loopback has no IPv6 address"),
    "bpf": (lambda: doctor_approves("bpf runtime"), "the bpf runtime does not work here; `tscript doctor` says why"),
    "uprobes": (lambda: doctor_approves("uprobes"), "this machine has no uprobes"),
    "scheduler-clock": (lambda: os.path.exists("/proc/self/sched"), "this kernel does not say when a thread last ran"),
    "inherited-uprobes": (lambda: is_root() and is_met("bpf") and is_met("uprobes") and kernel_release() >= (6, 12),
                          "uprobes follow children without ptrace only for root, from Linux 6.12 on"),
    "no-modules": (lambda: not os.path.exists("/proc/modules"), "this kernel has modules; the guest's tests cover the other refusals"),
    "inline-softirqs": (lambda: kernel_release() >= (6, 5),
                        "this kernel may receive a packet in ksoftirqd, which tests watch only in the guest"),
    "disk": (lambda: any((place / "mq").exists() for place in (build_device(), build_device().parent)),
             "the build folder is not directly on a disk"),
    "guest": (lambda: installed(f"qemu-system-{TRIPLES[GUEST_MACHINE].split('-')[0]}", "busybox", "apt-get"),
              "the guest takes QEMU, busybox and Debian's packages"),
    "arm64-build": (lambda: (BUILD / "arm64/tscript").exists() and installed("qemu-system-aarch64"),
                    "this takes QEMU and what `make ARCH=arm64` builds on another machine"),
    "native-guest": (lambda: GUEST_MACHINE == MACHINE, "this runs the guest's programs here too"),
    "chromium": (lambda: installed("chromium", "chromedriver") and importlib.util.find_spec("selenium"),
                 "Chromium, its driver or Selenium is not installed"),
    "java": (lambda: installed("java", "javac"), "Java is not installed"),
    "node": (lambda: installed("node"), "Node.js is not installed"),
    "php-markers": (lambda: MACHINE == "x86_64", "Debian builds PHP with its markers only for x86-64"),
    "sve": (lambda: " sve " in pathlib.Path("/proc/cpuinfo").read_text(), "this processor has no SVE"),
    "ruby-markers": (lambda: os.path.exists(LIBRUBY), "this machine's Ruby is not Debian 12's, which has markers of its own"),
    "cpython-tests": (lambda: importlib.util.find_spec("test.test_eintr"), "CPython's own tests are not installed"),
    "debian-mirror": (apt_mirrors, "apt knows no mirror of Debian; run apt-get update"),
    "conda-forge": (lambda: installed("micromamba"), "conda-forge's packages take micromamba"),
    "lttng-traces": (LTTNG_TRACES.is_dir, "TSCRIPT_LTTNG_TRACES does not name a folder with Trace Compass's test traces"),
}
# What a test needs because it asks for a fixture.
FIXTURE_NEEDS = {"booted_guest": ["guest"], "spare_guest": ["guest"], "host_bpf": ["bpf"], "hosts": ["root", "mount-namespace"],
                 "browser": ["chromium"]}


def unmet(reason):
    """Skips the test. Call it directly only for a need that shows while the test runs, such as a release that the mirror has dropped."""
    pytest.skip(reason)


@functools.cache
def is_met(name):
    return bool(NEEDS[name][0]())


def require(*names):
    for name in names:
        if not is_met(name):
            unmet(f"needs {name}: {NEEDS[name][1]}")


def own_namespace(kind):
    """The options of unshare for a namespace in which a command is root."""
    require(f"{kind}-namespace")
    return namespace_options(kind)


def needs_of(item):
    names = [name for mark in item.iter_markers("needs") for name in mark.args]
    names += [name for fixture in item.fixturenames for name in FIXTURE_NEEDS.get(fixture, [])]
    if unknown := set(names) - set(NEEDS):
        raise pytest.UsageError(f"{item.nodeid} needs '{unknown.pop()}', which lib/needs.py does not list")
    return names
