"""A name means what the dynamic loader made it mean in that process, and an exact name is no glob."""
import os
import pathlib
import shutil
import tempfile

import pytest

from harness import SUITE, attached, command, output, run, running, succeeded, trace
from needs import USER_AND_BPF, needs

SOURCES = SUITE / "targets/functions"
COUNT = "global n probe %s { n++ } probe end { println(n) }"
RESULTS = "global sum probe %s.return { sum += returnval() } probe end { println(sum) }"


@pytest.fixture
def folder(public_folder):
    path = pathlib.Path(tempfile.mkdtemp(dir=public_folder))
    path.chmod(0o755)
    return path


def library(path, step, *flags):
    """Its tick() gives `step`. It takes the place of an old file as an upgrade does."""
    path.parent.mkdir(exist_ok=True)
    output("-g", "-O1", "-shared", "-fPIC", f"-DSTEP={step}", *flags, "-o", f"{path}.new", SOURCES / "tick.c", program="gcc")
    os.rename(f"{path}.new", path)
    return path


def ticker(folder, *flags):
    output("-g", "-O1", "-D_GNU_SOURCE", "-o", folder / "ticker", SOURCES / "ticker.c", "-Wl,--no-as-needed", *flags, program="gcc")
    return folder / "ticker"


def linked(folder, *flags):
    return ticker(folder, f"-L{folder}", "-ltick", f"-Wl,-rpath,{folder}", *flags)


def ticks(script, *target, arguments=(), **options):
    """What the program's own tick() gave, and then the script's output."""
    lines = output(*arguments, "-e", script, "-c", command(*target), input="\n", **options).split()
    assert (lines[0], lines[2]) == ("ready", "unharmed")
    return int(lines[1]), int(lines[3])


@pytest.mark.parametrize("runtime", USER_AND_BPF)
@pytest.mark.parametrize("flags", [[], ["-fPIC"]], ids=["copied", "in place"])
def test_a_library_variable_that_the_program_uses(folder, flags, runtime):
    path = library(folder / "libtick.so", 1)
    script = f"""probe process("{path}").function("report") {{ printdln(" ", $verbosity, $settings->second, $unused_here, elsewhere()) }}
        function elsewhere() {{ return @var("verbosity", "{path}") }}"""
    output(f"--runtime={runtime}", "-o", folder / "seen", "-e", script, "-c", linked(folder, *flags))
    assert (folder / "seen").read_text() == "9 30 20 9\n"


@pytest.mark.parametrize("runtime", USER_AND_BPF)
@pytest.mark.parametrize("way", ["linked", "preloaded"])
def test_the_first_library_has_the_function(folder, way, runtime):
    library(folder / "libtick.so", 1)
    first = library(folder / "libfirst.so", 7)
    program = ticker(folder, f"-L{folder}", *(["-lfirst"] if way == "linked" else []), "-ltick", f"-Wl,-rpath,{folder}")
    env = {**os.environ, **({"LD_PRELOAD": str(first)} if way == "preloaded" else {})}
    script = RESULTS % 'process.function("tick")'
    assert ticks(script, program, arguments=[f"--runtime={runtime}"], env=env) == (7, 35)
    with running(program, env=env) as target, attached(script, target.pid, arguments=[f"--runtime={runtime}"]) as tracer:
        assert target.ask() == "7"
    assert tracer.out == "35\n"


@pytest.mark.parametrize("tag, expected", [("--enable-new-dtags", 2), ("--disable-new-dtags", 1)])
@pytest.mark.parametrize("point", ['process("libtick")', 'process.library("libtick*")', "process"])
def test_the_search_path(folder, tag, expected, point):
    """LD_LIBRARY_PATH comes after DT_RPATH, and before DT_RUNPATH."""
    library(folder / "libtick.so", 1)
    library(folder / "other/libtick.so", 2)
    program = ticker(folder, f"-L{folder}", "-ltick", f"-Wl,{tag},-rpath,$ORIGIN")
    env = {**os.environ, "LD_LIBRARY_PATH": str(folder / "other")}
    assert ticks(RESULTS % f'{point}.function("tick")', program, env=env) == (expected, 5 * expected)


def test_a_library_that_only_a_wrapper_chooses_is_named_without_ptrace(folder, host_bpf):
    path = library(folder / "libtick.so", 1)
    program = linked(folder)
    (folder / "copy").mkdir()
    shutil.copy(path, folder / "copy")
    library(folder / "other/libtick.so", 2)
    both = f"LD_LIBRARY_PATH={folder}/copy {program}; LD_LIBRARY_PATH={folder}/other {program}"
    result = run("--runtime=bpf", "-e", COUNT % f'process("{program}").library("libtick*").function("tick")', "-c", both, input="\n")
    assert f"{folder}/other/libtick.so, which is not probed" in result.stderr
    assert f"the copy {folder}/copy/libtick.so" in result.stderr or result.stdout.endswith("\n5\n")


def test_a_library_that_only_a_wrapper_chooses(folder):
    path = library(folder / "libtick.so", 1)
    program = linked(folder)
    script = COUNT % f'process("{program}").library("libtick*").function("tick")'
    (folder / "copy").mkdir()
    shutil.copy(path, folder / "copy")
    assert ticks(script, "env", f"LD_LIBRARY_PATH={folder}/copy", program) == (1, 5)
    other = library(folder / "other/libtick.so", 2)
    result = run("-e", script, "-c", command("env", f"LD_LIBRARY_PATH={folder}/other", program))
    assert result.returncode == 1 and f"loaded {other}, which is not probed, since the script was compiled for {path}" in result.stderr


@needs("root")
@pytest.mark.parametrize("runtime", USER_AND_BPF)
@pytest.mark.parametrize("point", ['process("PATH").function("tick")', 'process("libtick").function("tick")', 'process.function("tick")',
                                   'process.library("libtick*").mark("tick")'])
def test_a_library_that_has_been_replaced(folder, point, runtime):
    path = library(folder / "libtick.so", 1)
    with running(linked(folder)) as target:
        library(path, 2, "-O0")
        with attached(COUNT % point.replace("PATH", str(path)), target.pid, arguments=[f"--runtime={runtime}"]) as tracer:
            assert target.ask() == "1"
    assert (tracer.out, tracer.err) == ("5\n", "")


@pytest.mark.parametrize("way", ["memory", "undumpable", "undumpable child"])
def test_a_library_that_is_hard_to_see(folder, way, as_user):
    path = library(folder / "libtick.so", 1)
    assert ticks(COUNT % 'process.mark("tick")', ticker(folder, "-DOPENS"), path, way, **as_user) == (1, 5)


def test_a_library_that_cannot_be_opened_is_named(folder, as_user):
    path = library(folder / "libtick.so", 1)
    script = COUNT % 'process.mark("tick") ?'
    result = run("-e", script, "-c", command(ticker(folder, "-DOPENS"), path, "undumpable memory"), input="\n", **as_user)
    if os.geteuid() == 0 and not as_user:
        assert succeeded(result).endswith("unharmed\n5\n")
    else:
        assert "libtick.so (deleted), which is not probed, since only root can open it" in result.stderr


@pytest.mark.parametrize("flags", [["-g"], []], ids=["debuginfo", "symbols"])
def test_names_with_the_characters_of_a_glob(build_target, flags):
    calls = {"geo::Grid::operator*": 1, "geo::Grid::operator*=": 2, "geo::Grid::operator[]": 8, "geo::Grid::put(char const*)": 16,
             "geo::Grid::put(char const**)": 32, "geo::Grid::put": 48, "Grid::put": 48, "geo::Grid::op*": 15, "geo::twice": 192,
             "twice<long>": 128, "geo::twice<int>(int)": 64, "geo::Grid::put(char*)": 48}
    script = "global n " + "".join(f'probe process.function("{name}") {{ n["{name}"]++ }}' for name in calls)
    assert sorted(trace(script, build_target("operators", *flags)).splitlines()) == sorted(f'n["{name}"]={n}' for name, n in calls.items())
