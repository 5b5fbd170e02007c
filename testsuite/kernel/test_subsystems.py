"""The aliases for NFS, RPC, SCSI, block queues, terminals, signals and SNMP's counters. The guest provokes each event."""
import json
import pathlib
import re
import shutil

import pytest

from guest import copy_module
from harness import ROOT, SUITE, command, output
from needs import needs, unmet

pytestmark = needs("guest")
RUNTIMES = pytest.mark.parametrize("runtime", ["bpf", pytest.param("kmod", marks=pytest.mark.slow)])
LOOPBACK = "ip_ntop(server_ip), prot, version"

# Each alias has values, and patterns for the lines that they must make.
CLIENT = {
    "nfs.fop.llseek": ("file_name, offset, whence_str", "first 77 SEEK_SET"),
    "nfs.fop.read_iter nfs.fop.read nfs.fop.aio_read": ("file_name, pos, count, i_size", "first 77 123 20000"),
    "nfs.fop.write_iter nfs.fop.write nfs.fop.aio_write": ("file_name, pos, count", "first 0 20000"),
    "nfs.fop.write_iter.return": ("name, retstr", "nfs.fop.write_iter.return 20000"),
    "nfs.fop.mmap": ("file_name, vm_end - vm_start", "first 8192"),
    "nfs.fop.open nfs.fop.flush nfs.fop.release nfs.fop.fsync": ("file_name, i_mode & 0777, mode & 3", "first 416 3"),
    "nfs.fop.lock": ("fl_type, fl_start, fl_end", "1 5 14"),
    "nfs.fop.sendfile": ("file_name, ppos, count", "first 3 55"),
    "nfs.fop.check_flags": ('flag == @const("O_NONBLOCK")', "1"),
    "nfs.aop.readfolio nfs.aop.readpage nfs.aop.set_page_dirty nfs.aop.writepage": ("i_size, page_index", "20000 1"),
    "nfs.aop.release_page": ("i_size, page_index < 1000", "4096000 1"),
    "nfs.aop.readahead nfs.aop.readpages": ("i_size, nr_pages > 0, rsize == rpages * 4096", "20000 1 1"),
    "nfs.aop.writepages": ("i_size, wsize == wpages * 4096", "20000 1"),
    "nfs.aop.write_begin nfs.aop.write_end": ("page_index, offset, to", f"4 0 {20000 - 4 * 4096}"),
    "nfs.proc.lookup": (f"{LOOPBACK}, filename, name_len", "127.0.0.1 6 3 absent 6", "127.0.0.1 6 4 absent 6"),
    "nfs.proc.create": ("version, filename", "3 first", "4 plain"),
    "nfs.proc.remove": ("version, filename", "3 second", "4 second"),
    "nfs.proc.rename": ("version, old_name, new_name", "3 first second", "4 first second"),
    "nfs.proc.read_setup nfs.proc.read": ("version, offset, count", "3 4096 4096", "4 4096 4096"),
    "nfs.proc.write_setup nfs.proc.write": ("version, offset, count", "3 0 20000", "4 0 20000"),
    "nfs.proc.commit_setup nfs.proc.commit": (LOOPBACK, "127.0.0.1 6 3"),
    "nfs.proc.read_done": ("version, status >= 0, count", "3 1 4096", "4 1 4096"),
    "nfs.proc.write_done": ("version, count", "3 20000", "4 20000"),
    "nfs.proc.commit_done nfs.proc.rename_done": ("version, status", "3 0"),
    "nfs.proc.rename_setup": ("version, fh->size > 0", "3 1", "4 1"),
    "nfs.proc.open nfs.proc.release": ("version, filename", "3 first", "4 first"),
    "nfs.proc.handle_exception": ("errorcode", "-2"),
    "nfs.fop.entries nfs.aop.entries nfs.proc.entries": ("substr(name, 0, 4)", r"nfs\."),
    "nfs.fop.return nfs.aop.return": ("retstr", "0"),
}
SERVER = {
    "nfsd.dispatch": ("client_ip, proto, prog, version, proc", r"127.0.0.1:\d+ 6 100003 3 7", r"127.0.0.1:\d+ 6 100003 4 1"),
    "nfsd.proc.lookup nfsd.lookup": ("version, filename, filelen, uid", "3 absent 6 0", "4 absent 6 0"),
    "nfsd.lookup.return": ("retstr", "NFSERR_NOENT", "NFS_OK"),
    "nfsd.proc.create": ("version, filename", "3 first", "4 folder"),
    "nfsd.proc.remove nfsd.unlink": ("version, filename", "3 second", "4 second"),
    "nfsd.proc.rename nfsd.rename": ("version, filename, tname", "3 first second", "4 first second"),
    "nfsd.proc.read nfsd.read": ("version, offset, size", "3 4096 4096", "4 4096 4096"),
    "nfsd.proc.write nfsd.write": ("version, offset, size", "3 0 20000", "4 0 20000"),
    "nfsd.proc.commit nfsd.commit": ("version, offset", "3 0"),
    "nfsd.open": ("d_name(fh->fh_dentry)", "first"),
    "nfsd.create": ('filename, type == @const("S_IFDIR")', "folder 1"),
    "nfsd.createv3": ("filename, iap_mode & 0777", "first 416"),
    "nfsd.close": ("filename", "first|second"),
    "nfsd.entries nfsd.proc.entries": ("argstr", "first, second"),
    "nfsd.return nfsd.proc.return": ("retstr", "NFS_OK"),
}
RPC = {
    "sunrpc.clnt.create_client sunrpc.clnt.clone_client": ("servername, progname, prog, prot", "127.0.0.1 nfs 100003 6"),
    "sunrpc.clnt.shutdown_client": ("progname, vers, port, om_ops > 10, om_bytes_sent > 2000000", "nfs 3 2049 1 1"),
    "sunrpc.clnt.bind_new_program": ("old_progname, progname, prog", "nfs nfsacl 100227"),
    "sunrpc.clnt.call_sync": ("prog, vers, procname, proc", "100003 3 MKDIR 9"),
    "sunrpc.clnt.call_async": ("prog, vers, procname, proc", "100003 3 WRITE 7"),
    "sunrpc.sched.new_task sunrpc.sched.execute sunrpc.sched.release_task": ("prog, vers, prot", "100003 3 6"),
    "sunrpc.sched.delay": ("prog, delay > 0", "100003 1"),
    "sunrpc.svc.create": ("progname, prog", "nfsd 100003"),
    "sunrpc.svc.register": ("progname, prot, port", "nfsd 6 2049"),
    "sunrpc.svc.destroy": ("sv_name, rpccnt > 20", "nfsd 1"),
    "sunrpc.svc.recv": ("sv_name, sv_nrthreads", "nfsd 2"),
    "sunrpc.svc.process sunrpc.svc.send": ("ip_ntop(peer_ip), rq_prog, rq_vers, rq_proc", "127.0.0.1 100003 3 9"),
    "sunrpc.entry sunrpc.clnt.entry sunrpc.svc.entry sunrpc.sched.entry": ("substr(name, 0, 6)", "sunrpc"),
}
DISK = {
    "scsi.iodispatching": ("lun, data_direction_str, request_bufflen, device_state_str", "0 TO_DEVICE 12288 RUNNING"),
    "scsi.iodone": ('data_direction_str, scsi_timer_pending, @cast(req_addr, "request")->__data_len', "FROM_DEVICE 1 12288"),
    "scsi.ioentry": ("disk_major, disk_minor", "8 0", "-1 -1"),
    "scsi.iocompleted": ("data_direction, goodbytes", "1 12288"),
    "scsi.ioexecute": ("data_direction_str, request_bufflen, timeout > 0", "FROM_DEVICE 36 1"),
    "scsi.set_state": ("old_state_str, state_str", "CREATED RUNNING", "CANCEL DEL"),
    "ioscheduler.elv_add_request ioscheduler.elv_add_request.kp ioscheduler.elv_add_request.tp ioscheduler.elv_next_request "
    "ioscheduler.elv_next_request.return ioscheduler.elv_completed_request ioscheduler_trace.elv_issue_request "
    "ioscheduler_trace.elv_completed_request": ("elevator_name, disk_major, rq_flags & 0xff", "mq-deadline 8 0", "mq-deadline 8 1"),
    "ioscheduler_trace.elv_requeue_request": ("disk_major, rq->__data_len", "8 12288"),
    "ioscheduler_trace.elv_abort_request": ("disk_major, rq->__sector >> 4", f"8 {0x123}"),
    "ioscheduler_trace.plug ioscheduler_trace.unplug_io ioscheduler_trace.unplug_timer": ("disk_major, rq_queue == q", "8 1"),
    "workqueue.create workqueue.destroy": ("wq_name", r"scsi_tmf_\d+"),
}
TERMINALS = {
    "tty.release": ("file_name, inode_number, file_mode & 3", "0 3 3"),
    "tty.open": ('file_name, file_flags & @const("O_ACCMODE")', "0 2"),
    "tty.init": ("driver_name, name, index", "pty_master ptm 0"),
    "tty.resize": ("name, old_col, new_row, new_col", "pts0 0 24 81"),
    "tty.ioctl": ("name, cmd", f"ptmx {0x5414}"),
    "tty.poll": ("file_name", "0"),
    "tty.receive": ("name, count, text_str(cp)", r"pts 6 typed\\n"),
    "tty.write": ("driver_name, buffer, nr", "pty_slave shown 5"),
    "tty.read": ("file_name, nr", "0 50"),
    "tty.read.return": ("text_str(buffer)", r"typed\\n"),
    "tty.register tty.unregister": ("name, module, index", "ttyprintk ttyprintk 0"),
}
SIGNALS = {
    "signal.check_ignored": ("sig_name, pid_name", "SIGUSR2 python3"),
    "signal.check_ignored.return": ("@entry($sig), retstr", "12 1", "14 0"),
    "signal.send.return": ("@entry($sig), shared, retstr", "12 1 0"),
    "signal.wakeup": ("pid_name, resume, state_mask", "python3 0 TASK_INTERRUPTIBLE"),
    "signal.send_sig_queue": ("sig_name, sig_pid == target(), pid_name", "SIGALRM 1 python3"),
    "signal.send_sig_queue.return": ("name, retstr", "send_sig_queue 0"),
    "signal.handle.return": ("retstr", "0", r"-14 \(EFAULT\)"),
    "signal.force_segv": ("sig_name, pid_name", "SIGALRM python3"),
    "signal.force_segv.return": ("name", "force_segv"),
    "vm.write_shared_copy": ("pid() == target(), zero", "1 1", "1 0"),
    "netdev.change_rx_flag": ("dev_name, flags", "lo 256"),
    "socket.writev socket.aio_write socket.writev.return socket.aio_write.return socket.readv.return socket.aio_read.return":
        ("family, size", "1 5"),
    "socket.readv socket.aio_read": ("family, size", "1 9"),
}
# The counters that the aliases match exactly, and those of which they see a part.
EXACT = {"ipmib": "InReceives InNoRoutes InAddrErrors InUnknownProtos ForwDatagrams ReasmReqds ReasmTimeout FragOKs FragFails",
         "tcpmib": "ActiveOpens PassiveOpens AttemptFails EstabResets OutRsts RetransSegs",
         "linuxmib": "DelayedACKs ListenOverflows ListenDrops TCPMemoryPressures"}
PARTLY = {"ipmib": "OutRequests InDiscards", "tcpmib": "InSegs OutSegs CurrEstab"}


def provoke(guest, runtime, script, *workload):
    path = shutil.copy(SUITE / "targets/kernel/subsystems.py", guest.folder)
    result = guest.shell(command(guest.runner, guest.compile(runtime, "-e", script), "-c", command("python3", path, *workload)), 400)
    assert result.returncode == 0, result.stderr
    return result.stdout


def check(guest, runtime, table, *workload):
    """Each handler also reads every variable of its alias, so that one which cannot be read ends the run."""
    rows = [(alias, *row) for aliases, row in table.items() for alias in aliases.split()]
    listing = output(*guest.options, "-L", ",".join(alias for alias, *_ in rows))
    variables = {name: ["name"] if re.search(r"\.entr|(op|nfsd|proc)\.return", name) else re.findall(r" ([a-z]\w*):", rest)
                 for name, rest in re.findall(r"^(\S+)(.*)", listing, re.M)}
    script = "global seen probe end { foreach (line in seen) log(line) }" + "".join(
        f'probe {alias} {{ {"".join(f"{name};" for name in variables[alias])} seen[sprintd(" ", "{alias}", {values})]++ }}\n'
        for alias, values, *_ in rows)
    text = provoke(guest, runtime, script, *workload)
    missing = [(alias, pattern, re.findall(f"^{alias} (.*)", text, re.M)[:8]) for alias, _, *patterns in rows for pattern in patterns
               if not re.search(f"^{alias} ({pattern})$", text, re.M)]
    assert not missing, "\n".join(map(str, missing))


def test_no_alias_is_left_out():
    tested = {alias for table in (CLIENT, SERVER, RPC, DISK, TERMINALS, SIGNALS) for aliases in table for alias in aliases.split()}
    tested |= {f"{family}.{name}" for table in (EXACT, PARTLY) for family, names in table.items() for name in names.split()}
    files = ["network/nfs", "network/nfsd", "network/rpc", "network/snmp", "devices/scsi", "devices/tty", "devices/ioscheduler",
             "kernel/synonyms"]
    heads = re.findall(r"^probe ([a-z][^=]*) =", "".join((ROOT / f"tapsets/{name}.tp").read_text() for name in files), re.M)
    assert {name for head in heads for name in head.split(", ")} - tested == set()


@RUNTIMES
def test_nfs_over_loopback(guest, runtime):
    packages = ["nfs-kernel-server", "nfs-common", "rpcbind", "libnfsidmap1", "libtirpc-common", "libwrap0", "netbase",
                "libtirpc3" if pathlib.Path("/etc/debian_version").read_text().startswith("12.") else "libtirpc3t64"]
    tools = guest.folder / "nfs-tools"
    if not tools.exists():
        shutil.copytree(guest.unpack("nfs-tools", *packages), tools, symlinks=True)
    guest.load_modules("nfsd", "nfsv3", "nfsv4")
    check(guest, runtime, CLIENT | SERVER | RPC, "nfs", tools)


@RUNTIMES
def test_a_scsi_disk(guest, runtime):
    if "SCSI_DEBUG" not in guest.config:
        unmet("the guest's kernel has no scsi_debug")
    guest.load_modules("crct10dif_generic", "crc64_rocksoft_generic", "sd_mod", "scsi_debug add_host=0")
    check(guest, runtime, DISK, "disk")


@RUNTIMES
def test_terminals(guest, runtime):
    check(guest, runtime, TERMINALS, "terminals", copy_module(next(guest.root.rglob("ttyprintk.ko*")), guest.folder / "ttyprintk.ko"))


@RUNTIMES
def test_signals_and_others(guest, runtime):
    check(guest, runtime, {name: row for name, row in SIGNALS.items() if name != "vm.write_shared_copy" or not guest.inlines_page_copy},
          "signals")


@RUNTIMES
def test_counters_agree_with_the_kernels(guest, runtime, kernel_variables):
    guest.load_modules("tun")
    names = [name for table in (EXACT, PARTLY) for names in table.values() for name in names.split()]
    script = """global opened
        function tcpmib_filter_key(sk, op) { return tcpmib_local_port(sk) == 7070 ? 2 : 1 }
        probe ipmib.* { if (pn() == "ipmib.InUnknownProtos") printf("from %x %d\\n", ipmib_remote_addr(skb, 0), ipmib_get_proto(skb)) }
        probe tcpmib.*, linuxmib.* { opened += pn() == "tcpmib.CurrEstab" && op > 0 }
        probe end { printdln(" ", "served", PassiveOpens[2], opened);"""
    text = provoke(guest, runtime, script + "".join(f'printdln("=", "{name}", {name}[1] + {name}[2]);' for name in names) + "}", "packets")
    ours = {name: int(count) for name, count in re.findall(r"^(\w+)=(-?\d+)", text, re.M)}
    theirs = {name.split(":")[1]: count for name, count in json.loads(re.search("{.*}", text)[0]).items()
              if re.match("(Ip|Tcp|TcpExt|IpExt):", name)}
    exact = " ".join(EXACT.values()).split()
    assert {name: ours[name] for name in exact} == {name: theirs[name] for name in exact}
    assert [name for name in exact if not ours[name]] == []
    assert (ours["InDiscards"], ours["CurrEstab"]) == (theirs["InHdrErrors"], 0) == (1, 0)
    for name in "InSegs", "OutSegs", "OutRequests":
        assert theirs[name] - 5 <= ours[name] <= theirs[name], name
    assert "from a010002 253\n" in text and "served 1 2\n" in text
