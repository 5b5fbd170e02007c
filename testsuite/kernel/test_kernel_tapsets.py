"""The variables of the kernel's aliases, and its helper functions, against what the workload is known to do."""
import ipaddress
import os
import re
import subprocess

import pytest

from guest import IN_THE_GUEST
from harness import MINE, ROOT, TIMEOUT, command, failure, output, run, start, succeeded
from machines import by_machine
from needs import needs
from workloads import rows, succeeded_among_others

TAPSETS = "".join(path.read_text() for folder in ("kernel", "network", "devices") for path in (ROOT / "tapsets" / folder).glob("*.tp")
                  if path.stem not in ("synonyms", "kernel_guru"))
ALIASES = set(re.findall(r"^probe ([a-z]\S+) =", TAPSETS, re.M))
FAMILIES = sorted({name.split(".")[0] for name in ALIASES})
IN_MODULES = "nfs|sunrpc|scsi"  # test_subsystems.py runs these
OLDER_KERNELS = "send_sig_queue|write_shared_copy"  # newer kernels have dropped or inlined their functions
FAULTS_AT_EXIT = 20  # the most that the workload takes after it has asked the kernel how many it took


def counting(probes, end="", guard=MINE):
    """Each handler's text is an expression list, and the script prints each distinct line with its count."""
    handlers = "".join(f'probe {point} {{ {guard} {setup} seen[sprintd(" ", {values})]++ }}\n'
                       for point, text in probes.items() for setup, _, values in [text.rpartition(";")])
    return f'global seen {handlers} probe end {{ foreach (n = line in seen) println(line, " x", n); {end} }}'


def has_lines(text, *expected):
    assert [line for line in expected if line not in text.splitlines()] == [], text


@pytest.mark.parametrize("kernel", ["host", pytest.param("guest", marks=needs("guest"))])
def test_every_variable_and_function_compiles(kernel, request):
    """-L resolves them all, and fails at one that this kernel's types lack."""
    guest = request.getfixturevalue("guest") if kernel == "guest" else None
    options = guest.options if guest else []
    listed = set(re.findall(r"^\S+", output(*options, "-L", ",".join(f"{family}.** ?" for family in FAMILIES)), re.M))
    lacking = {"vm.write_shared_copy"} if guest and guest.inlines_page_copy else set()
    assert not [name for name in ALIASES - listed - lacking if guest or not re.search(f"bounce|bridge|{IN_MODULES}|{OLDER_KERNELS}", name)]
    calls = [f"{name}({', '.join('execname()' if 'string' in word else '0' for word in words.split(',') if word)});"
             for name, words in re.findall(r"^function (\w+)[:\w]*\((.*?)\)", TAPSETS, re.M)
             if guest or not re.search("nfs|rqst|device_state", name)]
    assert "function task_pid:" in output(*options, "-p2", "-e", f"probe timer.profile {{ {''.join(calls)} }}")


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["bpf", "kmod"])
def test_every_alias_attaches_and_reads_its_variables(guest, runtime, workload):
    """On the whole system, where any variable that cannot be read would end the run."""
    guest.load_modules("llc", "stp", "bridge")
    listing = output(*guest.options, "-L", ",".join(f"{family}.**" for family in FAMILIES))
    aliases = {name: re.findall(r" ([a-z]\w*):", rest) for name, rest in re.findall(r"^(\S+)(.*)", listing, re.M)}
    script = "global seen " + "".join(f'probe {name} {{ if (randint(8) && execname() != "workload") next; '
                                      f'{"".join(f"{variable};" for variable in variables)} seen["{name}"]++ }}\n'
                                      for name, variables in aliases.items()
                                      if not re.match(f"netfilter.(ip[.]|arp.forward)|{IN_MODULES}", name))
    (guest.folder / "all.tp").write_text(script)
    line = command(workload, "signals", "variety", "rare", "files", "processes", "tcp", "udp", "udp6", "disk", "/dev/vda")
    result = guest.shell(command(guest.runner, guest.compile(runtime, guest.folder / "all.tp"), "-c", line), seconds=600)
    assert result.returncode == 0, result.stderr
    assert len(re.findall(r"^seen", result.stdout, re.M)) >= 80, result.stdout


def test_tasks(observe, workload):
    text = observe(f"""
        probe syscall.getppid {{ {MINE} if (turns++) next
            me = task_current()
            printdln(" ", "ids", task_pid(me) == pid(), task_tid(me) == tid(), task_ns_pid(me) == pid(), pid2task(pid()) == me,
                     task_pid(task_parent(me)) == ppid(), pid2task(1 << 23), pid2task(-1), task_uid(me) == uid(), task_egid(me) == egid())
            printdln(" ", "names", task_execname(me), pid2execname(pid()), pexecname(), pgrp() == pgrp_of_tscript, sid() == sid_of_tscript)
            printdln(" ", "state", task_state(me), task_cpu(me) == cpu(), task_prio(me) - task_nice(me), is_sig_blocked(me, 2),
                     is_sig_blocked(me, 3), task_rlimit_nofile(me) == task_rlimit(me, "RLIMIT_NOFILE"),
                     task_start_time(pid()) < ktime_get_ns())
            printdln(" ", "files", task_open_file_handles(me), task_max_file_handles(me) >= 64, task_fd_lookup(me, 8),
                     task_fd_lookup(me, 1 << 20),
                     fullpath_struct_file(me, current_exe_file()), d_name(@cast(current_exe_file(), "file")->f_path->dentry),
                     inode_path(@cast(current_exe_file(), "file")->f_inode),
                     fullpath_struct_file(me, task_fd_lookup(me, 5)) =~ "^pipe:.[0-9]+.$")
            printdln(" ", "memory", proc_mem_size() == proc_mem_size(pid()), proc_mem_txt(), proc_mem_rss() - proc_mem_shr() >= 200,
                     proc_mem_data() >= 300)
            printdln(" ", "quoted", kernel_string_quoted(@cast(me, "task_struct")->comm), kernel_string_quoted(8),
                     kernel_buffer_quoted(@cast(me, "task_struct")->comm + 6, 3))
            printdln(" ", "more", task_utime() + task_stime(pid()) < 10000000000, task_time_string() =~ "^usr: 0m[0-9.]+s, sys: 0m",
                     task_ancestry(me, 0) =~ "^swapper/0=>.*=>ts-supervisor=>workload$", rlimit_from_str("RLIMIT_AS"),
                     inode_name(@cast(current_exe_file(), "file")->f_inode) =~ "^[^/].*static/workload$", sock_fam_str2num("INET6"),
                     sock_prot_str2num("UDP"), sock_state_str2num("CONNECTED"), sock_state_str2num("none"), sock_fam_num2str(200))
            printdln(" ", "missing", task_utime(1 << 23), task_stime(1 << 23), task_start_time(1 << 23), task_rlimit(me, "none"),
                     task_time_string_tid(1 << 23), kernel_string_n(@cast(me, "task_struct")->comm, -1) == "", format_ipaddr(0, 1))
            printdln(" ", "root", d_path(&@cast(me, "task_struct")->fs->root),
                     isinstr(task_ancestry(me, 1), "=>workload(" . nsecs_to_string(task_start_time(pid())) . ")"))
            log("chain" . pstrace(me))
        }}
        global turns, pgrp_of_tscript, sid_of_tscript
        probe begin {{ pgrp_of_tscript = pgrp(); sid_of_tscript = sid() }}
        probe end {{ printdln(" ", "devices", MAJOR(MKDEV(259, 70000)), MINOR(MKDEV(259, 70000)), pid2execname(pid()) == execname(),
                              usrdev2kerndev({os.makedev(259, 70000)}) == MKDEV(259, 70000)) }}""", "variety", "faults", "calls")
    code = next(line.split() for line in output("-lW", workload, program="readelf").splitlines() if " R E " in line)
    has_lines(text, "ids 1 1 1 1 1 0 0 1 1", "names workload workload ts-supervisor 1 1", "state 0 1 20 1 0 1 1",
              f"files 10 1 0 0 {workload} workload {workload} 1", f"memory 1 {-(-int(code[4], 16) // 4096)} 1 1", "devices 259 70000 1 1",
              r'quoted "workload" 0x8 "ad\000"', "more 1 1 1 9 1 10 17 3 -1 UNDEF", "root // 1",
              "missing 0 0 0 -1 usr: 0m0.000s, sys: 0m0.000s 1 *unknown address family*")
    assert re.search(r"^chain workload\(\d+\) ts-supervisor\(\d+\) tscript", text, re.M)


@pytest.mark.parametrize("runtime", ["bpf", "kmod"])
def test_tasks_in_a_pid_namespace(guest, runtime, workload):
    bundle = guest.compile(runtime, "-e", f"""probe kprocess.create {{ {MINE}
        printdln(" ", pid(), task_pid(task_current()), new_pid, pid2execname(1), pid2task(new_pid) == task); exit() }}""")
    text = succeeded(guest.shell(command("unshare", "-pf", "--mount-proc", guest.runner, bundle, "-c", command(workload, "processes"))))
    parent, again, child, first, found = rows(text)[0]
    assert parent == again < child < 10 and (first, found) == ("tscript-run", 1)


def test_processes_and_signals(observe):
    text = observe(counting({
        "scheduler.process_fork": 'name, parent_pid == pid(), child_pid > 0, child_tid == child_pid',
        "kprocess.create": '"create", new_pid == task_pid(task), new_pid != pid()',
        "scheduler.wakeup_new": 'name, task_pid != pid(), task_priority == 120 + task_nice(task_current()), task_state',
        "scheduler.process_wait": "name, pid",
        "scheduler.cpu_off": 'name, idle, task_prev == task_current(), task_next != task_prev',
        "scheduler.process_exit": 'name, pid == pid()',
        "kprocess.exit": '"exit", code',
        "kprocess.exec_complete": 'name, success, errno, retstr',
        "signal.send": 'sig, sig_name, sig_pid == pid(), pid_name, shared, si_code',
        "scheduler.signal_send": "name, signal_number, pid == pid()",
        "signal.handle": "name, sig_name, sig_code, sig_mode, get_sa_handler(ka_addr) > 4096",
        "signal.syskill": "name, sig_name, pid_name, task == task_current()",
        "signal.syskill.return": "name, retstr",
        "syscall.kill": "if (sig) next; name, sig_name",
        "syscall.fsync": "name, fullpath_struct_file(task_current(), task_fd_lookup(task_current(), fd))",
        "syscall.ioctl": "name, request, $cmd",
        "vm.brk": 'if (length < 1000000) next; name, length, address % 4096',
    }), "signals", "processes", "faults", "rare").replace("SI_USER or SI_TIMER or SI_ASYNCIO", "USER")
    has_lines(text, "process_fork 1 1 1 x4", "create 1 1 x4", "wakeup_new 1 1 0 x4", "process_wait 0 x4", "process_exit 1 x1",
              "exit 0 x1", "execve 1 0 0 x1", "10 SIGUSR1 1 workload 1 USER x5", "9 SIGKILL 0 workload 1 USER x1",
              "handle SIGUSR1 0 User Mode Signal 1 x5", "syskill SIGUSR1 workload 1 x5", "syskill SIGKILL workload 0 x1", "syskill 0 x6",
              f"brk {301 * 4096} 0 x1", "signal_send 10 1 x5", "signal_send 9 0 x1", "syskill -3 (ESRCH) x1", "kill SIG_0 x1",
              f"ioctl {0x80045430 - 2**32} {0x80045430} x1", "fsync ANON_INODE:[eventfd] x1")
    assert re.search(r"^fsync net:\[\d+\] x1", text, re.M)
    assert set(re.findall(r"^cpu_off (.*) x", text, re.M)) == {"0 1 1"}


@IN_THE_GUEST
def test_function_aliases(observe, workload):
    text = observe(counting({
        "vfs.write": "name, bytes_to_write, devname, ino > 0, dev == @cast(file, \"file\")->f_inode->i_sb->s_dev, ppfunc()",
        "vfs.read.return": "name, bytes_read, ret, error, retstr, returnval()",
        "vfs.{readv,writev}.return": "name, vlen, ret, substr(pathname, 0, 5)",
        "signal.{sys_tkill,sys_tgkill}": "name, sig_name, sig_pid == tid(), pid_name",
        "signal.pending": "name, sigset_size",
        "signal.procmask": "name, how, sigset, oldsigset_addr",
        "vfs.open.return": 'if (pathname != "/dev/vda") next; name, pathname, ret',
        "ioblock.request": 'name, devname, size, rw == BIO_READ, sector % 16, bdev == bdev_contains, p_start_sect, vcnt, ino',
        "ioblock_trace.request": "if (size != 8192) next; name, rw == BIO_WRITE, opf > rw, bio_rw_str(rw)",
        "vm.pagefault.return": "name, vm_fault_contains(fault_type, VM_FAULT_MINOR), vm_fault_contains(fault_type, VM_FAULT_ERROR)",
        "vm.kmem_cache_alloc": 'if (caller_function != "getname_flags.part.0" && caller_function != "getname_flags") next; '
                               "name, bytes_req, bytes_alloc, gfp_flag_name",
        "vm.kmalloc": "if ((gfp_flags & 0x7fffff) != 0xdc0) next; name, gfp_flag_name",
        "scheduler.cpu_on": "name, idle, task_state(task_current()), task_prev != task_current(), task_cpu(task_prev) == cpu()",
        "signal.do_action": "name, sig_name, sa_handler > 4096, sa_mask",
        "signal.checkperm": "name, sig_name, pid_name",
    }, 'foreach (n = line in ended) println(line, " x", n)') + """
        global ended, handled
        probe end { foreach ([handler, result] in handled) printdln(" ", "irq", handler, result) }
        probe ioblock.end { ended[sprintd(" ", name, devname, size, bytes_done, sector % 16, error)]++ }
        probe irq_handler.exit { if (kernel_string(dev_name) =~ "^virtio.-req") handled[symname(handler), ret]++
                                 if (flags == 0 || flags == 0x80) assert(flags_str == (flags ? "IRQF_SHARED" : "0x0")) }
        """, "files", "signals", "rare", "disk", "disk_write", "/dev/vda")
    has_lines(text, "ioblock_trace.request 1 1 W x1",
              "vfs.write 4096 N/A 1 1 vfs_write x100", "vfs.read 4096 4096 0 4096 4096 x75", "vfs.open /dev/vda 0 x2",
              "ioblock.request vda 4096 1 0 1 0 1 -1 x25", "ioblock.end vda 4096 4096 0 0 x25", "irq vring_interrupt 1",
              "do_action SIGUSR1 1 512 x1", "checkperm SIGUSR1 workload x5",
              "vfs.readv 2 7 pipe: x1", "vfs.writev 2 7 pipe: x1", "systkill SIGWINCH 1 workload x1", "systgkill SIGURG 1 workload x1",
              "pending 8 x1", "procmask 1 6 0 x1")
    for pattern in ("pagefault 1 0", "kmem_cache_alloc 4096 4096 GFP_KERNEL", "cpu_on 0 0 1 1",
                    re.escape("kmalloc __GFP_IO | __GFP_FS | __GFP_ZERO | __GFP_DIRECT_RECLAIM | __GFP_KSWAPD_RECLAIM")):
        assert re.search(rf"^{pattern} x", text, re.M), text


@IN_THE_GUEST
def test_what_takes_the_kernels_variables(observe, kernel_variables):
    text = observe(counting({
        "syscall.{unlink,unlinkat}": 'try { addr_to_node(4096) } catch (why) { }; '
                                     '"node", addr_to_node($pathname), addr_to_node(task_current()), addr_to_node(&@var("jiffies")), why',
        "vfs.write": '"jiffies", @var("jiffies") - jiffies() <= 0',
    }) + 'probe softirq.entry { if (vec_nr == 3) seen[symname(action)]++ }', "files", "drops")
    has_lines(text, "node 0 0 0 no page is at 0x1000 x3", "jiffies 1 x100")
    assert re.search(r"^net_rx_action x\d+$", text, re.M), text


@IN_THE_GUEST
def test_network_aliases(observe):
    """Before Linux 6.5, ksoftirqd may receive a packet in its sender's place."""
    text = observe(counting({
        "socket.create": "name, sock_fam_num2str(family), sock_type_num2str(type), protocol, requester",
        "socket.send": "name, sock_fam_num2str(family), sock_prot_num2str(protocol), sock_state_num2str(state), size, success",
        "socket.receive": "name, sock_prot_num2str(protocol), size",
        "socket.write_iter": "name, size",
        "tcp.sendmsg": "if (size != 1000) next; name, family, saddr, daddr, dport, tcp_sockstate_str(tcp_ts_get_info_state(sock)), "
                       "tcp_get_info_rto(sock) >= 200000",
        "tcp.setsockopt": "name, level, optstr, optlen",
        "tcp.receive": "if (!syn && !rst) next; name, saddr, protocol, syn, ack, rst, syn && !ack ? dport : sport",
        "udp.sendmsg": "name, daddr, dport, size",
        "udp.recvmsg.return": "name, saddr, sport, size",
        "udp.disconnect": "name, daddr, dport",
        "netfilter.ip.local_in": "if (protocol != ipproto_udp) next; pf, indev_name, saddr, dport, length",
        "netfilter.ipv6.local_out": 'pf, outdev_name, daddr, sport, substr(data_hex, 112, 99), isinstr(data_str, "six\\"")',
        "netdev.receive": 'if (length < 1000) next; "receive", dev_name, ntohs(protocol), length',
    }, guard='if (pid() != target() && !isinstr(execname(), "ksoftirqd/")) next;'), "udp", "udp6", "tcp")
    (_, udp), (_, accepting, refusing) = [words for words in rows(text) if words[0] == "ports"]
    text = text.replace(ipaddress.ip_address("::1").exploded, "LOOPBACK").replace("tcp.ipv4.", "tcp4.")
    has_lines(text, "socket.create INET DGRAM 0 0 x2", "socket.send INET UDP UNCONNECTED 982 1 x64",
              "socket.send INET TCP CONNECTED 1000 1 x3", "socket.receive TCP 10 x3", "socket.write_iter 1000 x3",
              f"tcp.sendmsg 2 127.0.0.1 127.0.0.1 {accepting} TCP_ESTABLISHED 1 x3", "tcp4.setsockopt 6 TCP_NODELAY 4 x3",
              f"tcp4.receive 127.0.0.1 6 1 0 0 {accepting} x3", f"tcp4.receive 127.0.0.1 6 1 1 0 {accepting} x3",
              f"tcp4.receive 127.0.0.1 6 0 1 1 {refusing} x1", f"udp.sendmsg 127.0.0.1 {udp} 982 x64", "udp.sendmsg LOOPBACK 7006 3 x1",
              f"udp.recvmsg 127.0.0.1 {udp} 982 x64", "udp.disconnect LOOPBACK 7006 x1", f"ipv4 lo 127.0.0.1 {udp} 1010 x64",
              "ipv6 lo LOOPBACK 7006 59 x1", "ipv6 lo LOOPBACK 7006 736978 1 x1", "receive lo 2048 1010 x64")


def test_device_aliases(guest):
    """In a network namespace of its own, where the other tests' loopback is not touched."""
    bundle = guest.compile("bpf", "-e", """
        probe netdev.register { log("register " . dev_name) }
        probe netdev.open { log("open " . dev_name) }
        probe netdev.close { log("close " . dev_name) }
        probe netdev.change_mtu { printdln(" ", "mtu", dev_name, old_mtu, new_mtu) }
        probe netdev.change_mac { printdln(" ", "mac", mac_len, old_mac, new_mac) }
        probe netdev.set_promiscuity { printdln(" ", "promiscuous", inc, enable, disable) }
        probe workqueue.execute { if (symname(work_func) == "cleanup_net") { println(task_execname(wq_thread) =~ "^kworker"); exit() } }""")
    steps = "; ".join(f"busybox ip link set lo {step}" for step in ("mtu 1400", "address 02:00:00:00:00:0a", "up", "promisc on", "down"))
    assert succeeded_among_others(guest.run_bundle(bundle, "-c", f"unshare -n sh -c '{steps}'; sleep 1")).splitlines() == [
        "register lo", "mtu lo 65536 1400", "mac 6 00:00:00:00:00:00 02:00:00:00:00:0a", "open lo", "promiscuous 1 1 0", "close lo", "1"]


def test_bridge_and_arp(guest):
    """Two bridges share a link. The one with the lower address runs the spanning tree, and the other asks for a neighbour."""
    guest.load_modules("llc", "stp", "bridge", "veth")
    bundle = guest.compile("bpf", "-e", """global stp, arp
        probe netfilter.bridge.pre_routing { if (protocol == llcproto_stp && !stp++)
            printdln(" ", pf, indev_name, br_prid, br_type, sprintf("%x", ntohll(br_rid)), br_rmac, br_mac, br_cost,
                     kernel_char(brhdr + 29), br_htime / 256, br_fd / 256) }
        probe netfilter.bridge.local_out { if (protocol == 0x806 && arp == 1) printdln(" ", "out", outdev_name, length, ++arp) }
        probe netfilter.arp.out { if (!arp) printdln(" ", pf, outdev_name, ar_op, ar_sha, ar_sip, ar_tip, ++arp) }
        probe timer.ms(50) { if (stp && arp == 2) exit() }""")
    result = guest.shell(f"""
        ip() {{ busybox ip "$@"; }}
        script() {{
            ip link add type veth
            for n in 0 1; do
                ip link add br$n type bridge; ip link set br$n address 02:00:00:00:00:0$((n + 1))
                ip link set veth$n master br$n; ip link set veth$n up
            done
            mount -t sysfs none /sys; echo 1 >/sys/class/net/br0/bridge/stp_state
            ip addr add 192.0.2.1/24 dev br1; ip link set br1 up; ip link set br0 up
            echo >/dev/udp/192.0.2.2/9; sleep 3
        }}
        export -f ip script; unshare -nm {guest.runner} {bundle} -c 'bash -c script'""")
    assert sorted(succeeded_among_others(result).splitlines()) == [
        "arp br1 1 02:00:00:00:00:02 192.0.2.1 192.0.2.2 1",
        "bridge veth1 0 0 8000020000000001 02:00:00:00:00:01 02:00:00:00:00:01 0 20 2 15",
        "out br1 42 2"]


def test_addresses_as_text():
    samples = ["::", "::1", "1::", "fe80::1:0:0:2", "1:0:0:2::3", "1:0:2:3:4:5:6:7", "1::2:3:0:0:4", "2001:db8:a:b:c:d:e:f"]
    halves = [[int.from_bytes(ipaddress.ip_address(sample).packed[at:at + 8], "little") for at in (0, 8)] for sample in samples]
    script = "".join(f"log(__socket_host(10, {first:#x}, {second:#x}));" for first, second in halves)
    script += "log(__socket_host(10, 0, 0x04030201ffff0000))"
    assert output("-e", f"probe oneshot {{ {script} }}").split() == [*samples, "::ffff:1.2.3.4"]
    script = "".join(f"log(__ipv6_text({first:#x}, {second:#x}));" for first, second in halves)
    assert output("-e", f"probe oneshot {{ {script} }}").split() == [ipaddress.ip_address(sample).exploded for sample in samples]


@IN_THE_GUEST
def test_stacks(observe):
    text = observe(f"""
        global seen
        probe kernel.function("vfs_write"), kprobe.function("vfs_write"), kernel.function("vfs_write").return,
              kprobe.function("vfs_write").return {{ {MINE}
            if (!seen[pp()]++) printdln(" ", is_return(), symdata(addr()) =~ "^vfs_write.0x0/0x[0-9a-f]+ .kernel.$", symname(stack(0)),
                                        symname(caller_addr()), user_mode())
        }}
        probe module("9p").function("v9fs_file_open") {{ {MINE}
            if (!seen[""]++) log(probemod()) }}
        probe syscall.exit_group {{ {MINE}
            assert(sprint_backtrace() =~ "^syscall_trace_enter[^/]*.0x[0-9a-f]+ .kernel.\\n")
            assert(callers(2) == sprintf("%p %p", stack(0), stack(1)))
            print(sprint_syms(callers(1))); print_backtrace(); try {{ stack(40) }} catch (why) {{ log(why) }} }}""", "files").splitlines()
    assert sorted(text[:5]) == ["0 1 vfs_write ksys_write 0"] * 2 + ["1 1 ksys_write ksys_write 0"] * 2 + ["9p"]
    assert [re.fullmatch(r" 0xffff\w+ : (\w+)\S* \[kernel\]", line)[1] for line in text[5:-1]] == [
        "syscall_trace_enter", "syscall_trace_enter", *by_machine(
            x86_64=["do_syscall_64", "entry_SYSCALL_64_after_hwframe"],
            arm64=["el0_svc_common", "do_el0_svc", "el0_svc", "el0t_64_sync_handler", "el0t_64_sync"])]
    assert text[-1] == "the stack has no frame 40"


def test_the_address_of_a_probe_in_a_program(host_bpf, hits):
    script = f'probe process("{hits}").function("main") {{ println(usymname(addr())) }}'
    assert output("-e", script, "-c", command(hits, 1, 1)) == "main\n"


def test_performance_events(observe, workload, hits):
    text = observe(f"""
        global n, first, last
        probe perf.sw.page_faults.sample(1).process {{ n["each", user_mode()]++ }}
        probe perf.sw.page_faults.process.sample(100) {{ n["hundredth", 1]++ }}
        probe perf.type(1).config(2).sample(1).process("{workload}") {{ {MINE} n["program", user_mode()]++ }}
        probe perf.sw.page_faults.sample(1).process("{hits}") {{ {MINE} n["other", 1]++ }}
        probe perf.sw.page_faults.counter("faults") {{ n["counter", 1]++ }}
        probe vm.pagefault {{ {MINE} if (last[cpu()] && @perf("faults") > last[cpu()]) n["read", 1]++; last[cpu()] = @perf("faults") }}
        probe end {{ foreach (count = [what, mode] in n) if (mode) println(what, " ", count) }}""", "faults", "usage")
    counts = dict(rows(text))
    most = counts.pop("faults") + FAULTS_AT_EXIT
    assert set(counts) == {"each", "hundredth", "program", "read"}
    assert 300 <= counts["program"] <= counts["each"] <= most and 3 <= counts["hundredth"] <= most // 100 and counts["read"] >= 298


@IN_THE_GUEST
@needs("x86_64")
def test_breakpoints(in_kernel, guest, kernel_variables):
    guest.shell("echo 60 >/proc/sys/vm/swappiness")
    script = f'probe kernel.data("vm_swappiness").length(4).write {{ {MINE} println(kernel_int(&@var("vm_swappiness"))) }}'
    result = in_kernel(script, "-c", "sh -c 'echo 61 >/proc/sys/vm/swappiness'")
    assert succeeded(result) == "61\n"


@IN_THE_GUEST
def test_missing_counters(in_kernel):
    assert succeeded(in_kernel('probe perf.hw.cache_misses ? { } probe oneshot { log("ran") }')) == "ran\n"
    assert "this machine has no such counter" in in_kernel("probe perf.hw.cache_misses { }", "-T", 1).stderr


@pytest.mark.parametrize("script, message", [
    ("probe perf.sw.page_fault { }", "no such event"),
    ("probe perf.sw.page_faults.sample(0) { }", "N above 0"),
    ('probe perf.sw.page_faults.process("no such program") { }', "cannot find the program"),
    ('probe perf.sw.page_faults.process.counter("a") { }', "whole CPU"),
    ('probe kernel.data("jiffies").length(3).rw { }', "1, 2, 4 or 8"),
])
def test_mistakes(script, message):
    assert message in failure("-p2", "-e", script)


def test_an_event_of_a_running_process(host_bpf, workload):
    with subprocess.Popen(["sh", "-c", f"read go; {workload} faults usage"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        tracer = start("-x", target.pid, "-e", """global n probe perf.sw.page_faults.sample(1).process { if (execname() == "workload") n++ }
                                                  probe timer.ms(10) { if (!said++) log("armed") } global said""")
        assert tracer.stdout.readline() == "armed\n"
        most = int(target.communicate(b"\n")[0].split()[1]) + FAULTS_AT_EXIT
    assert 300 <= int(tracer.communicate(timeout=TIMEOUT)[0].removeprefix("n=")) <= most


def test_an_event_of_the_target_needs_one(host_bpf):
    assert "needs a target" in run("-e", "probe perf.sw.page_faults.process { }").stderr
