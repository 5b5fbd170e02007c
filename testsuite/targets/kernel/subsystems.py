"""Provokes the events of test_subsystems.py. It runs only in the guest: subsystems.py KIND [PATH]."""
import ctypes
import fcntl
import glob
import json
import mmap
import os
import re
import select
import signal
import socket
import struct
import subprocess
import sys
import termios
import threading
import time

SO_SNDBUFFORCE = 32


def sh(text):
    subprocess.run(["bash", "-ec", text], check=True, stdout=sys.stderr)


def put(path, value):
    with open(path, "w") as file:
        file.write(str(value))


def wait_until(is_done):
    while not is_done():
        time.sleep(0.05)


def counters():
    lines = [line.split() for name in ("snmp", "netstat") for line in open(f"/proc/net/{name}")]
    return {names[0] + name: int(value) for names, values in zip(lines[::2], lines[1::2]) for name, value in zip(names[1:], values[1:])}


def wait_for_count(name, before):
    wait_until(lambda: counters()[name] > before[name])


def commits():
    return re.search(r"COMMIT: (\d+)", open("/proc/self/mountstats").read())[1]


def use_files(folder):
    file = os.open(f"{folder}/first", os.O_RDWR | os.O_CREAT, 0o640)
    os.pwrite(file, b"x" * 20000, 0)
    os.fsync(file)
    with open(f"{folder}/other", "wb", buffering=0) as other:
        before = commits()
        other.write(bytes(4096000))
        # Pages that are written and not yet committed cannot simply be dropped.
        while commits() == before:
            for _ in range(20):
                os.posix_fadvise(other.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        os.fsync(other.fileno())
        os.posix_fadvise(other.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
    # The second page is to be read at a fault. If it were read ahead, it might still be locked when it should be dropped.
    os.posix_fadvise(file, 0, 0, os.POSIX_FADV_RANDOM)
    os.lseek(file, 77, os.SEEK_SET)
    os.read(file, 123)
    fcntl.fcntl(file, fcntl.F_SETFL, os.O_NONBLOCK)
    fcntl.lockf(file, fcntl.LOCK_EX, 10, 5)
    os.sendfile(os.open("/dev/null", os.O_WRONLY), file, 3, 55)
    os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
    with mmap.mmap(file, 8192) as view:
        view.madvise(mmap.MADV_RANDOM)
        view[4096] = view[4097]
    os.close(file)
    os.mkdir(f"{folder}/folder")
    os.mknod(f"{folder}/plain")
    os.path.exists(f"{folder}/absent")
    os.rename(f"{folder}/first", f"{folder}/second")
    for name in "second", "other", "plain":
        os.unlink(f"{folder}/{name}")
    os.rmdir(f"{folder}/folder")


def nfs(tools):
    os.environ.update(LD_LIBRARY_PATH=":".join(f"{tools}/{folder}/{os.uname().machine}-linux-gnu" for folder in ("usr/lib", "lib")),
                      PATH=f"{tools}/usr/sbin:{tools}/sbin:/usr/bin:/usr/sbin")
    sh(f"""mkdir -p /var/lib/nfs/v4recovery /run/rpcbind /srv /mnt; touch /etc/exports /var/lib/nfs/etab /var/lib/nfs/rmtab
        cp --remove-destination {tools}/etc/netconfig {tools}/etc/services {tools}/etc/protocols /etc
        rm -f /etc/passwd; printf 'root:x:0:0::/:\\n_rpc:x:9:9::/:\\n' >/etc/passwd
        busybox mount -t nfsd none /proc/fs/nfsd; busybox mount -t tmpfs none /srv
        exportfs -o rw,no_root_squash,no_subtree_check,fsid=0 127.0.0.1:/srv""")
    servers = [subprocess.Popen(["rpcbind", "-f"])]
    wait_until(lambda: not socket.socket(socket.AF_UNIX).connect_ex("/run/rpcbind.sock"))
    servers.append(subprocess.Popen(["rpc.mountd", "-F", "-p", "20048"]))
    for name in "nfsv4gracetime", "nfsv4leasetime":
        put(f"/proc/fs/nfsd/{name}", 10)
    put("/proc/fs/nfsd/threads", 2)
    # mountd listens before it has registered its port.
    wait_until(lambda: not socket.socket().connect_ex(("127.0.0.1", 20048)))
    # Later kernels ask NFS to release a page only if it may be in the local cache.
    cache = ",fsc" if tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 6) else ""
    sh(f"busybox mount -t nfs -o vers=3,addr=127.0.0.1,proto=tcp,mountport=20048,nolock{cache} 127.0.0.1:/srv /mnt")
    use_files("/mnt")
    sh("busybox umount /mnt; busybox mount -t nfs4 -o vers=4.1,addr=127.0.0.1,clientaddr=127.0.0.1 127.0.0.1:/ /mnt")
    use_files("/mnt")
    sh("touch /srv/there; ls /mnt/there >/dev/null")
    # The client has to wait for the server, and then to find its session gone.
    before = counters()
    put("/proc/fs/nfsd/threads", 0)
    (client := threading.Thread(target=os.statvfs, args=["/mnt"])).start()
    wait_for_count("Tcp:AttemptFails", before)
    put("/proc/fs/nfsd/threads", 2)
    client.join()
    sh("busybox umount /mnt; exportfs -ua")
    put("/proc/fs/nfsd/threads", 0)
    for server in servers:
        server.kill()
        server.wait()
    sh("busybox umount /srv /proc/fs/nfsd")


def disk():
    driver = "/sys/bus/pseudo/drivers/scsi_debug"
    # The disk is added in the background, and has its names before it has a queue or has been searched for partitions.
    log = os.open("/dev/kmsg", os.O_RDONLY)
    os.lseek(log, 0, os.SEEK_END)
    put(f"{driver}/add_host", 1)
    while b"Attached SCSI disk" not in os.read(log, 8192):
        pass
    folder, = glob.glob(f"{driver}/adapter*/host*/target*/*/block/*")
    path = f"/dev/{os.path.basename(folder)}"
    put(f"{folder}/queue/scheduler", "mq-deadline")
    file, block = os.open(path, os.O_RDWR | os.O_DIRECT), mmap.mmap(-1, 12288)
    os.pwritev(file, [block], 4096)
    # Reading ahead holds requests back, and lets them go by choice. A direct transfer lets them go only as it sleeps.
    with open(path, "rb") as cached:
        for megabytes in 2, 3, 4:
            os.pread(cached.fileno(), 100, megabytes << 20)
    # The host is busy at every other command, and then one sector is bad.
    put(f"{driver}/opts", 0x8000)
    put(f"{driver}/every_nth", 2)
    for _ in range(4):
        os.preadv(file, [block], 0)
    put(f"{driver}/every_nth", 0)
    put(f"{driver}/opts", 2)
    try:
        os.preadv(file, [block], 0x1230 * 512)
    except OSError:
        put(f"{driver}/opts", 0)
    # More requests than the queue holds, so that the thread sleeps with some held back. Linux 6.12 holds none back for 256 pages or fewer.
    put(f"{folder}/queue/max_sectors_kb", 4)
    put(f"{folder}/queue/nr_requests", 4)
    os.pwritev(file, [mmap.mmap(-1, 2 << 20)], 0)
    os.close(file)
    put(f"{driver}/add_host", -1)
    wait_until(lambda: not glob.glob("/sys/bus/workqueue/devices/scsi_tmf_*"))


def terminals(driver):
    # Each mount numbers its terminals from 0.
    sh("mkdir -p /dev/pts; busybox mount -t devpts none /dev/pts")
    master, slave = os.openpty()
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", 24, 81, 0, 0))
    os.write(master, b"typed\n")
    select.select([slave], [], [])
    os.read(slave, 50)
    os.write(slave, b"shown")
    sh(f"busybox insmod {driver}; busybox rmmod ttyprintk")
    os.close(slave)
    os.close(master)
    sh("busybox umount /dev/pts")


def signals():
    libc = ctypes.CDLL(None)
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    os.kill(os.getpid(), signal.SIGUSR2)
    signal.signal(signal.SIGALRM, lambda *_: None)
    timer = ctypes.c_void_p()
    libc.timer_create(time.CLOCK_MONOTONIC, None, ctypes.byref(timer))
    libc.timer_settime(timer, 0, struct.pack("4q", 0, 0, 0, 50_000_000), None)
    time.sleep(0.3)
    page = mmap.mmap(-1, 4096, flags=mmap.MAP_PRIVATE)
    page[0] = page[1]
    if not (child := os.fork()):
        # Python's handlers ask for the other stack, which here is unmapped.
        libc.sigaltstack(struct.pack("qiq", 4096, 0, 65536), None)
        os.kill(os.getpid(), signal.SIGALRM)
        os._exit(0)
    assert os.WTERMSIG(os.waitpid(child, 0)[1]) == signal.SIGSEGV
    first, second = socket.socketpair()
    os.writev(first.fileno(), [b"abc", b"de"])
    os.readv(second.fileno(), [bytearray(9)])
    sh("busybox ip link set lo promisc on; busybox ip link set lo promisc off")


def open_tunnel(name, address):
    file = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(file, 0x400454ca, struct.pack("16sH", name.encode(), 0x1001))
    sh(f"busybox ip addr add {address}/24 dev {name}; busybox ip link set {name} mtu 1000 up")
    return file


def packet(to, protocol=17, size=8, fragment=0, damage=0):
    head = struct.pack(">BBHHHBBH4s4s", 0x45, 0, 20 + size, 1, fragment, 9, protocol, 0, socket.inet_aton("10.1.0.2"), socket.inet_aton(to))
    total = sum(struct.unpack(">10H", head))
    return head[:10] + struct.pack(">H", (0xffff - total % 0xffff) ^ damage) + head[12:] + bytes(size)


def packets():
    """Prints by how much the kernel's own counters have grown."""
    # Two CPUs could both find that there is no memory pressure yet, and the kernel would count only one.
    os.sched_setaffinity(0, {0})
    before = counters()
    near, far = open_tunnel("near", "10.1.0.1"), open_tunnel("far", "10.2.0.1")
    put("/proc/sys/net/ipv4/ipfrag_time", 1)
    for data in packet("10.9.0.1"), packet("10.1.0.1", 253), packet("10.1.0.1", damage=1), packet("10.1.0.1", fragment=0x2000):
        os.write(near, data)
    put("/proc/sys/net/ipv4/ip_forward", 1)
    for data in packet("10.9.0.1"), packet("10.2.0.2"), packet("10.2.0.2", size=1200), packet("10.2.0.2", size=1200, fragment=0x4000):
        os.write(near, data)
    put("/proc/sys/net/ipv4/ip_forward", 0)

    socket.socket().connect_ex(("127.0.0.1", 9))
    server = socket.create_server(("127.0.0.1", 7070), backlog=0)
    client = socket.create_connection(("127.0.0.1", 7070))
    late = socket.socket()
    late.setblocking(False)
    late.connect_ex(("127.0.0.1", 7070))
    wait_for_count("Tcp:RetransSegs", before)
    late.close()
    accepted, _ = server.accept()
    accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 0)
    client.send(b"x")
    wait_for_count("TcpExt:DelayedACKs", before)
    limits = open("/proc/sys/net/ipv4/tcp_mem").read()
    put("/proc/sys/net/ipv4/tcp_mem", "1 2 100000")
    # Each CPU may keep a mebibyte out of the kernel's sum, which is more than an ordinary socket can hold.
    client.setsockopt(socket.SOL_SOCKET, SO_SNDBUFFORCE, 3 << 20)
    reader = threading.Thread(target=accepted.recv, args=[8_000_001, socket.MSG_WAITALL])
    threading.Timer(1, reader.start).start()
    client.sendall(bytes(8_000_000))
    reader.join()
    put("/proc/sys/net/ipv4/tcp_mem", limits)
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    for end in client, accepted, server:
        end.close()
    time.sleep(0.5)
    wait_for_count("Ip:ReasmTimeout", before)
    os.close(near)
    os.close(far)
    print(json.dumps({name: value - before.get(name, 0) for name, value in counters().items()}), flush=True)


globals()[sys.argv[1]](*sys.argv[2:])
