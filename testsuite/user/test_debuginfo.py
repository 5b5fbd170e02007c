"""Finding separate debuginfo, and refusing damaged files."""
import os
import pathlib
import random
import re
import shutil
import subprocess

import pytest

from harness import TSCRIPT, failure, output, run, words
from needs import own_namespace

SCRIPT = 'probe process("%s").function("handle") { println("seen ", $request->origin->y) }'


def tool(*arguments, **options):
    return subprocess.run(words(*arguments), check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture
def program(build_target, tmp_path):
    return pathlib.Path(shutil.copy(build_target("variables", "-g"), tmp_path / "program"))


def split(program, debug_file, *options):
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    tool("objcopy", "--only-keep-debug", "--compress-debug-sections", program, debug_file)
    tool("objcopy", "--strip-all", *options, program)
    return debug_file


def by_build_id(program, folder):
    digits = re.search(r"Build ID: (\w+)", tool("readelf", "-n", program))[1]
    return folder / ".build-id" / digits[:2] / f"{digits[2:]}.debug"


def is_found(program, **settings):
    return "seen -2\n" in output("-e", SCRIPT % program, "-c", program, env={**os.environ, **settings})


@pytest.mark.parametrize("name", ["program.debug", ".debug/program.debug"])
def test_debuglink(program, name):
    split(program, program.parent / name, f"--add-gnu-debuglink={program.parent / name}")
    assert is_found(program)


def test_build_id(program, tmp_path):
    split(program, by_build_id(program, tmp_path / "debug"))
    assert "has no debuginfo" in failure("-p2", "-e", SCRIPT % program)
    assert is_found(program, TSCRIPT_DEBUG_PATH=str(tmp_path / "debug"))


def test_dwz(program, tmp_path):
    shared = tmp_path / "shared.debug"
    tool("dwz", "-m", shared, "-M", shared, program, shutil.copy(program, tmp_path / "copy"))
    split(program, tmp_path / "program.debug", f"--add-gnu-debuglink={tmp_path / 'program.debug'}")
    assert is_found(program)
    assert output("-e", f'probe begin {{ print(@cast_module_sizeof("{program}", "large")); exit() }}') == "40"
    shared.unlink()
    assert f"needs {shared}, which is missing" in failure("-p2", "-e", SCRIPT % program)


def test_debuginfod(program, tmp_path):
    """The server takes no address to listen on, so it gets a network of its own, with only loopback."""
    digits = "".join(by_build_id(program, tmp_path).with_suffix("").parts[-2:])
    split(program, tmp_path / "served" / "program.debug")
    url = "http://127.0.0.1:8002"
    steps = f"""ip link set lo up
        DEBUGINFOD_URLS= timeout 60 debuginfod -p 8002 -d :memory: -F {tmp_path}/served >/dev/null 2>&1 & server=$!
        for turn in $(seq 600); do
            DEBUGINFOD_CACHE_PATH={tmp_path}/turn$turn debuginfod-find debuginfo {digits} >/dev/null 2>&1 && break; sleep 0.05
        done
        "$@"; kill $server"""
    result = run(*own_namespace("net"), "sh", "-c", steps, "sh", TSCRIPT, "-e", SCRIPT % program, "-c", program, program="unshare",
                 env={**os.environ, "DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache")})
    assert "seen -2\n" in result.stdout, result.stderr
    assert (tmp_path / "cache" / digits / "debuginfo").exists()


@pytest.mark.parametrize("share", [0, 0.001, 0.01, 0.5, 0.99])
def test_a_truncated_program(program, share):
    os.truncate(program, int(program.stat().st_size * share))
    assert re.search(f"{program} is (truncated or corrupt|not an ELF)", failure("-p2", "-e", SCRIPT % program))


@pytest.mark.parametrize("share", [0, 0.5, 0.99])
@pytest.mark.parametrize("way", ["debuglink", "build-id"])
def test_a_truncated_debug_file(program, tmp_path, way, share):
    path = tmp_path / "program.debug" if way == "debuglink" else by_build_id(program, tmp_path)
    split(program, path, *[f"--add-gnu-debuglink={path}"] * (way == "debuglink"))
    os.truncate(path, int(path.stat().st_size * share))
    message = failure("-p2", "-e", SCRIPT % program, env={**os.environ, "TSCRIPT_DEBUG_PATH": str(tmp_path)})
    assert f"the debug file {path} is truncated, corrupt, or for another build" in message


def section(program, name):
    offset, size = re.search(rf"{name} +\w+ +\w+ (\w+) (\w+)", tool("readelf", "-SW", program)).groups()
    return int(offset, 16), int(size, 16)


@pytest.mark.parametrize("name, start", [(".debug_info", 0), (".debug_info", 200), (".debug_abbrev", 0)])
def test_overwritten_debuginfo(program, name, start):
    offset, size = section(program, name)
    content = bytearray(program.read_bytes())
    content[offset + start:offset + size] = b"\xf7" * (size - start)
    program.write_bytes(content)
    assert f"the debuginfo in {program} is corrupt" in failure("-p2", "-e", SCRIPT % program)


@pytest.mark.parametrize("rounds", [40, pytest.param(3000, marks=pytest.mark.soak)])
def test_random_damage_never_crashes(program, rounds):
    original = program.read_bytes()
    parts = [section(program, name) for name in (".debug_info", ".debug_abbrev", ".debug_loclists", ".debug_line ",
                                                 ".eh_frame ", ".symtab")] + [(0, 800), (len(original) - 2400, 2400)]
    script = f"""probe process("{program}").function("*").return ?, process("{program}").statement("*@*:*") ? {{
                     print($$vars$$, $$return$, @defined(@cast(0, "request_t")->many), @defined($counter)) }}"""
    for seed in range(rounds):
        chance, content = random.Random(seed), bytearray(original)
        offset, size = parts[seed % len(parts)]
        for _ in range(4):
            content[offset + chance.randrange(size)] = chance.randrange(256)
        program.write_bytes(content)
        result = run("-p2", "-e", script)
        assert result.returncode == 0 or (result.returncode == 1 and "error:" in result.stderr), seed


@pytest.mark.parametrize("compiler, version, packer", [("gcc", 4, "dwp"), ("gcc", 5, "llvm-dwp-19"), ("clang-19", 5, "llvm-dwp-19")])
def test_a_package_of_split_units(tmp_path, compiler, version, packer):
    (tmp_path / "a.c").write_text("struct pair { int low, high; }; int width(struct pair *pair) { return pair->high - pair->low; }")
    (tmp_path / "b.c").write_text("""int width(int *); long total = 7;
        __attribute__((noinline)) int twice(short part) { return width((int[]){part, 2 * part}); }
        int main(int count) { return twice(count + 4) - 5; }""")
    output("-O1", "-w", f"-gdwarf-{version}", "-gsplit-dwarf", "-o", "whole", "a.c", "b.c", program=compiler, cwd=tmp_path)
    parts = list(tmp_path.glob("*.dwo"))
    output("-o", "whole.dwp", *parts, program=packer, cwd=tmp_path)
    for part in parts:
        part.unlink()
    script = 'probe process.function("twice") { println($part, $total) } probe process.function("width") { println($pair$) }'
    assert output("-e", script, "-c", tmp_path / "whole") == "57\n{.low=5, .high=10}\n"
    (tmp_path / "whole.dwp").write_bytes((tmp_path / "whole.dwp").read_bytes()[:300])
    assert "whole.dwp is truncated" in run("-e", script, "-c", tmp_path / "whole").stderr
