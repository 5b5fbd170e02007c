"""Changing the kernel, in the guest: embedded C, fault injection and netfilter's verdicts."""
import re

import pytest

from guest import IN_THE_GUEST
from harness import MINE, SUITE, command, failure, run, succeeded
from needs import needs

pytestmark = needs("guest")
OPENS = """python3 -Sc "import os
os.access('/start', 0)
for _ in range(30):
    try: os.close(os.open('/dev/null', 0)); print(end='.')
    except OSError as error: print(end=str(error.errno))" """


def guru(guest, script, *options, runtime="kmod"):
    return guest.run_bundle(guest.compile(runtime, "-g", "-e", script), *options)


def refusal(guest, script, *options):
    return failure(*guest.options, "-p4", "-m", guest.folder / "refused", *options, "-e", script)


def test_every_tenth_open_fails_and_strace_agrees(guest):
    script = """global who, count
        probe syscall.{access,faccessat} { if (pathname_unquoted == "/start") who = pid() }
        probe syscall.openat.return {
            if (pid() == who && filename_unquoted == "/dev/null" && ++count % 10 == 0) $return = -@const("EIO") }"""
    result = guru(guest, script, "-c", f"strace -e openat {OPENS}")
    assert result.stdout == ("." * 9 + "5") * 3
    assert [at for at, line in enumerate(re.findall('"/dev/null".*', result.stderr), 1) if "= -1 EIO" in line] == [10, 20, 30]


def test_arguments_results_and_memory(guest):
    script = f"""
        probe kernel.function("vfs_write") {{ {MINE} if ($count == 7) $count = 3 }}
        probe kernel.function("vfs_read").return {{ {MINE} if ($count == 11) $return = -@const("ENOSPC") }}
        probe syscall.lseek {{ {MINE} if ($offset == 5) $offset = 6; if ($offset == 8) set_long_arg(2, 9) }}
        probe syscall.getppid {{ {MINE} set_kernel_string(&@cast(task_current(), "task_struct")->comm, "renamed")
            try {{ set_kernel_int(__kernel_symbol("vfs_read"), 0) }} catch (why) {{ printk(6, substr(why, 0, 11) . " %s") }} }}"""
    program = """import os
file = os.open("/tmp/changed", os.O_RDWR | os.O_CREAT)
print(os.write(file, b"1234567"), os.lseek(file, 5, 0), os.lseek(file, 8, 0), os.getppid() > 0, open("/proc/self/comm").read().strip())
try: os.read(file, 11)
except OSError as error: print(error.errno)"""
    result = guru(guest, script, "-c", command("python3", "-Sc", program))
    assert succeeded(result) == "3 6 9 True renamed\n28\n"
    assert "write fault %s" in guest.shell("busybox dmesg").stdout


def test_a_variable(guest, kernel_variables):
    script = f'probe syscall.execve {{ {MINE} @var("vm_swappiness") = 33 }}'
    assert succeeded(guru(guest, script, "-c", "cat /proc/sys/vm/swappiness")) == "33\n"


@IN_THE_GUEST
def test_signals_delays_and_a_programs_memory(in_kernel):
    script = f"""probe syscall.chdir {{ {MINE} start = ktime_get_ns(); mdelay(20); set_user_string_arg($filename, "/usr")
            println(ktime_get_ns() - start >= 20000000) }}
        probe syscall.umask {{ {MINE} if ($mask == 1) raise(@const("SIGUSR1")) }}"""
    shell = 'trap "echo signalled" USR1; cd -P /nowhere; pwd -P; umask 1'
    assert sorted(succeeded(in_kernel(script, "-c", command("dash", "-c", shell), compile_options=["-g"])).split()) == [
        "/usr", "1", "signalled"]


def test_embedded_c_in_the_kernel(guest):
    script = f"""%{{
        #include <linux/utsname.h>
        %}}
        function release:string() %{{ STAP_RETURN(utsname()->release); %}}
        function tgid_of(task) %{{ /* pure */ STAP_RETVALUE = kread(&((struct task_struct *)STAP_ARG_task)->tgid); CATCH_DEREF_FAULT(); %}}
        function many() %{{ int i; for (i = 0; i < 1000; i++) STAP_PRINTF("%d,", i); STAP_PRINTF("\\n"); %}}
        probe begin {{ printdln(" ", release(), tgid_of(task_current()) == pid(), %{{ HZ %}} == HZ()); many() }}
        probe syscall.exit_group {{ {MINE} many(); try {{ tgid_of(8) }} catch (why) {{ log(substr(why, 0, 10)) }}
            printdln(" ", stack_size(), stack_used() < 8000, substr(module_name(), 0, 8), task_backtrace(pid2task(1)) =~ "^0xffff") }}"""
    many = "".join(f"{number}," for number in range(1000))
    assert succeeded(guru(guest, script, "-c", "true")).splitlines() == [
        f"{guest.release} 1 1", many, many, "read fault", "16384 1 tscript_ 1"]


@pytest.mark.parametrize("point", ['process.mark("hit")', "begin"])
def test_the_c_of_the_user_runtime_gives_the_same_here(guest, hits, point):
    case = SUITE / "language/embedded/portable"
    script = case.with_suffix(".tp").read_text().replace("probe oneshot {", f"probe {point} {{ exit();")
    bundle = guest.compile("kmod", "-g", "-DLEVEL=3", "-e", script)
    assert succeeded(guest.run_bundle(bundle, "-c", command(hits, 1, 1))) == case.with_suffix(".out").read_text()


def test_mistakes(guest):
    assert "<input>:2:20: error: in C: " in refusal(
        guest, "function f() %{\n   STAP_RETVALUE = nothing; %} probe begin { f() }", "-g")
    assert "use --runtime=kmod" in refusal(guest, 'probe kernel.function("vfs_read").return { $return = 0 }', "-g", "--runtime=bpf")
    assert "needs -g" in refusal(guest, 'probe begin { printk(1, "x") }')
    assert "cannot be changed" in refusal(guest, 'probe kernel.trace("sched_switch") { $preempt = 0 }', "-g")


def test_verdicts(guest):
    script = """global seen
        probe netfilter.ipv4.local_in { if (dport == 7171 && ++seen % 2) $verdict = nf_drop }
        probe netfilter.hook("NF_INET_LOCAL_OUT").pf("NFPROTO_IPV4").priority("NF_IP_PRI_FIRST") {
            if ($skb->len == 31) println(kernel_string($out->name)) }"""
    program = """from socket import *
end = socket(AF_INET, SOCK_DGRAM); end.bind(("127.0.0.1", 7171))
for word in b"a", b"b", b"ccc", b"d": end.sendto(word, end.getsockname())
print(end.recv(9), end.recv(9))"""
    assert sorted(succeeded(guru(guest, script, "-c", command("python3", "-Sc", program))).splitlines()) == ["b'b' b'd'", "lo"]


def test_arp_that_a_bridge_forwards(guest):
    guest.load_modules("br_netfilter", "veth")
    line = """ip link add span type bridge; for n in 1 2; do ip link add in$n type veth peer name out$n; ip link set in$n master span up
        ip link set out$n up; done; ip link set span up; ip addr add 10.3.0.1/24 dev out1; sleep 1
        busybox arping -q -c 1 -w 1 -I out1 10.3.0.9; ip link del in1; ip link del in2; ip link del span"""
    script = 'probe netfilter.arp.forward { printdln(" ", indev_name, outdev_name, ar_op, ar_sip, ar_tip) }'
    assert succeeded(guru(guest, script, "-c", command("bash", "-c", line))) == "in1 in2 1 10.3.0.1 10.3.0.9\n"


def test_a_module_is_chosen_by_itself():
    result = run("-g", "-v", "-p3", "-e", 'probe kernel.trace("sched_switch") { println(%{ HZ %}) }')
    assert "using the kmod runtime, because probe" in result.stderr
