"""syscall.* and its kin."""
import gzip
import pathlib
import re
import subprocess

import pytest

from harness import MINE, SUITE, TSCRIPT, command, failure, output, run, succeeded
from machines import by_machine, system_calls
from needs import needs, unmet
from workloads import row, rows


def listing(point):
    return {name: {word.split(":")[0] for word in words} for name, *words in map(str.split, output("-L", point).splitlines())}


def test_the_table_agrees_with_the_headers():
    calls = [(name, str(number)) for name, number in system_calls().items()]
    script = "probe oneshot {" + "".join(f'println(syscall_name({number}), " ", syscall_num("{name}"));' for name, number in calls)
    assert output("-e", script + 'println(syscall_name(400), " ", syscall_num("rea")) }').splitlines() == [
        *map(" ".join, calls), "syscall_400 -1"]
    assert {f"syscall.{name}.return" for name, _ in calls} <= set(listing("syscall.*.return"))


def test_documented_variables_exist(tmp_path):
    """The exceptions are no arguments of these calls: they belong to a later variant, or are misprints."""
    page = gzip.decompress(pathlib.Path("/usr/share/man/man3/tapset::syscalls.3stap.gz").read_bytes()).decode()
    documented = {name: re.findall(r"\w+", line) for name, line in re.findall(r"^\.B syscall\.(\w+)\n([^.$\n]*)$", page, re.M)}
    calls = {name.split(".")[1] for name in listing("syscall.*")} | {"mmap2", "pread", "pwrite", "fstatat", "umount", "dup2"}
    (tmp_path / "all.tp").write_text("".join(f"probe syscall.{name} {{ {''.join(f'print({word});' for word in words)} }}\n"
                                             for name, words in documented.items() if name in calls))
    complaints = subprocess.run([TSCRIPT, "-p2", tmp_path / "all.tp"], capture_output=True, text=True).stderr
    missing = set(re.findall(r"'(\w+)' in probe syscall\.(\w+)", complaints))
    assert missing == {("flags", "dup2"), ("flags_str", "dup2"), ("pahtname_unquoted", "mkdirat")}
    assert complaints.count("error:") + complaints.count("warning:") == len(missing)


def test_variables(observe):
    text = observe(f"""
        global count, fd
        probe syscall.write {{ {MINE} printdln("|", name, $fd, $count, buf_str, user_string_n(buf_uaddr, 3), fd, count, int_arg(1)) }}
        probe nd_syscall.lseek {{ {MINE} printdln("|", fildes, offset, whence_str, argstr, pn()) }}
        probe syscall.{{open,openat,*dir}}.return {{ {MINE}
            if (retval < 0) printdln("|", pn(), returnstr(1), user_string($filename), returnval()) }}
        probe syscall.connect {{ {MINE} printdln("|", sockfd, uaddr_af, uaddr_ip, uaddr_ip_port) }}
        probe syscall.pipe.return {{ {MINE} printdln("|", name, pipe0, pipe1, flag_str) }}
        probe syscall.dup* {{ {MINE} printdln("|", name, oldfd, newfd) }}
        probe syscall.kill.return {{ {MINE} pid = "own"; printdln("|", pid, sig_name, @entry($pid)) }}
        probe syscall.send {{ log("no machine of ours has such a call") }}
        probe begin {{ count = 1; fd = 2 }}""", "variety")
    opens, second_dup = by_machine(x86_64=("open", "dup2"), arm64=("openat", "dup3"))
    assert text.splitlines() == [
        f"syscall.{opens}.return|-2 (ENOENT)|absent|-2", r'write|3|40|"one line\n\tand more than thirty-t"...|one|2|1|3',
        "3|-36|SEEK_END|3, -36, SEEK_END|nd_syscall.lseek", "dup|3|0", f"{second_dup}|4|9", "dup3|9|10",
        "syscall.chdir.return|-2 (ENOENT)|absent|-2", "pipe2|5|6|O_NONBLOCK|O_CLOEXEC", "7|AF_INET|127.0.0.1|9", "own|SIGTERM|2147483647"]


@needs("x86_64")
def test_32_bit_calls_are_not_mistaken(observe, workload, request):
    if "host" in request.node.name and subprocess.run([workload, "old_calls"]).returncode:
        unmet("this machine's kernel runs no 32-bit calls; the guest's does")
    text = observe(f"""
        global n
        probe syscall.writev, syscall.writev.return, syscall.*, syscall.*.return {{ {MINE} n["named:" . name]++ }}
        probe syscall_any {{ {MINE} n[sprintf("any:%s:%d:%d", syscall_name(syscall_nr), arg1, arg5 == 55)]++ }}
        probe syscall_any.return {{ {MINE} if (retval == pid()) n["pid:" . name]++ }}
        probe end {{ foreach (count = what in n) println(what, " ", count) }}""", "old_calls")
    assert [row(text, what)[1] for what in ("named:writev", "any:i386_20:11:1", "pid:i386_20")] == [4, 7, 7]
    assert not [words for words in rows(text) if "getpid" in words[0] or words[0].startswith("named:i386")]


@needs("arm64")
def test_a_32_bit_program_is_not_mistaken(in_kernel, public_folder):
    """Its number 20 is getpid, and not epoll_create1."""
    program = public_folder / "arm32"
    output("--target=armv7a-linux-gnueabi", "-nostdlib", "-static", "-fuse-ld=lld-19", "-o", program, SUITE / "targets/kernel/arm32.S",
           program="clang-19")
    assert succeeded(in_kernel("""
        probe syscall.epoll_create1, syscall.*.return { if (execname() == "arm32") log(name) }
        probe syscall_any { if (execname() == "arm32") printdln(" ", name, arg1, arg5) }
        probe syscall_any.return { if (execname() == "arm32" && retval == pid()) printdln(" ", "pid", name, arg1) }""",
                               "-c", program)).splitlines() == ["arm_20 11 55", "pid arm_20 11", "arm_1 0 55"]


def test_the_arguments_of_clone(in_kernel, workload):
    """Machines differ in their order. The C library's fork has the kernel store the child's id, and keeps its thread pointer."""
    script = f"probe syscall.clone {{ {MINE} printdln(\" \", $child_tidptr != 0, $tls, $parent_tidptr) }}"
    assert succeeded(in_kernel(script, "-c", command(workload, "processes"))) == "1 0 0\n" * 4


def test_pages_that_are_not_in_are_counted(in_kernel, workload):
    """Each of five readers fails on the workload's ten pages. Bad addresses do not count, nor does what a filter passes over."""
    result = in_kernel(f"""global n
        probe syscall.write {{ {MINE} if (fd > -2) next
            try {{ sprintf("%.4m", buf_uaddr) }} catch {{ n++ }}
            n += !user_int(buf_uaddr) + (user_string(buf_uaddr, "?") == "?") + !isinstr(buf_str . buf_str, "\\"") + (buf_unquoted == "") }}
        probe syscall.write {{ if (pid() == target() && fd == -3 && isinstr(argstr, "\\"")) log(buf_str) }}""",
                       "-c", command(workload, "untouched"))
    assert (result.stdout, result.returncode) == (f"n={5 * 14}\n", 0)
    assert re.fullmatch(r"tscript: warning: failed reads: 50 were of valid pages .*\n", result.stderr)


def test_a_wildcard_is_one_attachment():
    text = output("-p2", "-e", "global n probe syscall.* { n[name]++ } probe syscall.*at*.return { n[name]++ }")
    assert re.findall(r"^probe (syscall\S+)", text, re.M) == ["syscall.*", "syscall.*at*.return"]


@pytest.mark.parametrize("script, message", [
    ("probe syscall.opnat { }", "did you mean 'openat'?"),
    ("probe syscall.openat { log(filenme) }", "did you mean 'filename'?"),
    ("probe syscall.read { println($cont) }", "which has $fd $buf $count"),
    ("probe syscall.read.retrun { }", "no probe point"),
    ("probe syscall.nanosleep { println($rqtp->tv_sec) }", "user_long()"),
])
def test_mistakes(script, message):
    assert message in failure("-p2", "-e", script)


def test_a_probe_of_only_other_machines_calls_is_explained():
    def warnings(points):
        return run("-a", "arm64", "-p3", "-e", f'probe {points} {{ log("hit") }} probe begin {{ }}').stderr

    said = warnings("syscall.open")
    assert 'arm64 has no system call "open", so this probe never fires' in said and "hint: probe syscall.openat too" in said
    assert [warnings("syscall.open ?"), warnings("syscall.open, timer.s(1)")] == ["", ""]


def test_a_long_list_of_arguments_ends_in_dots_and_is_not_cut(in_kernel):
    """The alias reads those of every process, so a warning could be about one that the script ignores."""
    word = "x" * 30
    script = f'probe syscall.execve {{ {MINE} if (execname() == "env") printdln("\\n", args, argstr) }}'
    text = succeeded(in_kernel(script, "-c", "env /bin/true" + f" {word}" * 20))
    args, argstr = text.splitlines()
    assert args == '["/bin/true", ' + f'"{word}", ' * 14 + "...]" and re.search(r'x", \.\.\.\], 0x\w+ /\* \d+ vars \*/$', argstr)


@pytest.mark.parametrize("beside", ["", "probe process.end { }"], ids=["alone", "with ptrace"])
def test_tscript_adds_no_call_to_its_command(host_bpf, beside, tmp_path):
    work = ["/usr/bin/iconv", "-f", "KOI8-R", "-t", "UTF-16", "/dev/null"]  # It opens a library for each of them.
    output("-qq", "-o", tmp_path / "calls", *work, program="strace")
    calls = re.findall(r"^\w+", (tmp_path / "calls").read_text(), re.M)
    script = f'probe syscall.* {{ {MINE} println(name) }} probe syscall.*.return {{ {MINE} println(name) }} {beside}'
    assert output("--runtime=bpf", "-e", script, "-c", command(*work)).split() == [name for name in calls for _ in "ab"][:-1]
