"""tscript profile --import. The samples from FreeBSD were written to match its tools' source, not taken from a machine."""
import gzip
import random
import re

import pytest

from harness import failure, output, run
from needs import needs
from profiles import SAMPLES, folded, pprof, pprof_stacks, samples_of, table

EXPECTED = {
    "sample.folded": {"server;main;parse;café": 12, "server;main;read;ksys_read_[k];vfs_read_[k]": 1200, "server;main;reply": 300,
                      "server;main;std::map<int, char>::find": 45},
    "sample.dtrace": {"intr;0xffffffff8101d61e_[k];fork_exit_[k];ithread_loop_[k];em_intr_[k]": 3, "server;_start;main;0x201a34": 5,
                      "server;_start;main;Cache::find(char const*, int)": 70,
                      "server;_start;main;__sys_read;amd64_syscall_[k];sys_read_[k];copyout_smap_erms_[k]": 22},
    "sample.pmcstat": {"amd64_syscall_[k];sys_read_[k];copyout_smap_erms_[k]": 30, "main;parse;memcpy": 50, "main;reply;memcpy": 15,
                       "memcpy": 5},
}
SAVED = {
    "plain": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "terminal": lambda text: ("root@target:~ # cat profile\n" + text + "root@target:~ # ").replace("\n", " \r\r\n").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}
PMCSTAT = (SAMPLES / "sample.pmcstat").read_text()


def stack(*frames):
    return "\n" + "".join(f"{'':14}{frame}\n" for frame in frames)


def count(number):
    return f" {number:16}\n"


def imported(text, *arguments):
    result = run("profile", "--import", "-", "-o", "-", *arguments, input=text)
    assert result.returncode == 0, result.stderr
    return folded(result.stdout), result.stderr


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("name", EXPECTED)
def test_each_format_however_it_was_saved(tmp_path, name, way):
    (tmp_path / "copy").write_bytes(SAVED[way]((SAMPLES / name).read_text()))
    result = run("profile", "--import", tmp_path / "copy", "--format", "folded")
    assert (result.returncode, folded(result.stdout)) == (0, EXPECTED[name]), result.stderr
    assert ("copy:1: skipped a line" in result.stderr) == (way == "terminal")
    assert ("lost samples: 4 (3.8%)" in result.stderr) == (name == "sample.dtrace")


@pytest.mark.parametrize("order", ["le", "be"])
def test_utf16_of_every_width_and_damaged(tmp_path, order):
    def import_text(text, tail=b""):
        (tmp_path / "copy").write_bytes(("\ufeff" + text).encode(f"utf-16-{order}", "surrogatepass") + tail)
        return run("profile", "--import", tmp_path / "copy", "--format", "folded")

    line = "main;\u00e9\u07ff\u0800\uffe0\U00010000\U0010fffd 3\n"
    assert import_text(line).stdout == line
    for damaged in (["a\ud800b 1\n"], ["a\udc00b 1\n"], ["a 1\n\ud800"], ["a 1\n", b"x"]):
        assert "is not text" in import_text(*damaged).stderr


def test_the_table():
    assert output("profile", "--import", SAMPLES / "sample.pmcstat", "-n", 3) == """\
100 samples of cpu_clk_unhalted.thread_p

   SELF   TOTAL   SAMPLES  FUNCTION           FILE
  70.0%   70.0%        70  memcpy             libc.so.7
  30.0%   30.0%        30  copyout_smap_erms  kernel
   0.0%   65.0%         0  main               server
"""
    text = output("profile", "--import", "-", "-n", 1, input="f;g;f;g;f 6\nf;g 3\nh 1\n")
    assert table(text) == {"f": (60.0, 90.0, 6, "")} and text.endswith("  40.0%                 4  (the rest)\n")


def test_files_add_up_and_are_kept(tmp_path):
    (tmp_path / "a.folded").write_text("main;f 2\nmain;g 1\n")
    (tmp_path / "b.folded").write_text("main;f 5\n")
    assert output("profile", "--import", "a.folded", "b.folded", "-o", "-", cwd=tmp_path) == "main;f 7\nmain;g 1\n"
    assert "would overwrite" in failure("profile", "--import", "a.folded", "-o", "./a.folded", cwd=tmp_path)
    assert "No space left" in failure("profile", "--import", "a.folded", "--format", "html", "-o", "/dev/full", cwd=tmp_path)


def test_a_large_profile_survives_each_format(tmp_path):
    chance = random.Random(1)
    text = "".join(";".join(f"f{chance.randrange(5000)}" for _ in range(chance.randrange(1, 30))) + f" {chance.randrange(1, 99)}\n"
                   for _ in range(5000))
    assert imported(text)[0] == folded(text)
    output("profile", "--import", "-", "-o", tmp_path / "large.pprof", input=text)
    assert pprof_stacks(tmp_path, tmp_path / "large.pprof") == folded(text)


def test_counts_with_a_fraction(tmp_path):
    (tmp_path / "times").write_text("main;load 1.5\nmain;solve 2.250\nmain;load 25e-3\n")
    (tmp_path / "whole").write_text("main;solve 3\n")
    for files in ("times", "whole"), ("whole", "times"):
        assert output("profile", "--import", *files, "-o", "-", cwd=tmp_path) == "main;load 1.525\nmain;solve 5.250\n"
    text = output("profile", "--import", "times", "-o", "times.pprof", cwd=tmp_path)
    assert text.startswith("3.775 samples\n") and "59.6%   59.6%     2.250  solve" in text
    assert "2250e-3" in pprof(tmp_path, "-top", tmp_path / "times.pprof")


@needs("root")
@pytest.mark.parametrize("options", [["-g"], ["--call-graph", "dwarf"], ["--sample-cpu"]], ids=" ".join)
def test_perf_script_gives_what_perf_report_does(build_target, tmp_path, options):
    (tmp_path / "two 2 words").symlink_to(build_target("shares", "-fno-omit-frame-pointer"))
    output("record", "-qNo", "perf.data", "-F", 499, "-e", "cpu-clock", "-e", "page-faults", *options, "./two 2 words", "work", 30,
           program="perf", cwd=tmp_path)
    text = run("script", "-i", "perf.data", "--header", "--no-inline", program="perf", cwd=tmp_path).stdout
    assert "choose one with -e" in failure("profile", "--import", "-", input=text)
    counts, errors = imported(text, "-e", "cpu-clock")
    report = run("report", "-i", "perf.data", "--stdio", "--no-children", "-g", "none", "-F", "sample,sym", program="perf",
                 cwd=tmp_path).stdout
    for name in "seventy", "thirty":
        assert samples_of(counts, f"^two 2 words;(.*;)?{name}$") == int(re.search(rf"(\d+) +\[\.\] {name}", report)[1]) > 0
    chosen = run("script", "-i", "perf.data", "--no-inline", "-F", "comm,tid,ip,sym", program="perf", cwd=tmp_path).stdout
    assert "default fields" in failure("profile", "--import", "-", input=chosen) or options == ["--sample-cpu"]
    assert errors == "" and bool(samples_of(counts, ";main;")) == (options != ["--sample-cpu"])


def test_odd_names(tmp_path):
    (tmp_path / "odd").write_bytes(b"# note 1\n#1;a\x1b[2J;caf\xe9;\xc2\x9b 2.0\nThread 7 ; two words\t3\n 4\nnever 0\n")
    assert output("profile", "--import", tmp_path / "odd", "-o", "-") == (
        "#1;a\\x1b[2J;caf\\xe9;\\xc2\\x9b 2\nThread 7;two words 3\n[unknown] 4\n")
    assert imported(stack("java`Ljava/io/File;::read") + count(1))[0] == {"Ljava/io/File:::read": 1}
    assert imported("kernel`a;kernel`b 3\nkernel`a 2\n")[0] == {"kernel`a;kernel`b": 3, "kernel`a": 2}
    assert "two numbers" in imported("a;b 1 2\na;c 3 4\n")[1]


KERNEL, USER = stack("kernel`copyout+0x1", "kernel`sys_read"), stack("libc.so.7`read+0xa", "cat`main+0x2")
WHOLE = "main;read;sys_read_[k];copyout_[k]"


@pytest.mark.parametrize("text, expected", [
    (KERNEL + USER + count(7), {WHOLE: 7}),
    (USER + KERNEL + count(7), {WHOLE: 7}),
    ("^C\n" + stack() + count(9) + USER + count(2), {"[unknown]": 9, "main;read": 2}),
    (USER + f"  {'web worker':50}" + count(2), {"web worker;main;read": 2}),
    (f" {812:8}" + stack() + count(1) + f" {813:8}" + USER + count(2), {"812": 1, "813;main;read": 2}),
    (f" {812:8}  {'cat':50} {100123:16}" + USER + count(2), {"812;cat;100123;main;read": 2}),
    (f"  {'worker 2':50}" + USER + count(2), {"worker 2;main;read": 2}),
    (f"  {'kernel`memcpy':50}" + count(5), {"memcpy_[k]": 5}),
    ("kernel`a+0x1\nkernel`b+0x2\n5\n\nkernel`b+0x3\n6\n", {"b_[k];a_[k]": 5, "b_[k]": 6}),
    (stack("app`operator+", "app`operator++0x4") + count(1), {"operator+;operator+": 1}),
])
def test_the_shapes_of_dtrace_keys(text, expected):
    assert imported(text) == (expected, "")


def test_what_is_cut_short_is_reported():
    counts, errors = imported(USER + count(2) + KERNEL)
    assert counts == {"main;read": 2} and "<stdin>:7: the last stack has no count" in errors
    counts, errors = imported(PMCSTAT[:PMCSTAT.index("30.00%")])
    assert sum(counts.values()) == 70 and "cut short" in errors and "lost samples: 30 (30.0%)" in errors


def test_pmcstat_events_are_never_added_up(tmp_path):
    other = "@ LLC_MISSES [4 samples]\n\n100.0%  [4]        bzero @ /boot/kernel/kernel\n"
    assert "choose one with -e: cpu_clk_unhalted.thread_p, LLC_MISSES" in failure("profile", "--import", "-", input=PMCSTAT + other)
    assert imported(PMCSTAT + other + other, "-e", "llc_misses") == ({"bzero_[k]": 8}, "")
    assert "cannot be added" in failure("profile", "--import", SAMPLES / "sample.pmcstat", "-", input=other)


@pytest.mark.parametrize("content, message", [
    (b"", "has no samples"), (b"hello there\n", "has no samples"), (gzip.compress(b"a;b 1\n", mtime=0), "gunzip"),
    (b"\1\0\0\0", "pmcstat -R"),
    (b"a;b 1\na;c\n", "input:2: a stack must end with"), (b"a;b 1,200\n", "input:1: a stack must end"), (b"PERFILE2\0", "perf script"),
    (b"a 45\nb 1.200\n", "input:2: this point may"), (b"a 1\na;b -4\n", "a count"), (b"a 99999999999999999999999\n", "more than 2^53"),
    (b"a 9007199254740992\nb 1\n", "input:2: the counts add up"), (f"{USER}{'':12}1,200\n".encode(), "input:4: a count must be"),
    (f"{USER}           value  ------------- Distribution ------------- count\n".encode(), "a histogram"),
    (PMCSTAT.replace("[15] ", "[25] ").encode(), "input:6: the callers have more samples than the function on line 3"),
    (PMCSTAT.replace("\n  ", "\n").replace("\n ", "\n").encode(), "input:4: this has the share of a caller"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_bad_input(tmp_path, content, message):
    (tmp_path / "input").write_bytes(content)
    assert message in failure("profile", "--import", "input", "-o", "out.html", cwd=tmp_path)
    assert not (tmp_path / "out.html").exists()
