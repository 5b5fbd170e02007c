"""The tapsets for language runtimes, against Debian's own packages."""
import dataclasses
import os
import re

import pytest

from harness import ROOT, RUBY, SUITE, attached, command, output, run, running
from needs import USER_AND_BPF, is_met, needs, require
from releases import debian

WORK = SUITE / "user/programs/workloads"
EXAMPLES = ROOT / "examples" / "runtimes"
PYTHON = "/usr/bin/python3"
JVM = os.path.realpath("/usr/bin/javac").removesuffix("/bin/javac")
# The oldest and newest that Debian has built with markers, and which release has each. "java" alone is this machine's.
BUILDS = {"php": ("bookworm", "8.2"), "php7.4": ("bullseye", "7.4"),
          "java17": ("bookworm", "17"), "java21": ("trixie", "21"), "java25": ("trixie", "25"), "java28": ("sid", "28")}
OTHER_PHPS = [pytest.param("php7.4", marks=pytest.mark.other_build)]
OTHER_JAVAS = [pytest.param(name, marks=pytest.mark.other_build) for name in BUILDS if name.startswith("java")]
JAVA_FLAGS = ["-XX:+DTraceMethodProbes", "-XX:+DTraceAllocProbes", "-XX:+DTraceMonitorProbes"]
PHP_ERROR = "tscript: warning: PHP 8.2 never fires its error marker\n"
COUNT_ALL = """global n probe process.provider("{}").mark("*") {{ n[$$provider . ":" . $$name]++ }}
               probe end {{ foreach (name+ in n) printf("= %s %d\\n", name, n[name]) }}"""


@dataclasses.dataclass
class Runtime:
    work: list
    file: str
    providers: str
    calls: str  # the aliases for entry and return, and then what names the function
    poke: str
    known: dict  # counts that follow from the workload's source
    varying: str = "^$"  # markers that fire more or less often from run to run
    version: str = ""


@pytest.fixture(scope="module")
def java_classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("java")
    output("-Xlint:all", "-Werror", "--release", 17, "-d", folder, WORK / "Work.java", program=f"{JVM}/bin/javac")
    return folder


def file_with_markers(stem, *interpreter):
    """The library of that name, or else the program. The interpreter is given code that prints its own mappings."""
    paths = re.findall(r" (/\S+)$", output(*interpreter[1:], program=interpreter[0]), re.M)
    return next((path for path in paths if os.path.basename(path).startswith(stem)), os.path.realpath(interpreter[0]))


def find_java(name):
    """The words that run it, the file with its markers, and its version."""
    require("java")
    if name == "java":
        return [f"{JVM}/bin/java"], f"{JVM}/lib/server/libjvm.so", re.search(r"\d+", output("--version", program=f"{JVM}/bin/java"))[0]
    codename, version = BUILDS[name]
    release, home = debian(codename, f"openjdk-{version}-jre-headless"), f"usr/lib/jvm/java-{version}-openjdk-amd64"
    return release.command(f"{home}/bin/java"), release.file(f"{home}/lib/server/libjvm.so"), version


@pytest.fixture(params=["ruby", "python", "php", "java", *OTHER_PHPS, *OTHER_JAVAS])
def runtime(request):
    if request.param == "ruby":
        file = file_with_markers("libruby", RUBY, "--disable-gems", "-e", 'puts File.read("/proc/self/maps")')
        return Runtime([RUBY, "--disable-gems", WORK / "work.rb"], file, "ruby",
                       "ruby.method.entry ruby.method.return classname methodname file", f"Widget poke {WORK}/work.rb",
                       {"ruby:raise": 100}, "gc__")
    if request.param == "python":
        file = file_with_markers("libpython", PYTHON, "-S", "-c", 'print(open("/proc/self/maps").read())')
        return Runtime(["env", "PYTHONHASHSEED=0", PYTHON, "-B", "-S", WORK / "work.py"], file, "python",
                       "python.function.entry python.function.return filename funcname", f"{WORK}/work.py poke", {})
    if request.param.startswith("php"):
        require("php-markers")
        codename, version = BUILDS[request.param]
        php = debian(codename, f"php{version}-cli").command(f"usr/bin/php{version}")
        return Runtime(["env", "USE_ZEND_DTRACE=1", *php, "-n", WORK / "work.php"], php[-1], "php",
                       "php.function.entry php.function.return classname scope funcname", "Widget :: poke",
                       {"php:function__entry": 1001, "php:exception__caught": 100, "php:request__startup": 1}, version=version)
    java, file, version = find_java(request.param)
    work = [*java, *JAVA_FLAGS, "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xint", "-cp",
            request.getfixturevalue("java_classes"), "Work"]
    return Runtime(work, file, "h[os]*", "hotspot.method_entry hotspot.method_return class method sig",
                   "Work poke (I)I", {"hotspot:gc__begin": 3, "hotspot:vm__init__end": 1},
                   "method__|monitor__|vmops|safepoint|park|thread__stop|initialization__(concurrent|required)", version)


def count_all(runtime, *options):
    result = run("-v", *options, "-e", COUNT_ALL.format(runtime.providers), "-c", command(*runtime.work))
    assert (result.returncode, "warning" in result.stderr.replace(PHP_ERROR, "")) == (0, False), result.stderr
    counts = {name: int(count) for name, count in re.findall(r"^= (\S+) (\d+)\n", result.stdout, re.M)}
    return counts, re.sub(r"^= .*\n", "", result.stdout, flags=re.M), result.stderr


def test_every_marker_is_armed_and_the_output_is_the_same(runtime):
    if runtime.providers == "ruby":
        require("ruby-markers")
    sites = output("-n", runtime.file, program="readelf").count("NT_STAPSDT")
    counts, printed, notes = count_all(runtime)
    assert f"{os.path.realpath(runtime.file)}: {sites} of {sites} sites can be armed" in notes
    assert printed == output(*runtime.work[1:], program=runtime.work[0])
    assert counts and counts.items() >= runtime.known.items()


@pytest.mark.parametrize("runtime", ["ruby", "python", "php", pytest.param("java", marks=pytest.mark.slow)], indirect=True)
def test_the_kernel_counts_the_same(runtime, host_bpf):
    """Uprobes are breakpoints, and share nothing with the patcher."""
    by_jumps, by_uprobes = ({name: count for name, count in count_all(runtime, choice)[0].items()
                             if not re.search(runtime.varying, name)} for choice in ("--runtime=user", "--runtime=bpf"))
    assert by_jumps == by_uprobes and len(by_jumps) >= 6


@pytest.mark.parametrize("choice", USER_AND_BPF)
def test_a_thousand_calls(runtime, choice):
    entry, leave, *variables = runtime.calls.split()
    name = f'sprintd(" ", {", ".join(variables)})'
    script = f"""global entries, returns probe {entry} {{ entries[{name}]++ }} probe {leave} {{ returns[{name}]++ }}
                 probe end {{ printdln(" ", entries["{runtime.poke}"], returns["{runtime.poke}"]) }}"""
    result = run(f"--runtime={choice}", "-DMAXERRORS=1000", "-e", script, "-c", command(*runtime.work))
    assert result.stdout.splitlines()[-1] == "1000 1000", result.stderr
    assert choice == "bpf" or (result.stderr, result.returncode) == ("", 0)


EXPECTED_LINES = {
    "python": [f"python.function.entry {WORK}/work.py poke 6", f"python.line {WORK}/work.py poke 9", "python.gc.start 2",
               "python.import.find.load.start hashlib", "python.import.find.load.done hashlib 1"],
    "php": [f"php.function.entry poke {WORK}/work.php 7 Widget ::", "php.exception.thrown RangeException",
            "php.exception.caught RangeException",
            f"php.compile.file.entry {WORK}/work.php {WORK}/work.php", f"php.request.startup {WORK}/work.php"],
    "h[os]*": [r"hotspot.class_loaded class_loaded Work \d+ 0 class_loaded\(class='Work',", r"hotspot.gc_begin gc_begin 1",
               r"hotspot.object_alloc object_alloc \d+ Work ", r"hotspot.thread_start thread_start helper \d+ \d+ 0",
               r"hotspot.monitor_wait monitor_wait 0 \d+ \d+ Work", r"hotspot.monitor_notify monitor_notify \d+ \d+ Work",
               r"hotspot.vmops_begin vmops_begin FULL_COLLECTION", r"hotspot.mem_pool_gc_end \w+ MarkSweepCompact Tenured Gen \d+",
               r"hotspot.method_compile_end \w+ C1 \S+ \S+ \(", r"hotspot.compiled_method_load \w+ \d+ \d+ \S+ \S+ \(",
               "hotspot.jni.entry FindClass$", "hotspot.vm_shutdown"],
}


@pytest.mark.parametrize("runtime", ["python", "php", "java", *OTHER_PHPS, *OTHER_JAVAS], indirect=True)
def test_every_alias_gives_its_variables(runtime):
    script = ""
    for line in output("-L", runtime.calls.split(".")[0] + ".**").splitlines():
        alias, *variables = [word.split(":")[0] for word in line.split()]
        script += f'probe {alias} {{ printdln(" ", "{alias}" {"".join(", " + name for name in variables)}) }}\n'
    result = run("-e", script, "-c", command(*[word for word in runtime.work if word not in ("-Xint", JAVA_FLAGS[0])]))
    warnings = {"python": 0, "php": runtime.version != "7.4", "h[os]*": 1 + (runtime.version == "17")}
    assert result.stderr.count("\n") == warnings[runtime.providers], result.stderr  # PHP_ERROR; the flag left out, and wrong sizes
    text = result.stdout
    assert (f"php.error careful {WORK}/work.php 23" in text) == (runtime.version == "7.4")
    operation = "SerialGCCollect" if runtime.version in ("25", "28") else "GenCollectFull"
    expected = [line.replace("FULL_COLLECTION", operation) for line in EXPECTED_LINES[runtime.providers]]
    assert [line for line in expected if not re.search("^" + line, text, re.M)] == []


@pytest.mark.parametrize("runtime, remedy", [("php", "USE_ZEND_DTRACE=1"), ("java", JAVA_FLAGS[0])], indirect=["runtime"])
def test_a_silent_marker_is_explained(runtime, remedy):
    script = f"global n probe {runtime.calls.split()[0]} {{ n++ }} probe end {{ println(n) }}"
    result = run("-e", script, "-c", command(*[word for word in runtime.work if word != remedy]))
    assert (result.stdout.split()[-1], result.returncode) == ("0", 0)
    assert result.stderr.count("warning") == 1 and remedy in result.stderr


@pytest.mark.parametrize("runtime, example, line", [
    ("ruby", "ruby-methods", r"1000 Widget#poke"), ("python", "python-calls", r"1000 +\d+  poke \("),
    ("php", "php-calls", r"1000 calls of Widget::poke\n.*\n +100 throws of RangeException"),
    ("java", "java-pauses", r"3 +\d+ +\d+  GenCollectFull")], indirect=["runtime"])
def test_the_example(runtime, example, line):
    assert re.search(rf"^ *{line}", output(EXAMPLES / f"{example}.tp", "-c", command(*runtime.work)), re.M)


def test_cxx_exceptions(build_target):
    assert output(EXAMPLES / "cxx-exceptions.tp", "-c", build_target("throws")) == "St11range_error: 1100 thrown, 1100 caught\n"


DIGITS = """global n, core probe ruby.cmethod.entry { n += methodname == "digits" && classname == "Integer"
                                                     if (isinstr(methodname, "core#")) core[classname]++ }
            probe end { println(n); foreach (name in core) log(name) }"""


@pytest.mark.parametrize("rubies, runs", [(2, 3), pytest.param(200, 1, marks=pytest.mark.soak),
                                          pytest.param(1, 200, marks=pytest.mark.soak)])
def test_attaching_to_a_ruby_that_has_collected_garbage(rubies, runs):
    for _ in range(rubies):
        with running(RUBY, WORK / "server.rb") as ruby:
            for _ in range(runs):
                with attached(DIGITS, ruby.pid) as tracer:
                    assert ruby.ask() == "done"
                assert (tracer.out, tracer.err) == ("1000\n" + "RubyVM::FrozenCore\n" * is_met("ruby-markers"), "")


@pytest.mark.parametrize("choice", USER_AND_BPF)
def test_method_markers_in_a_running_ruby(choice):
    script = 'global n probe ruby.method.entry, ruby.method.return { n += methodname == "poke" && line < 9 } probe end { println(n) }'
    with running(RUBY, WORK / "server.rb") as ruby:
        for _ in range(3):
            with attached(script, ruby.pid, arguments=[f"--runtime={choice}"]) as tracer:
                ruby.ask()
            assert (tracer.out, tracer.err, ruby.ask()) == ("2000\n", "", "done")


@needs("ruby-markers")
def test_rubys_event_hook_is_removed():
    program = """require "fiddle"; $stdout.sync = true; def f; end; puts "ready"
                 flags = Fiddle::Pointer.new(Fiddle::Handle::DEFAULT["ruby_vm_event_flags"])
                 (f; puts flags[0]) while $stdin.gets; puts :unharmed"""
    with running(RUBY, "-e", program) as ruby:
        with attached("probe ruby.method.entry { }", ruby.pid):
            assert ruby.ask() == str(0x18)
        assert ruby.ask() == "0"


def test_attaching_to_python():
    program = "import sys\ndef poke(): pass\nprint('ready')\nfor _ in sys.stdin: print(len([poke() for _ in range(1000)]))\n"
    script = 'global n probe python.function.entry { n += funcname == "poke" } probe end { println(n) }'
    with running(PYTHON, "-u", "-c", program + "print('unharmed')") as python:
        with attached(script, python.pid) as tracer:
            python.ask()
        assert (tracer.out, tracer.err) == ("1000\n", "")


@needs("java")
def test_attaching_to_java(tmp_path):
    (tmp_path / "Server.java").write_text("""class Server { public static void main(String[] a) throws Exception {
        System.out.println("ready"); while (System.in.read() >= 0) { System.gc(); System.out.println("done"); }
        System.out.println("unharmed"); } }""")
    script = """global n probe process.provider("h[os]*").mark("gc__begin") { n++; user_long(0x7000dead0000) }
                probe process.provider("hotspot_jni").mark("*") { } probe end { println(n) }"""
    with running(f"{JVM}/bin/java", "-XX:+UseSerialGC", "-Xmn256m", tmp_path / "Server.java") as java:
        for _ in range(2):
            with attached(script, java.pid) as tracer:
                java.ask(), java.ask()
            assert (tracer.out, tracer.err) == ("2\n", "")
