"""This release of Debian for another machine, unpacked and never installed."""
import concurrent.futures
import os
import pathlib
import pwd
import re
import subprocess
import sys
import zlib

from harness import BUILD, NOBODY, made_once, words

# A shell, Ruby and the libraries of tscript. Those of Zydis have another name in each release.
SMALL = ["busybox-static", "bash", "dash", "coreutils", "util-linux", "mount", "grep", "sed", "mawk", "findutils", "diffutils", "hostname",
         "libc-bin", "ruby", "libdw1", "libzydis-dev"]
# What it takes to run the tests themselves there
FULL = [*SMALL, "libbabeltrace2-0", "libmicrohttpd12",
        "python3-pytest", "python3-pytest-xdist", "python3-greenlet", "make", "gcc", "g++", "libc6-dev", "clang-19", "musl-tools",
        "systemtap-sdt-dev", "systemtap-doc", "lld-19", "binutils", "dwz", "libc6-dbg", "gdb", "strace", "time", "procps", "iproute2",
        "libcap2-bin", "bpftool", "openssl", "xz-utils", "zstd", "gzip", "tar", "php-cli", "postgresql", "golang-go", "rustc",
        "libclang-rt-19-dev", "python3-dbg", "babeltrace2", "debuginfod", "llvm-19", "linux-headers-{machine}"]
# The links that the packages' scripts would make
ALTERNATIVES = {"awk": "mawk", "cc": "gcc", "c++": "g++", "which": "which.debianutils", "php": "php[0-9]*"}
USERS = {"root": 0, "tester": 1000, "nobody": NOBODY}


def this_release():
    return re.search(r"^VERSION_CODENAME=(\w+)", pathlib.Path("/etc/os-release").read_text(), re.M)[1]


class Archive:
    """Debian's packages for a machine, through an apt that keeps its state in a scratch folder."""

    def __init__(self, machine, scratch):
        self.scratch = scratch
        (scratch / "lists/partial").mkdir(parents=True)
        (scratch / "status").touch()
        settings = {"Dir::State": scratch, "Dir::State::status": scratch / "status", "Dir::Cache": scratch, "Acquire::Languages": "none",
                    "APT::Architecture": machine, "APT::Architectures::": machine,
                    "APT::Sandbox::User": pwd.getpwuid(os.geteuid()).pw_name}
        self.options = [f"-o{name}={value}" for name, value in settings.items()]
        self.apt("-qq", "--error-on=any", "update")

    def apt(self, *arguments):
        return subprocess.check_output(["apt-get", *self.options, *arguments], cwd=self.scratch, text=True)

    def with_dependencies(self, *names):
        return re.findall(r"^Inst (\S+)", self.apt("--simulate", "--no-install-recommends", "install", *names), re.M)

    def unpack(self, *names):
        """Returns a folder with the files of these packages, and of any other that is in the scratch folder."""
        root = self.scratch / "root"
        for folder in ("bin", "sbin", "lib"):
            (root / "usr" / folder).mkdir(parents=True)
            (root / folder).symlink_to(f"usr/{folder}")
        self.apt("-qq", "download", *names)
        extract = 'dpkg-deb --fsys-tarfile "$0" | tar -x --keep-directory-symlink --exclude=./usr/share/locale'
        with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lambda package: subprocess.run(["bash", "-o", "pipefail", "-c", extract, package], cwd=root, check=True),
                          self.scratch.glob("*.deb")))
        return root


def configure(root):
    """Does what the tests need of the packages' scripts, which cannot run here."""
    programs = root / "usr/bin"
    for name, pattern in ALTERNATIVES.items():
        for path in programs.glob(pattern):
            if not (programs / name).is_symlink():
                (programs / name).symlink_to(path.name)
    homes = {name: "/nonexistent" if name == "nobody" else f"/home/{name}" for name in USERS}
    (root / "etc/passwd").write_text("".join(f"{name}:x:{number}:{number}::{homes[name]}:/bin/bash\n" for name, number in USERS.items()))
    (root / "etc/group").write_text("".join(f"{name}:x:{number}:\n" for name, number in USERS.items()))
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
    # The guest sees only /usr.
    (root / "etc").rename(root / "usr/guest-etc")
    if modules := list(root.glob("usr/lib/python3*")):
        subprocess.run(words(sys.executable, "-m", "compileall", "-qq", "-j0", "-s", root, "-p", "/", *modules))


def unpack_system(machine, packages):
    def unpack(scratch):
        archive = Archive(machine, scratch)
        names = archive.with_dependencies(*(name.format(machine=machine) for name in packages))
        root = archive.unpack(*names)
        (root / "etc/unpacked-packages").write_text("".join(f"{this_release()} {name}\n" for name in names))
        configure(root)
        return root
    return made_once(BUILD / "guest" / f"{machine}-{zlib.crc32(' '.join(packages).encode()):08x}", unpack)
