"""The fixtures that any test can ask for, and the last line of a run."""
import os
import pathlib
import shutil
import subprocess
import tempfile

import pytest

pytest.register_assert_rewrite("harness", "guest", "workloads")

from guest import SERIES, Guest  # noqa: E402
from workloads import disk, observe, observe_received, workload  # noqa: E402, F401
from hosts import hosts  # noqa: E402, F401
from interpreters import python, ruby  # noqa: E402, F401
from harness import COMPILERS, NOBODY, ROOT, RUBY, SUITE, TSCRIPT, output, run, words  # noqa: E402


@pytest.fixture(scope="session")
def public_folder():
    """A folder that any user can read, which the checkout need not be."""
    with tempfile.TemporaryDirectory(prefix="tscript-") as folder:
        os.chmod(folder, 0o755)
        yield pathlib.Path(folder)


@pytest.fixture(scope="session")
def build_target(public_folder):
    def build(name, *flags, compiler="gcc"):
        source = next(SUITE.glob(f"targets/*/{name}.*"))
        program = public_folder / "".join((compiler, *flags)).replace("/", "_") / name
        if not program.exists():
            program.parent.mkdir(exist_ok=True)
            libraries = ["-lstdc++"] if source.suffix == ".cc" else []
            subprocess.run(words(COMPILERS[compiler], "-O2", "-D_GNU_SOURCE", "-pthread", *flags, "-o", program, source,
                                 *libraries), check=True)
        return program
    return build


@pytest.fixture(scope="session")
def hits(build_target):
    return build_target("hits")


@pytest.fixture(scope="session", params=["root", "ordinary"])
def as_user(request, public_folder):
    """Options for harness.run() that run tscript as root, or as a user without privilege."""
    if os.geteuid() != 0:
        if request.param == "root":
            pytest.skip("the tests are not running as root")
        return {}
    if request.param == "root":
        return {}
    return {"program": shutil.copy(TSCRIPT, public_folder), "user": NOBODY, "group": NOBODY, "extra_groups": [],
            "env": {"PATH": "/usr/bin:/bin", "HOME": "/nonexistent"}}


@pytest.fixture(scope="session")
def examples(public_folder):
    return shutil.copytree(ROOT / "examples", public_folder / "examples", dirs_exist_ok=True)


@pytest.fixture(scope="session")
def class_names():
    """Ruby hides FrozenCore even from ObjectSpace."""
    listing = output("-e", "puts ObjectSpace.each_object(Module).filter_map(&:name)", program=RUBY)
    return set(listing.split()) | {"RubyVM::FrozenCore"}


@pytest.fixture(scope="session")
def booted_guest(public_folder):
    machine = Guest(public_folder)
    yield machine
    machine.stop()


@pytest.fixture
def guest(booted_guest):
    yield booted_guest
    booted_guest.check_log()


@pytest.fixture(scope="session")
def host_bpf():
    verdict, = [line for line in run("doctor").stdout.splitlines() if line.startswith("bpf runtime")]
    if not verdict.endswith("yes"):
        pytest.skip(" ".join(verdict.split()))


@pytest.fixture(params=["host-bpf", "guest-bpf", "guest-kmod"])
def in_kernel(request):
    """Runs a script on a kernel runtime. On this machine, scripts must look only at their own command."""
    place, runtime = request.param.split("-")
    machine = request.getfixturevalue("guest" if place == "guest" else "host_bpf")

    def run_script(script, *run_options, compile_options=()):
        if place == "host":
            return run("-w", "--runtime=bpf", "-e", script, *compile_options, *run_options)
        return machine.run_bundle(machine.compile(runtime, "-e", script, *compile_options), *run_options)
    return run_script


def pytest_collection_modifyitems(items):
    """With another kernel in the guest, the tests that do not use it have nothing new to say."""
    if SERIES:
        items[:] = [item for item in items if "guest" in item.name or any("guest" in name for name in item.fixturenames)]


def pytest_unconfigure(config):
    if hasattr(config, "workerinput"):
        return
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    count = {kind: len(reporter.stats.get(kind, [])) for kind in ("passed", "failed", "error", "skipped")}
    skipped = f", {count['skipped']} skipped" if count["skipped"] else ""
    print(f"{count['passed']} passed, {count['failed'] + count['error']} failed{skipped}")
