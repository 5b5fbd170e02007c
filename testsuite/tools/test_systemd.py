"""The template unit. No systemd is booted: its own checker reads the unit, and the tests set up what the unit asks for."""
import collections
import contextlib
import os
import shlex
import signal
import socket

import pytest

from harness import NOBODY, ROOT, TIMEOUT, children, command, controller_of, make, output, run, running, start, wait_until
from needs import needs, own_namespace

UNIT = ROOT / "packaging/tscript@.service"
SPECIFIERS = {"%i": "calls", "%C": "/var/cache", "%L": "/var/log", "%t": "/run"}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    stage = tmp_path_factory.mktemp("stage")
    make("install", f"DESTDIR={stage}")
    return stage / "usr/local"


def as_installed(prefix, *steps):
    """The words for unshare to run the steps with the prefix in /usr/local, and with nothing of this machine's in /run."""
    first = [command("mount", "--bind", prefix, "/usr/local"), command("mount", "-t", "tmpfs", "none", "/run")]
    return [*own_namespace("mount"), "sh", "-ec", "\n".join([*first, *steps])]


def test_systemd_finds_no_fault(prefix):
    """It exits with 0 after a setting that it ignores, so it must also say nothing."""
    assert output(*as_installed(prefix, "systemd-analyze verify --man=no tscript@calls.service"), program="unshare") == ""
    result = run(*as_installed(prefix, "mount -t tmpfs none /usr/local/bin", "systemd-analyze verify --man=no tscript@calls.service"),
                 program="unshare")
    assert result.returncode == 1 and "tscript is not executable" in result.stderr


def settings():
    text = UNIT.read_text()
    for specifier, value in SPECIFIERS.items():
        text = text.replace(specifier, value)
    found = collections.defaultdict(list)
    for name, _, value in (line.partition("=") for line in text.splitlines() if line[:1].isalpha()):
        found[name] += shlex.split(value)
    return found


@contextlib.contextmanager
def instance(prefix, folder, script, options):
    """Starts tscript@calls with the unit's capabilities, variables and folders, all of which are below `folder`. All else is read-only."""
    unit = settings()
    assert (unit["Type"], unit["ProtectSystem"], unit["NoNewPrivileges"]) == (["notify"], ["strict"], ["yes"])
    (folder / "etc/tscript").mkdir(parents=True)
    (folder / "etc/tscript/calls.tp").write_text(script)
    steps = [command("mount", "-t", "overlay", "-o", f"lowerdir={folder}/etc:/etc", "none", "/etc")]
    for kind, specifier in (("Cache", "%C"), ("Logs", "%L"), ("Runtime", "%t")):
        (folder / kind / unit[f"{kind}Directory"][0]).mkdir(parents=True)
        steps.append(command("mount", "--bind", folder / kind, SPECIFIERS[specifier]))
    steps += [command("mount", "--rbind", "-o", "ro", path, path) for path in unit["ReadOnlyPaths"]]
    steps += ["mount -t tmpfs none /tmp", "mount -o remount,bind,ro /", command("cd", *unit["WorkingDirectory"])]
    capabilities = ",+".join(["-all", *(name.removeprefix("CAP_").lower() for name in unit["CapabilityBoundingSet"])])
    words = [piece for word in unit["ExecStart"] for piece in (options if word == "$OPTIONS" else [word])]
    steps.append(command("exec", "setpriv", "--no-new-privs", "--bounding-set", capabilities, "env", "-i", "PATH=/usr/local/bin",
                         "NOTIFY_SOCKET=/run/notify", *unit["Environment"], *words))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(folder / "Runtime/notify"))
        manager.settimeout(TIMEOUT)
        with start("--ipc", *as_installed(prefix, *steps), program="unshare", umask=int(unit["UMask"][0], 8)) as process:
            try:
                assert manager.recv(100) == b"READY=1\n"
                yield controller_of(process)
            finally:
                # KillMode=control-group
                for main in children(process.pid):
                    for pid in [*children(main), main]:
                        os.kill(pid, signal.SIGTERM)
                assert (*process.communicate(), process.returncode) == ("", "", 0)


@needs("root")
@pytest.mark.parametrize("runtime", ["user", pytest.param("bpf", marks=needs("bpf", "uprobes"))])
def test_start_reload_and_stop(runtime, prefix, build_target, tmp_path):
    """The target is another user's, and its program is in a /tmp that the service cannot see."""
    log = tmp_path / "Logs/tscript/calls.log"
    with running(build_target("busy"), 0, user=NOBODY, group=NOBODY) as target:
        target.ask("look")
        before = target.ask("look")
        script = 'global n; probe process.mark("asked") { n++ } probe begin { log("first") } probe end { println(n) }'
        with instance(prefix, tmp_path, script, ["-x", target.pid, "-o", log.name, f"--runtime={runtime}"]) as main:
            assert target.ask("fire") == "fired"
            log.rename(tmp_path / "rotated")
            program, *arguments = [word.replace("${MAINPID}", str(main)) for word in settings()["ExecReload"]]
            output(*arguments, program=program)
            wait_until(log.exists)
        assert target.ask("look").split(", ")[:2] == before.split(", ")[:2]
    assert ((tmp_path / "rotated").read_text(), log.read_text(), log.stat().st_mode & 0o777) == ("first\n", "3000\n", 0o600)
    assert os.listdir(tmp_path / "Cache/tscript")


@pytest.mark.parametrize("is_booted", [False, True])
def test_the_debian_package_tells_systemd(is_booted, tmp_path):
    """systemctl is a stand-in that prints its arguments."""
    (tmp_path / "systemctl").symlink_to("/bin/echo")
    steps = ["mount -t tmpfs none /run", *["mkdir -p /run/systemd/system"] * is_booted]
    for script, action in map(str.split, ["postinst configure", "prerm upgrade", "postrm upgrade", "prerm remove", "postrm remove"]):
        steps.append(command("env", f"PATH={tmp_path}", f"DPKG_MAINTSCRIPT_NAME={script}", ROOT / "packaging/maintainer-script", action))
    said = output(*own_namespace("mount"), "sh", "-ec", "\n".join(steps), program="unshare")
    assert said == "daemon-reload\nstop tscript@*.service\ndaemon-reload\n" * is_booted
