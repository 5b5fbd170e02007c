"""The fixtures that any test can ask for, the check of its needs, and the last line of a run."""
import os
import pathlib
import re
import shutil
import subprocess
import tempfile

import pytest

pytest.register_assert_rewrite("harness", "guest", "workloads")

from guest import GUEST_RUNTIMES, Guest  # noqa: E402
from workloads import disk, observe, observe_received, workload  # noqa: E402, F401
from hosts import hosts  # noqa: E402, F401
from interpreters import python, ruby  # noqa: E402, F401
from harness import COMPILERS, NOBODY, ROOT, RUBY, SUITE, TSCRIPT, output, run, words  # noqa: E402
from machines import IS_CROSS, compiler_command  # noqa: E402
from needs import NEEDS, needs, needs_of, require, unmet  # noqa: E402

# The marks that take a test out of the default part of the suite, and the part that it is in then. The first that it has counts.
PARTS = {"soak": "soak", "other_build": "interpreters", "cpython": "cpython", "arm64": "arm64", "slow": "slow"}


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
            subprocess.run(words(*compiler_command(COMPILERS.get(compiler, compiler)), "-O2", "-D_GNU_SOURCE", "-pthread", *flags,
                                 "-o", program, source, *libraries), check=True)
        return program
    return build


@pytest.fixture(scope="session")
def build_go(public_folder):
    def build(name, *flags):
        program = public_folder / re.sub(r"\W", "_", "".join(("go", *flags))) / name
        if not program.exists():
            output("build", *flags, "-o", program, next(SUITE.glob(f"targets/*/{name}.go")), program="go", timeout=None,
                   env={**os.environ, "GOCACHE": str(public_folder / "go-cache"), "GOPROXY": "off", "CGO_ENABLED": "0"})
        return program
    return build


@pytest.fixture(scope="session")
def hits(build_target):
    return build_target("hits")


@pytest.fixture(scope="session")
def ordinary_user(public_folder):
    """Options for harness.run() that run tscript as a user without privilege."""
    if os.geteuid() != 0:
        return {}
    return {"program": shutil.copy(TSCRIPT, public_folder), "user": NOBODY, "group": NOBODY, "extra_groups": [],
            "env": {"PATH": "/usr/bin:/bin", "HOME": "/nonexistent"}}


@pytest.fixture(scope="session", params=[pytest.param("root", marks=needs("root")), "ordinary"])
def as_user(request):
    """The same, and then none, for root."""
    return {} if request.param == "root" else request.getfixturevalue("ordinary_user")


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


@pytest.fixture
def kernel_variables(guest):
    """Asked for by a test that finds a variable of the guest's kernel by its name."""
    if "KALLSYMS_ALL" not in guest.config:
        unmet("the guest's kernel does not list its variables; Linux 6.12 does")


@pytest.fixture(scope="session")
def host_bpf():
    """Asked for by a test that loads BPF programs on this machine."""
    require("bpf")


@pytest.fixture(params=[pytest.param("host-bpf", marks=needs("bpf")), *GUEST_RUNTIMES])
def in_kernel(request):
    """Runs a script on a kernel runtime. On this machine, scripts must look only at their own command."""
    place, runtime = request.param.split("-")
    machine = request.getfixturevalue("guest") if place == "guest" else None

    def run_script(script, *run_options, compile_options=()):
        if place == "host":
            return run("-w", "--runtime=bpf", "-e", script, *compile_options, *run_options)
        return machine.run_bundle(machine.compile(runtime, "-e", script, *compile_options), *run_options)
    return run_script


def pytest_addoption(parser):
    parser.addoption("--part", choices=["default", *PARTS.values(), "all"], default="default", help="the part of the suite to run")
    parser.addoption("--needing", choices=NEEDS, help="run only the tests that have this need")


def part_of(item):
    return next((part for mark, part in PARTS.items() if item.get_closest_marker(mark)), "default")


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        if IS_CROSS and ("guest" not in needs_of(item) or "native-guest" in needs_of(item)):
            return False
        return config.getoption("needing") in [None, *needs_of(item)] and config.getoption("part") in ("all", part_of(item))

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    require(*needs_of(item))


def pytest_unconfigure(config):
    if hasattr(config, "workerinput"):
        return
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    count = {kind: len(reporter.stats.get(kind, [])) for kind in ("passed", "failed", "error", "skipped")}
    # A failure's own report can be long, and a log may keep only its end.
    for report in reporter.stats.get("failed", []) + reporter.stats.get("error", []):
        reasons = [line for line in report.longreprtext.splitlines() if line.startswith("E ")]
        print("FAILED", report.nodeid, *(line[:300] for line in reasons[:6]), sep="\n    ")
    skipped = f", {count['skipped']} skipped" if count["skipped"] else ""
    print(f"{count['passed']} passed, {count['failed'] + count['error']} failed{skipped}")
