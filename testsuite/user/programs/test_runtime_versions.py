"""Each tapset on the oldest and newest builds that have markers of their own, live on each runtime and in a replay.

A workload prints facts about itself, which it has from its own runtime. A script must arrive at the same facts."""
import dataclasses
import pathlib
import re
import shutil

import pytest

from harness import BUILD, SUITE, command, made_once, output, run, succeeded
from needs import USER_AND_BPF, require
from releases import debian

RUBY = """
    global marked
    function here:long(file:string) { return isinstr(file, "/facts.rb") }
    function other:long(file:string) { return isinstr(file, "/nothing.rb") }
    probe ruby.raise { if (here(file)) facts[sprintd(" ", "raise", classname, line)]++ }
    probe ruby.object.create { if (classname == "Widget") facts[sprintd(" ", "object", classname, line)]++ }
    probe ruby.cmethod.entry { if (methodname == "digits") facts[sprintd(" ", "cmethod", classname, methodname, line)]++ }
    probe ruby.array.create { if (here(file) && size == 7) facts[sprintd(" ", "array", size, line)]++ }
    probe ruby.hash.create { if (here(file) && size > 4) facts[sprintd(" ", "hash", size, line)]++ }
    probe ruby.string.create { if (size == 4321) facts[sprintd(" ", "string", size, line)]++ }
    probe ruby.symbol.create { if (symbol == "Widget_made") facts[sprintd(" ", "symbol", symbol, line)]++ }
    probe ruby.require.*, ruby.find.require.* { if (other(requiredfile)) facts[sprintd(" ", substr(pn(), 5, 99), requiredfile, line)]++ }
    probe ruby.load.* { if (other(loadedfile)) facts[sprintd(" ", substr(pn(), 5, 99), loadedfile, line)]++ }
    probe ruby.parse.* { if (other(parsedfile)) facts[sprintd(" ", substr(pn(), 5, 99), parsedfile, parsedline)]++ }
    probe ruby.gc.mark.end { marked++ }
    probe end { facts[sprint("marked ", marked)]++ }"""
PYTHON = """
    global within, oldest
    probe python.audit {
        if (event == "facts.start" || event == "facts.end") within = !within
        if (event == "facts.middle") facts[sprintd(" ", "event", event, args)]++
    }
    probe python.gc.start { oldest = generation }
    probe python.gc.done { if (within) facts[sprintd(" ", "collection", oldest, collected)]++ }
    probe python.import.find.load.start { if (within) facts["importing " . modulename]++ }
    probe python.import.find.load.done { if (within) facts[sprintd(" ", "imported", modulename, found)]++ }"""
PHP = """
    probe php.function.* {
        if (funcname == "poke") facts[sprintd(" ", substr(pn(), 13, 99), classname, scope, funcname, filename, lineno)]++
    }
    probe php.exception.thrown { if (classname != "") facts["thrown " . classname]++ }
    probe php.exception.caught { facts["caught " . classname]++ }
    probe php.compile.file.entry { facts["compiling " . filename]++ }
    probe php.compile.file.return { facts["compiled " . openedpath]++ }
    probe php.request.* { facts[substr(pn(), 12, 99) . " " . filename]++ }"""
JAVA = """
    global full, last
    probe hotspot.thread_start { if (thread_name == "subject") facts[sprintd(" ", "thread", id, native_id, is_daemon)]++ }
    probe hotspot.object_alloc { if (class == "Facts") { facts[sprint("allocated by ", thread_id)]++; facts[sprint("size ", size)]++ } }
    probe hotspot.monitor_wait { if (class == "Facts") facts[sprintd(" ", "wait", thread_id, timeout)]++ }
    probe hotspot.gc_begin { full += is_full }
    probe hotspot.mem_pool_gc_end { if (pool == "Tenured Gen") last = sprintd(" ", "pool", initial, used, committed, max) }
    probe end { facts[sprint("full collections ", full)]++; facts[last]++ }"""
CXX = 'probe libstdcxx.* { facts[sprintd(" ", substr(pn(), 10, 99), object, type_info, type)]++ }'
JAVA_FLAGS = ["-XX:+DTraceAllocProbes", "-XX:+DTraceMonitorProbes", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xint"]
JAVA_SIZES = "tscript: warning: this JVM reports some allocations with a wrong size; OpenJDK 21 and later give the right one\n"
BUILDS = ["ruby 2.7 bullseye", "ruby 3.1 bookworm",
          "python 3.9 bullseye", "python 3.11 bookworm", "python 3.13 trixie", "python 3.15 sid",
          "php 7.4 bullseye", "php 8.2 bookworm",
          "java 8 conda-forge", "java 11 sid", "java 17 bookworm", "java 21 trixie", "java 25 trixie", "java 28 sid",
          "libstdc++ 10 bullseye", "libstdc++ 12 bookworm", "libstdc++ 16 sid"]


@dataclasses.dataclass
class Case:
    work: list
    probes: str
    has_wrong_sizes: bool = False

    @property
    def script(self):
        return f'global facts {self.probes} probe end {{ foreach (fact in facts) println("= ", fact) }}'

    def check(self, result, replayed=""):
        assert (result.returncode, result.stderr) == (0, JAVA_SIZES if self.has_wrong_sizes else "")
        lines = {line for line in (result.stdout + replayed).splitlines() if not (self.has_wrong_sizes and re.match("(= )?size ", line))}
        said = {line[2:] for line in lines if line.startswith("= ")}
        assert said == {line for line in lines if not line.startswith("= ")} and len(said) >= 3


def conda_java(version, public_folder):
    """Debian's OpenJDK 8 has no markers, and conda-forge's has."""
    require("conda-forge")

    def fetch(folder):
        output("create", "-qy", "--no-deps", "-p", folder / "jdk", "-c", "conda-forge", f"openjdk={version}", program="micromamba")
        return folder / "jdk" / "jre"
    copy = public_folder / f"conda-java-{version}"
    if not copy.exists():
        output("-a", made_once(BUILD / "releases" / f"conda-openjdk-{version}", fetch), copy, program="cp")
    return [copy / "bin/java"]


@pytest.fixture(scope="module")
def workloads(public_folder):
    return shutil.copytree(SUITE / "user/programs/workloads", public_folder / "facts", dirs_exist_ok=True)


@pytest.fixture(params=[pytest.param(build, marks=[] if build.endswith("bookworm") else pytest.mark.other_build) for build in BUILDS])
def case(request, public_folder, workloads, build_target):
    name, version, codename = request.param.split()

    def program(package, path):
        return debian(codename, package, public_folder).command(path)

    if name == "php":
        require("php-markers")
    if name == "ruby":
        return Case([*program(f"ruby{version}", f"usr/bin/ruby{version}"), "--disable-gems", workloads / "facts.rb"], RUBY)
    if name == "python":
        return Case([*program(f"python{version}", f"usr/bin/python{version}"), "-B", "-S", workloads / "facts.py"], PYTHON)
    if name == "php":
        php = program(f"php{version}-cli", f"usr/bin/php{version}")
        return Case(["env", "USE_ZEND_DTRACE=1", *php, "-n", workloads / "facts.php"], PHP)
    if name == "libstdc++":
        release = debian(codename, "libstdc++6", public_folder)
        # The program is built here, and needs a libc that is no older than this machine's.
        launch = ["env", f"LD_PRELOAD={release.file('usr/lib/*/libstdc++.so.6')}"] if codename == "bullseye" else release.loader()
        return Case([*launch, build_target("exception_facts")], CXX)
    require("java")
    if not (workloads / "Facts.class").exists():
        output("-Xlint:all,-options", "-Werror", "--release", 8, workloads / "Facts.java", program="/usr/bin/javac")
    java = (conda_java(version, public_folder) if codename == "conda-forge" else
            program(f"openjdk-{version}-jre-headless", f"usr/lib/jvm/java-{version}-openjdk-amd64/bin/java"))
    return Case([*java, *JAVA_FLAGS, "-cp", workloads, "Facts"], JAVA, has_wrong_sizes=int(version) <= 17)


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_live(case, runtime):
    case.check(run(f"--runtime={runtime}", "-e", case.script, "-c", command(*case.work)))


@pytest.fixture(scope="module")
def java_settings(booted_guest):
    """An installed JVM has them in /etc, which the guest does not share."""
    folder = booted_guest.folder / "etc"
    folder.mkdir()
    output("-a", *pathlib.Path("/etc").glob("java-*-openjdk"), folder, program="cp")
    succeeded(booted_guest.shell(f"ln -s {folder}/* /etc"))


@pytest.mark.slow
def test_in_a_module(guest, java_settings, case):
    case.check(guest.run_bundle(guest.compile("kmod", "-e", case.script), "-c", command(*case.work)))


def test_in_a_replay(case, tmp_path):
    events = ",".join(re.findall(r"\b(?:ruby|python|php|hotspot|libstdcxx)\.[\w.*]+", case.probes))
    recording = run("record", "-e", events, "-o", tmp_path / "trace", "-c", command(*case.work))
    case.check(recording, output("--replay", tmp_path / "trace", "-e", case.script))


@pytest.mark.parametrize("case", ["java 17 bookworm"], indirect=True)
def test_javas_bare_allocation_marker_replays_through_its_alias(case, tmp_path):
    """Such a trace does not keep the sizes of the arguments, which the alias asks for."""
    printed = output("record", "-e", "hotspot:object__alloc", "-o", tmp_path / "trace", "-c", command(*case.work))
    threads = output("--replay", tmp_path / "trace", "-e", "probe hotspot.object_alloc { println(thread_id) }")
    assert re.search(r"allocated by (\d+)", printed)[1] in threads.split()
