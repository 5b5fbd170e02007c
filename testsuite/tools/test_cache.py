"""The cache of compiled scripts."""
import concurrent.futures
import os
import resource
import shutil
import stat
import subprocess

import pytest

from harness import MINE, NOBODY, TSCRIPT, command, output, run, words
from needs import needs

SCRIPT = "probe begin { println(6 * 7); exit() }"
LIMIT = 256 << 20


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TSCRIPT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def entries(cache):
    """An entry that is written again gets a new inode."""
    return {path.name: path.stat().st_ino for path in cache.iterdir() if path.read_bytes()[8:13] == b"code "}


def test_a_second_run_reuses_the_code_and_repeats_the_warnings(cache, hits):
    script = 'global n probe process.mark("hit") { n <<< unset + 1 } probe end { println(@sum(n)) }'
    first = run("-e", script, "-c", command(hits, 1, 100))
    stored = entries(cache)
    second = run("-e", script, "-c", command(hits, 1, 100))
    assert (len(stored), entries(cache)) == (1, stored)
    assert (second.stdout, second.stderr) == (first.stdout, first.stderr)
    assert first.stdout.endswith("100\n") and "unset" in first.stderr


def test_bpf_is_cached(cache, host_bpf):
    script = f'global n probe syscall.exit_group {{ {MINE} n[execname()]++ }}'
    assert output("-e", script, "-c", "true") == 'n["true"]=1\n'
    stored = entries(cache)
    assert (output("-e", script, "-c", "true"), entries(cache), len(stored)) == ('n["true"]=1\n', stored, 1)


def test_a_cached_bundle_is_the_same_file(cache, tmp_path):
    script = 'global n probe process.mark("hit") { n[user_string($arg1)]++ } probe timer.s(1) { print(n["a"]) }'
    files = [output("-p4", "-m", tmp_path / name, "-e", script).strip() for name in ("fresh", "cached")]
    assert len(entries(cache)) == 1
    assert subprocess.run(["cmp", *files]).returncode == 0


@pytest.mark.parametrize("script, variants", [
    ("probe begin { println($1); exit() }", {("1",): "1\n", ("2",): "2\n"}),
    ('probe begin { println(strlen(sprintf("%600d", 1))); exit() }', {(): "511\n", ("-DMAXSTRINGLEN=256",): "255\n"}),
    ('probe begin { println(%( guru_mode == 1 %? "guru" %: "plain" %)); exit() }', {(): "plain\n", ("-g",): "guru\n"}),
    ("global g = 1 probe begin { println(g); exit() }", {(): "1\n", ("-G", "g=2"): "2\n"}),
])
def test_options_are_part_of_the_key(cache, script, variants):
    for options, expected in [*variants.items()] * 2:
        assert run("-e", script, *options).stdout == expected


def test_a_format_is_part_of_the_key(cache):
    """Formats are in the bundle, and not in the code."""
    for word in ("one", "two"):
        assert output("-e", f'probe begin {{ printf("{word} %d", 1); exit() }}') == f"{word} 1"


def test_a_changed_tapset_is_noticed(cache, tmp_path):
    tapset = tmp_path / "own.tp"
    for number in (1, 2):
        tapset.write_text(f"function own() {{ return {number} }}")
        os.utime(tapset, (0, 0))
        assert output("-I", tmp_path, "-e", "probe begin { println(own()); exit() }") == f"{number}\n"


def test_a_rebuilt_program_is_noticed(cache, tmp_path):
    for fields, values in [("long a, b", "1, 2"), ("long b, a", "4, 3")]:
        source = f"struct s {{ {fields}; }} s = {{{values}}}; void f(struct s *p) {{}} int main(void) {{ f(&s); }}"
        subprocess.run(words("gcc", "-g", "-xc", "-o", tmp_path / "program", "-"), input=source, text=True, check=True)
        printed = output("-e", 'probe process.function("f") { print($p->b) }', "-c", tmp_path / "program")
        assert printed == {"1, 2": "2", "4, 3": "4"}[values]


def test_another_tscript_does_not_share_entries(cache, tmp_path):
    for program in (TSCRIPT, shutil.copy(TSCRIPT, tmp_path)):
        assert output("-e", SCRIPT, program=program) == "42\n"
    assert len(entries(cache)) == 2


def test_damage_is_a_miss(cache):
    output("-e", SCRIPT)
    entry, = cache.iterdir()
    stored = entry.read_bytes()
    flipped = [stored[:at] + bytes([stored[at] ^ 1]) + stored[at + 1:] for at in (0, 4, 20, len(stored) // 2, len(stored) - 1)]
    for damaged in (b"", stored[:7], stored[:-1], stored + b"x", *flipped):
        entry.write_bytes(damaged)
        assert (output("-e", SCRIPT), entry.read_bytes()) == ("42\n", stored)
    for make in (os.mkfifo, os.mkdir):
        entry.unlink()
        make(entry)
        assert (output("-e", SCRIPT), list(cache.iterdir())) == ("42\n", [entry])


def test_runs_at_the_same_time(cache):
    with concurrent.futures.ThreadPoolExecutor(12) as pool:
        printed = list(pool.map(lambda number: output("-e", f"probe begin {{ print({number % 3}); exit() }}"), range(36)))
    assert (printed, len(list(cache.iterdir()))) == ([str(number % 3) for number in range(36)], 3)


def test_it_is_private(cache):
    output("-e", SCRIPT, umask=0)
    entry, = cache.iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (cache, entry)] == [0o700, 0o600]


@pytest.mark.parametrize("fault", ["others can write", pytest.param("another owner", marks=needs("root"))])
def test_a_folder_that_is_not_private_is_not_used(cache, fault):
    output("-e", SCRIPT)
    entry, = cache.iterdir()
    os.utime(entry, (0, 0))
    if fault == "others can write":
        cache.chmod(0o777)
    else:
        os.chown(cache, NOBODY, NOBODY)
    assert output("-e", SCRIPT) + output("-e", "probe begin { exit() }") == "42\n"
    assert (list(cache.iterdir()), entry.stat().st_mtime) == ([entry], 0)


def test_the_entries_used_longest_ago_make_room(cache):
    output("-e", SCRIPT)
    used, = cache.iterdir()
    os.utime(used, (0, 0))
    others = [cache / f"{age:016x}.entry" for age in range(1, 5)]
    for age, path in enumerate([*others, cache / "not-an-entry"], 1):
        path.touch()
        os.truncate(path, LIMIT // 4)
        os.utime(path, (age, age))
    output("-e", SCRIPT)
    output("-e", "probe begin { exit() }")
    assert [path.exists() for path in (used, *others, cache / "not-an-entry")] == [True, False, True, True, True, True]
    assert sum(path.stat().st_size for path in cache.glob("*.entry")) <= LIMIT


def test_a_limit_on_file_size_is_no_failure(cache, tmp_path):
    result = run("-p4", "-m", tmp_path / "script", "-e", SCRIPT)
    size = os.path.getsize(result.stdout.strip())
    shutil.rmtree(cache)
    output("-p4", "-m", tmp_path / "script", "-e", SCRIPT, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)))
    assert not list(cache.iterdir())
