"""LTTng's own tools, as the reference for ours, and programs that are written for its library.

The tools are unpacked and never installed, since their package starts a daemon for the whole machine."""
import contextlib
import os
import subprocess

from harness import BUILD, MACHINE, SUITE, TIMEOUT, TRIPLES, made_once, output, run, unpack_debs, wait_until, words

LIBRARIES = ["-Wl,--no-as-needed", "-llttng-ust", "-ldl"]
PROVIDER_HEADERS = f"-I{SUITE}/targets/lttng"
PROVIDER_FLAGS = [PROVIDER_HEADERS, *LIBRARIES]


def tools():
    def unpack(folder):
        needed = output("depends", "lttng-tools", program="apt-cache").split()
        return unpack_debs(folder, "lttng-tools", *{name for name in needed if name.startswith(("liblttng-ctl", "libkmod", "libpopt"))})
    return made_once(BUILD / "guest" / f"lttng-tools-{MACHINE}", unpack)


class Lttng:
    """One user's LTTng, with its sockets in `home`. Programs find it there through LTTNG_HOME or HOME.

    Root's daemon would serve the whole machine, so `options` are those of the fixture ordinary_user."""

    def __init__(self, home, options):
        self.home = home
        # The checkout may be closed to that user.
        self.root = home / "lttng-tools"
        output("-a", tools(), self.root, program="cp")
        self.root.chmod(0o755)
        libraries = self.root / "usr/lib" / TRIPLES[MACHINE]
        self.options = {name: value for name, value in options.items() if name != "program"}
        self.options["env"] = {"PATH": "/usr/bin:/bin", "HOME": str(home), "LD_LIBRARY_PATH": str(libraries),
                               "LTTNG_APP_SOCKET_TIMEOUT": str(TIMEOUT),
                               "LTTNG_CONSUMERD64_BIN": str(next(libraries.rglob("lttng-consumerd"))),
                               "LTTNG_SESSION_CONFIG_XSD_PATH": str(self.root / "usr/share/xml/lttng")}
        assert self.options.get("user", os.geteuid()) != 0

    def run(self, *arguments):
        return run("--no-sessiond", *arguments, program=self.root / "usr/bin/lttng", **self.options)

    def __call__(self, *arguments):
        result = self.run(*arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    @contextlib.contextmanager
    def serving(self, name, *arguments):
        with subprocess.Popen(words(self.root / "usr/bin" / name, *arguments), stdin=subprocess.DEVNULL, **self.options) as daemon:
            try:
                yield daemon
            finally:
                daemon.terminate()

    @contextlib.contextmanager
    def daemon(self):
        with self.serving("lttng-sessiond", "--quiet", "--no-kernel") as daemon:
            wait_until(lambda: daemon.poll() is not None or self.run("list").returncode == 0)
            assert daemon.poll() is None
            yield daemon
