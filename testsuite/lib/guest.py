"""Debian's kernel under QEMU, for what must not touch this machine: modules, and probes of the whole system.

The guest sees this machine's /usr read-only, one shared folder, and an empty disk, /dev/vda. Scripts are compiled here, where that is fast,
and their bundles are run there. A guest of another machine sees that machine's /usr, which foreign.py unpacks."""
import dataclasses
import functools
import itertools
import lzma
import os
import pathlib
import re
import select
import shutil
import struct
import subprocess
import tempfile

import pytest

import foreign
from harness import BUILD, GUEST_MACHINE, MACHINE, SUITE, TIMEOUT, command, download_debs, made_once, output, unpack_debs, words
from needs import needs

SERIES = os.environ.get("TSCRIPT_GUEST_SERIES")  # such as 6.12, in place of Debian's default
FLAVOUR = os.environ.get("TSCRIPT_GUEST_FLAVOUR")  # of another machine's kernel, such as arm64-16k
MODULES = ["virtio_ring", "virtio", "virtio_pci_legacy_dev", "virtio_pci_modern_dev", "virtio_pci", "netfs", "fscache",
           "9pnet", "9pnet_virtio", "9p", "virtio_blk"]
GUEST_RUNTIMES = [pytest.param(f"guest-{runtime}", marks=needs("guest")) for runtime in ("bpf", "kmod")]
IN_THE_GUEST = pytest.mark.parametrize("in_kernel", GUEST_RUNTIMES, indirect=True)
WITH_WATCHPOINTS = pytest.mark.parametrize(
    "in_kernel", [GUEST_RUNTIMES[0], pytest.param("guest-kmod", marks=needs("guest", "x86_64"))], indirect=True)
TROUBLE = re.compile(r"WARNING:|BUG:|Oops|Call Trace|general protection|detected stall|soft lockup|Unpatched return|"
                     r"Call trace|Internal error")


@dataclasses.dataclass(frozen=True)
class Board:
    """How QEMU emulates a machine."""
    debian_name: str
    qemu: list
    console: str
    job_port: str  # the guest's name for the character device "jobs"


# By default it has BTI, and pointer authentication with a cipher that is quick to emulate. A cortex-a72 has neither, nor LSE's atomics.
ARM64_CPU = os.environ.get("TSCRIPT_GUEST_CPU", "max,pauth-impdef=on,sve=off")
BOARDS = {
    "x86_64": Board("amd64", ["qemu-system-x86_64", "-cpu", "max,la57=off", "-device", "isa-serial,index=1,chardev=jobs"],
                    "ttyS0", "ttyS1"),
    "arm64": Board("arm64", ["qemu-system-aarch64", "-M", "virt", "-cpu", ARM64_CPU, "-device", "pci-serial,chardev=jobs"],
                   "ttyAMA0", "ttyS0"),
}


def guest_release():
    flavour = BOARDS[MACHINE].debian_name
    if SERIES:
        return re.search(r"Depends: linux-headers-(\S+)", output("depends", f"linux-headers-{SERIES}-{flavour}", program="apt-cache"))[1]
    return re.search(r"linux-headers-(\S+)", output("-W", "-f", "${Depends}", f"linux-headers-{flavour}", program="dpkg-query"))[1]


def decompress_image(image):
    """By the x86 boot protocol. The payload ends with its plain size."""
    offset, size = struct.unpack_from("<II", image, 0x248)
    payload = image[(image[0x1f1] + 1) * 512 + offset:][:size - 4]
    program = "xz" if payload.startswith(b"\xfd7zXZ") else "zstd"
    return subprocess.run([program, "-dc"], input=payload, stdout=subprocess.PIPE, check=True).stdout


def move_headers(root, release, place):
    """Points the headers under `root` at `place`, where that folder is going to be."""
    folder = f"usr/src/linux-headers-{release}"
    link, makefile = root / f"lib/modules/{release}/build", root / folder / "Makefile"
    link.unlink()
    link.symlink_to(place.resolve() / folder)
    makefile.write_text(makefile.read_text().replace("/usr/src", f"{place.resolve()}/usr/src"))


def unpack_kernel(release):
    """The kernel's package is unpacked and never installed, so this machine's boot files stay as they are. The headers of a later
    series depend on that package, so they are unpacked too."""
    place, version = BUILD / "guest" / release, release.rpartition("-")[0]

    def unpack(folder):
        headers = [f"linux-headers-{release}", f"linux-headers-{version}-common", f"linux-kbuild-{version}"] if SERIES else []
        root = unpack_debs(folder, f"linux-image-{release}", *headers)
        if headers:
            move_headers(root, release, place)
        if MACHINE != "x86_64":
            return root
        # tscript reads the compressed image too, but that takes it a second each time.
        plain = root / f"usr/lib/debug/boot/vmlinux-{release}"
        plain.parent.mkdir(parents=True)
        plain.write_bytes(decompress_image((root / f"boot/vmlinuz-{release}").read_bytes()))
        return root
    return made_once(place, unpack)


def unpack_foreign_kernel(machine):
    """Returns its release and its folder. Its headers get this machine's kbuild tools, to build modules here."""
    flavour = FLAVOUR or BOARDS[machine].debian_name
    place = BUILD / "guest" / f"kernel-{SERIES or 'default'}-{FLAVOUR or machine}"

    def unpack(scratch):
        archive = foreign.Archive(BOARDS[machine].debian_name, scratch)
        needed = archive.with_dependencies(f"linux-headers-{SERIES}-{flavour}" if SERIES else f"linux-headers-{flavour}")
        headers = sorted(name for name in needed if re.match(r"linux-headers-\d+\.\d+\.", name))
        own, = [name for name in headers if name.endswith(flavour)]
        release = own.removeprefix("linux-headers-")
        download_debs(scratch, *(name for name in needed if name.startswith("linux-kbuild-")))
        root = archive.unpack(f"linux-image-{release}", *headers)
        move_headers(root, release, place)
        return root
    root = made_once(place, unpack)
    return next((root / "lib/modules").iterdir()).name, root


def copy_module(path, into):
    into.write_bytes(lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes())
    return into


def make_initramfs(kernel_root, system, folder):
    tree = folder / "initramfs"
    (tree / "bin").mkdir(parents=True)
    (tree / "modules").mkdir()
    shutil.copy(system / "bin/busybox", tree / "bin")
    shutil.copy(SUITE / "lib/guest-init", tree / "init")
    files = {path.name.split(".")[0]: path for path in kernel_root.rglob("*.ko*")}
    for number, name in enumerate(name for name in MODULES if name in files):
        copy_module(files[name], tree / "modules" / f"{number:02}-{name}.ko")
    subprocess.run("find . | /bin/busybox cpio -o -H newc >../initramfs.cpio 2>/dev/null", shell=True, cwd=tree, check=True)
    return folder / "initramfs.cpio"


class Guest:
    def __init__(self, shared, parallel=False, machine=GUEST_MACHINE, packages=foreign.FULL, checkout=None, qemu_options=(),
                 kernel_settings=()):
        """With its CPUs in parallel, QEMU can keep a stale translation of code that the kernel patches while the other
        CPU runs it, and then loops on a breakpoint that is gone. So by default they take turns.

        `packages` are what a guest of another machine has. `checkout` is a further folder to share, which the guest may cache."""
        self.board = board = BOARDS[machine]
        self.is_foreign = machine != MACHINE
        if self.is_foreign:
            self.release, self.root = unpack_foreign_kernel(machine)
            self.system, self.build = foreign.unpack_system(board.debian_name, packages), BUILD / machine
        else:
            self.release = guest_release()
            self.root = unpack_kernel(self.release)
            self.system, self.build = pathlib.Path("/"), BUILD
        self.headers = (self.root if SERIES or self.is_foreign else self.system) / f"lib/modules/{self.release}/build"
        # The options of tscript that compile for this guest, without and with the place of its kernel's files
        self.kernel_options = [*["-a", machine] * self.is_foreign, "-r", self.release]
        self.options = [*self.kernel_options, "--sysroot", self.root]
        self.folder = pathlib.Path(tempfile.mkdtemp(dir=shared))
        self.folder.chmod(0o755)
        self.numbers = itertools.count()
        self.log_seen = 0
        # The kernel panics if a timer tick is late as it boots, which on a busy host it may be.
        settings = f"console={board.console} loglevel=5 panic=-1 no_timer_check port={board.job_port} shared={shared} jobs={self.folder}"
        settings = " ".join([settings, *kernel_settings])
        shares = {"usr": f"{self.system / 'usr'},readonly=on", "shared": shared}
        if checkout:
            settings += f" checkout={checkout}"
            shares["checkout"] = checkout
        line = words(
            *board.qemu, "-accel", f"tcg,thread={'multi' if parallel else 'single'}", "-smp", 2, "-m", 2048, "-nic", "none",
            "-display", "none", "-monitor", "none", "-no-reboot", "-serial", f"file:{self.folder}/console", "-chardev", "stdio,id=jobs",
            "-kernel", self.root / "boot" / f"vmlinuz-{self.release}", "-initrd", make_initramfs(self.root, self.system, self.folder),
            "-append", settings, "-drive", "driver=null-co,read-zeroes=on,size=64M,if=virtio", *qemu_options)
        for tag, path in shares.items():
            line += ["-virtfs", f"local,path={path},mount_tag={tag},security_model=none,multidevs=remap"]
        # The kernel also patches itself as it boots, before anything of ours has run.
        for _ in range(3 if parallel else 1):
            self.qemu = subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            if greeting := self.read_line(TIMEOUT * 2):
                break
        assert greeting == "ready", "the guest does not boot:\n" + self.console()[-5000:]

    @functools.cached_property
    def tscript(self):
        return shutil.copy(self.build / "tscript", self.folder)

    @functools.cached_property
    def runner(self):
        return shutil.copy(self.build / "tscript-run", self.folder)

    @functools.cached_property
    def config(self):
        return dict(re.findall(r"^CONFIG_(\w+)=(.*)", (self.root / f"boot/config-{self.release}").read_text(), re.M))

    @property
    def inlines_page_copy(self):
        """Debian's builds of Linux 6.12 have no function wp_page_copy()."""
        return not self.release.startswith("6.1.")

    @property
    def has_fentry(self):
        """arm64's needs more of ftrace than Linux 6.1 has."""
        return "DYNAMIC_FTRACE_WITH_DIRECT_CALLS" in self.config

    def console(self):
        return (self.folder / "console").read_text(errors="replace")

    def read_line(self, seconds):
        """A guest that stays silent is stopped."""
        line = self.qemu.stdout.readline() if select.select([self.qemu.stdout], [], [], seconds)[0] else ""
        if not line:
            self.stop()
        return line.strip()

    def answer(self, seconds):
        line = self.read_line(seconds)
        assert line, "the guest does not answer:\n" + self.console()[-5000:]
        return line

    def submit(self, text, seconds):
        """Starts a shell script. Its output goes beside the file that this returns, and its status is the guest's next answer."""
        job = self.folder / str(next(self.numbers))
        job.write_text(text)
        print(seconds, job.name, file=self.qemu.stdin, flush=True)
        return job

    def shell(self, text, seconds=TIMEOUT):
        job = self.submit(text, seconds)
        status = int(self.answer(seconds + 20))
        assert job.with_suffix(".err").exists(), self.console()[-2000:]
        streams = [job.with_suffix(suffix).read_text(errors="replace") for suffix in (".out", ".err")]
        return subprocess.CompletedProcess(text, status, *streams)

    def compile(self, runtime, *arguments):
        name = self.folder / f"bundle-{next(self.numbers)}"
        return output("-w", f"--runtime={runtime}", *self.options, "-p4", "-m", name, *arguments,
                      env={**os.environ, "KCFLAGS": "-Wextra -Wno-unused-parameter -Wno-sign-compare -Wno-type-limits -Werror"}).strip()

    def run_bundle(self, bundle, *arguments):
        return self.shell(command(self.runner, bundle, *arguments))

    def load_modules(self, *names):
        """Debian's own, each with any options, and with those that they need. They stay loaded."""
        for name, _, options in (name.partition(" ") for name in names):
            if f"/{name}.ko" in next(self.root.rglob("modules.builtin")).read_text():
                continue
            path = copy_module(next(self.root.rglob(f"{name}.ko*")), self.folder / f"{name}.ko")
            self.load_modules(*filter(None, re.search(rb"\0depends=([^\0]*)", path.read_bytes())[1].decode().split(",")))
            assert not self.shell(f"test -e /sys/module/{name.replace('-', '_')} || busybox insmod {path} {options}").stderr

    def unpack(self, name, *packages):
        """Returns a folder with the files of these packages, for the guest's machine."""
        def fetch(scratch):
            if self.is_foreign:
                return foreign.Archive(self.board.debian_name, scratch).unpack(*packages)
            return unpack_debs(scratch, *packages)
        return made_once(BUILD / "guest" / f"{name}-{self.board.debian_name}", fetch)

    def check_log(self):
        log = self.console()
        fresh, self.log_seen = log[self.log_seen:], len(log)
        assert not TROUBLE.search(fresh), fresh

    def stop(self):
        self.qemu.kill()
        self.qemu.wait()
