"""tscript inside a container: under a seccomp filter, and without the capabilities that Docker drops."""
import errno
import os
import pathlib
import re

import pytest

from harness import NOBODY, TSCRIPT, attached, command, output, run, running, words
from machines import system_calls
from needs import needs, own_namespace

CALLS = system_calls()
# Of the calls that Linux 6.1 has, those that Docker's default profile refuses to a container with its default capabilities.
DOCKER = {"clone3": errno.ENOSYS, **dict.fromkeys("""
    acct add_key bpf clock_settime delete_module fanotify_init finit_module fsconfig fsmount fsopen fspick get_mempolicy
    init_module io_uring_enter io_uring_register io_uring_setup ioperm iopl kcmp kexec_file_load kexec_load keyctl lookup_dcookie
    mbind migrate_pages mount mount_setattr move_mount move_pages open_by_handle_at open_tree perf_event_open pidfd_getfd
    pivot_root process_madvise quotactl quotactl_fd reboot request_key set_mempolicy set_mempolicy_home_node setdomainname
    sethostname setns settimeofday swapoff swapon sysfs syslog umount2 unshare userfaultfd ustat vhangup""".split(), errno.EPERM)}
DOCKER_CAPABILITIES = """chown dac_override fowner fsetid kill setgid setuid setpcap net_bind_service net_raw sys_chroot mknod
    audit_write setfcap""".split()
KILL = 0
COUNT = 'global n; probe process.mark("hit") { n++ } probe end { println(n) }'


@pytest.fixture(scope="module")
def sandbox(build_target):
    """The words that go before a command, for it to run under these rules. A machine may lack some of the calls."""
    def prefix(rules):
        return words(build_target("sandbox"), ",".join(f"{CALLS[name]}:{error}" for name, error in rules.items() if name in CALLS))
    return prefix


@pytest.fixture(scope="module")
def docker(sandbox):
    bounds = ["setpriv", "--bounding-set", ",+".join(["-all", *DOCKER_CAPABILITIES])]
    return lambda user: (bounds if os.geteuid() == 0 and not user else []) + sandbox(DOCKER)


def inside(prefix, *arguments, program=TSCRIPT, **options):
    return run(*prefix[1:], program, *arguments, program=prefix[0], **options)


def outcome(result):
    return result.returncode, result.stdout, result.stderr


def verdicts(result):
    return dict(re.findall(r"(?m)^(.{30}) (.*)", result.stdout))


def verdict(result, what):
    return verdicts(result)[what.ljust(30)]


@pytest.mark.parametrize("mode, count", [("plain", 1000), ("children", 4000), ("spawn", 2000), ("exec_from_thread", 2000)])
def test_a_command_and_its_children(docker, as_user, build_target, mode, count):
    result = inside(docker(as_user), "-e", COUNT, "-c", command(build_target("processes"), mode), **as_user)
    assert outcome(result) == (0, f"{count}\n", "")


def test_a_bad_pointer_is_still_an_error_of_the_script(docker, as_user, hits):
    script = 'global n; probe process.mark("hit") { try { println(user_int64_error(8)) } catch { n++ } } probe end { println(n) }'
    assert outcome(inside(docker(as_user), "-e", script, "-c", command(hits, 2, 10), **as_user)) == (0, "20\n", "")


def test_the_command_is_left_no_descriptor(docker, as_user):
    listing = ["ls", "/proc/self/fd"]
    script = 'probe process("libc.so.6").function("exit") { log("probed") }'
    result = inside(docker(as_user), "-e", script, "-c", command(*listing), **as_user)
    assert (sorted(result.stdout.split()), result.stderr) == (sorted(output(listing[1], program="ls").split() + ["probed"]), "")


@needs("attach-unprivileged")
def test_attaching(docker, as_user, build_target):
    first, *rest = prefix = docker(as_user)
    options = dict(as_user)
    tscript = options.pop("program", TSCRIPT)
    with running(*prefix, build_target("busy"), 1, **options) as target:
        with attached('global n; probe process.mark("asked") { n++ }', target.pid, program=first, arguments=[*rest, tscript],
                      **options) as tracer:
            assert target.ask("fire") == "fired"
            files = [os.readlink(link) for link in pathlib.Path(f"/proc/{target.pid}/fd").iterdir()]
            assert len(files) > 3 and not [file for file in files if re.search("socket|memfd", file)]
        assert (tracer.out, tracer.err) == ("n=3000\n", "")


@pytest.mark.parametrize("rules", [{"pidfd_getfd": errno.ENOSYS}, {"pidfd_open": errno.EPERM, "pidfd_getfd": errno.EPERM},
                                   {"socket": errno.EPERM, "connect": errno.EPERM}], ids=" ".join)
def test_other_filters(sandbox, as_user, hits, rules):
    assert outcome(inside(sandbox(rules), "-e", COUNT, "-c", command(hits, 2, 50), **as_user)) == (0, "100\n", "")


def test_a_command_in_a_network_namespace_of_its_own(sandbox, hits):
    """An abstract address does not reach there, so without pidfd_getfd it is reported, and runs unprobed."""
    arguments = ["-e", COUNT, "-c", command("unshare", *own_namespace("net"), hits, 2, 50)]
    assert output(*arguments) == "100\n"
    result = inside(sandbox({"pidfd_getfd": errno.EPERM}), *arguments)
    assert result.stdout == "0\n" and re.search(r"warning: .*hits.*Connection refused", result.stderr), result.stderr


@needs("root")
def test_another_user(sandbox, docker, hits):
    """The filter allows it. Without CAP_SYS_PTRACE, the kernel does not."""
    arguments = ["--user", NOBODY, "-e", COUNT, "-c", command(hits, 2, 50)]
    assert outcome(inside(sandbox(DOCKER), *arguments)) == (0, "100\n", "")
    result = inside(docker({}), *arguments)
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and "--cap-add SYS_PTRACE" in result.stderr


def test_doctor_in_docker(docker, as_user):
    result = inside(docker(as_user), "doctor", **as_user)
    assert (result.returncode, verdict(result, "user runtime")) == (0, "yes")
    remedy = "--cap-add BPF" if os.geteuid() == 0 and not as_user else "sudo"
    assert re.match(f"no: .*{remedy}", verdict(result, "bpf runtime")) and verdict(result, "uprobes").startswith("no: ")


@pytest.mark.parametrize("rules, works", [
    ({"pidfd_getfd": errno.EPERM}, True), ({"process_vm_writev": errno.EPERM}, True),
    ({"pidfd_getfd": errno.EPERM, "connect": errno.EPERM}, False), ({"ptrace": errno.EPERM}, False), ({"ptrace": KILL}, False),
    ({"membarrier": errno.ENOSYS}, False), ({"memfd_create": errno.EPERM}, False), ({"recvmsg": errno.EPERM}, False),
    ({"eventfd2": errno.EPERM}, False)], ids=lambda value: " ".join(value) if isinstance(value, dict) else str(value))
def test_doctor_agrees_with_a_run(sandbox, hits, rules, works):
    result = inside(sandbox(rules), "--runtime=user", "-e", COUNT, "-c", command(hits, 2, 50))
    assert (outcome(result) == (0, "100\n", "")) == works
    said = verdict(inside(sandbox(rules), "doctor"), "user runtime")
    assert said == "yes" if works else said.startswith("no: ")


@needs("uprobes")
def test_doctor_tries_uprobes(sandbox, host_bpf):
    result = inside(sandbox({"perf_event_open": errno.EPERM}), "doctor")
    assert verdict(result, "bpf runtime") == "yes" and verdict(result, "uprobes").startswith("no: ")
