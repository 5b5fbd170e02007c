"""A real sshd on loopback, with its own keys and accounts in a private mount namespace.

Pass `env=hosts.env` to tscript, and `--remote` one of these:

    here             root, with this machine's files
    one, two, three  ordinary users, each shut in a folder that has busybox and nothing else: not even a C library
    admin            the same with sudo and its libraries, which asks for no password
    careful          the same, and sudo asks for PASSWORD
    down             a port that refuses connections

Debian's sshd and sudo are unpacked and never installed, so this machine's accounts and services stay as they are."""
import os
import pathlib
import re
import shutil
import socket
import subprocess
import sys
import tempfile

import pytest

from harness import BUILD, SUITE, command, made_once, output, run, unpack_debs, wait_until

PASSWORD = "open $esame"
USERS = {name: 61001 + number for number, name in enumerate(["one", "two", "three", "admin", "careful"])}
TOOLS = "sh uname id mkdir chmod rm head cat echo printf sleep true false tr ls env".split()


def unpack_packages():
    def unpack(folder):
        root = unpack_debs(folder, "openssh-server", "sudo")
        (root / "usr/bin/sudo").chmod(0o755)
        return root
    return made_once(BUILD / "guest" / "sshd-and-sudo", unpack)


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def copy_libraries(program, root):
    """Those that it loads from this machine, to the same paths under `root`."""
    for path in re.findall(r"(/\S+) \(0x", run(program, program="ldd").stdout):
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path[1:])


def faulty(fault):
    """A command for --remote-shell that damages what comes back."""
    return command(sys.executable, "-B", SUITE / "lib/faulty_host.py", fault)


class Hosts:
    def __init__(self, folder):
        self.folder = folder
        self.packages = unpack_packages()
        self.refuser = socket.socket()
        self.refuser.bind(("127.0.0.1", 0))
        with socket.socket() as finder:
            finder.bind(("127.0.0.1", 0))
            self.port = finder.getsockname()[1]
        for key in ("host-key", "user-key"):
            output("-q", "-t", "ed25519", "-N", "", "-f", folder / key, program="ssh-keygen")
        self.write_accounts()
        for user in USERS:
            self.make_root(user)
        self.write_settings()
        self.env = {**os.environ, "PATH": f"{folder}/bin:{os.environ['PATH']}"}
        self.shell = command("ssh", "-F", folder / "ssh_config")
        self.server = subprocess.Popen(["unshare", "--mount", "--propagation", "private", "sh", "-e", "start"], cwd=folder)
        wait_until(lambda: self.server.poll() is not None or "Server listening" in self.log())
        assert self.server.poll() is None, self.log()

    def root(self, user):
        """The folder that is / to this user."""
        return self.folder / "roots" / user

    def log(self):
        return (self.folder / "log").read_text()

    def write_accounts(self):
        accounts = {"root": 0, "sshd": 61000, **USERS}
        secret = output("passwd", "-1", PASSWORD, program="openssl").strip()
        write_files(self.folder / "etc", {
            "passwd": "".join(f"{name}:x:{uid}:{uid}::{'/home' if uid else '/run/home'}:/bin/sh\n"
                              for name, uid in accounts.items()) + "nobody:x:65534:65534::/:/bin/false\n",
            "group": "".join(f"{name}:x:{uid}:\n" for name, uid in accounts.items()),
            "shadow": "".join(f"{name}:{secret if name == 'careful' else '*'}:19000::::::\n"
                              for name in accounts)})

    def make_root(self, user):
        root = self.root(user)
        shutil.copytree(self.folder / "etc", root / "etc")
        for name in ("bin", "dev", "proc", "sys", "tmp", "home", "opt"):
            (root / name).mkdir()
        (root / "tmp").chmod(0o1777)
        os.chown(root / "home", USERS[user], USERS[user])
        shutil.copy("/bin/busybox", root / "bin")
        for tool in TOOLS:
            (root / "bin" / tool).symlink_to("busybox")
        if user in ("admin", "careful"):
            self.add_sudo(root)

    def add_sudo(self, root):
        shutil.copytree(self.packages / "usr/libexec/sudo", root / "usr/libexec/sudo")
        shutil.copy(self.packages / "usr/bin/sudo", root / "bin")
        (root / "bin/sudo").chmod(0o4755)
        modules = [f"/lib/x86_64-linux-gnu/security/pam_{name}.so" for name in ("unix", "permit")]
        # Debian 13's pam_unix has this program check a password.
        (root / "usr/sbin").mkdir(parents=True, exist_ok=True)
        checker = shutil.copy("/usr/sbin/unix_chkpwd", root / "usr/sbin")
        for program in [checker, root / "bin/sudo", root / "usr/libexec/sudo/sudoers.so", *modules]:
            copy_libraries(program, root)
        for module in modules:
            shutil.copy(module, root / "opt")
        write_files(root / "etc", {
            "sudoers": "Defaults !fqdn, !lecture, !syslog, env_reset, use_pty, secure_path=/bin\n"
                       "admin ALL=(ALL) NOPASSWD: ALL\ncareful ALL=(ALL) ALL\n",
            "nsswitch.conf": "".join(f"{name}: files\n" for name in ("passwd", "group", "shadow", "hosts")),
            "hosts": f"127.0.0.1 localhost {socket.gethostname()}\n",
            "pam.d/sudo": "auth required /opt/pam_unix.so nodelay\naccount required /opt/pam_permit.so\n"
                          "session required /opt/pam_permit.so\n"})
        (root / "etc/sudoers").chmod(0o440)

    def write_settings(self):
        folder = self.folder
        # From OpenSSH 9.8 on, sshd hands each connection to further programs.
        parts = "".join(f"Sshd{path.name.removeprefix('sshd-')}Path {path}\n" for path in self.packages.glob("usr/lib/openssh/sshd-*"))
        write_files(folder, {
            "log": "",
            "sshd_config": f"""{parts}ListenAddress 127.0.0.1:{self.port}
                HostKey {folder}/host-key
                AuthorizedKeysFile /run/user-key.pub
                AuthenticationMethods publickey
                StrictModes no
                PidFile none
                UsePAM no
                DisableForwarding yes
                MaxStartups 100
                Match User *,!root
                    ChrootDirectory /run/roots/%u
                """,
            "known_hosts": "target " + (folder / "host-key.pub").read_text(),
            "ssh_config": "".join(f"Host {name}\nUser {name}\n" for name in USERS) + f"""Host down
                Port {self.refuser.getsockname()[1]}
                Host *
                User root
                HostName 127.0.0.1
                Port {self.port}
                HostKeyAlias target
                UserKnownHostsFile {folder}/known_hosts
                IdentityFile {folder}/user-key
                IdentityAgent none
                KexAlgorithms curve25519-sha256
                BatchMode yes
                """,
            "bin/ssh": f'#!/bin/sh\nexec {command(shutil.which("ssh"), "-F", folder / "ssh_config")} "$@"\n',
            "start": f"""mount -t tmpfs -o mode=755 none /run
                mkdir /run/sshd /run/roots /run/home
                cp user-key.pub /run
                for file in passwd group shadow; do mount --bind etc/$file /etc/$file; done
                mount --bind roots /run/roots
                mount -o remount,bind,suid,exec /run/roots
                for root in /run/roots/*; do for part in dev proc sys; do mount --rbind /$part $root/$part; done; done
                exec {command(self.packages / "usr/sbin/sshd", "-D", "-f", folder / "sshd_config", "-E", folder / "log")}
                """})
        (folder / "bin/ssh").chmod(0o755)

    def stop(self):
        self.server.terminate()
        self.server.wait()
        self.refuser.close()


@pytest.fixture(scope="session")
def hosts():
    with tempfile.TemporaryDirectory(prefix="tscript-hosts-") as folder:
        mask = os.umask(0o022)
        machines = Hosts(pathlib.Path(folder))
        os.umask(mask)
        yield machines
        machines.stop()
