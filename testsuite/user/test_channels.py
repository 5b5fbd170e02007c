"""Talking to a running script: procfs files, metrics and the standard input. Also the tapsets that only keep books."""
import contextlib
import json
import os
import pathlib
import pty
import re
import termios

from harness import TIMEOUT, TSCRIPT, failure, output, start, wait_until


@contextlib.contextmanager
def files_of(script, expected_output=""):
    tracer = start("-e", script + ' probe procfs("quit").write { exit() }')
    folder = pathlib.Path(re.search(r"files are in (.*)", tracer.stderr.readline())[1])
    try:
        assert folder.stat().st_mode & 0o777 == 0o700
        yield folder
    finally:
        (folder / "quit").write_text("now")
        assert tracer.communicate(timeout=TIMEOUT) == (expected_output, "")
    assert not folder.exists()


def test_files_are_read_and_written():
    script = r"""global reads, heard
        probe procfs("count").read { $value = "dropped"; $value = sprint(++reads) }
        probe procfs("count").read { $value .= heard }
        probe procfs("long").read.maxsize(100) { for (i = 0; i < 30000; i++) $value .= sprintf("%d\n", i) }
        probe procfs.write { heard .= "[" . $value . "]" }"""
    with files_of(script) as folder:
        assert [(folder / "count").read_text() for _ in range(3)] == ["1", "2", "3"]
        assert (folder / "long").read_text() == "".join(f"{i}\n" for i in range(30000))
        (folder / "command").write_text("one\ntwo")
        wait_until(lambda: (folder / "count").read_text().endswith("[one\n][two]"))


def test_a_read_sees_the_write_before_it():
    with files_of('global v probe procfs("r").read { $value = v } probe procfs("w").write { v = $value }') as folder:
        for i in range(20):
            (folder / "w").write_text("earlier\n" * 1000 + f"{i}\n")
            assert (folder / "r").read_text() == f"{i}\n"


def test_mistakes_with_files():
    assert "cannot be both read and written" in failure("-e", "probe procfs.read, procfs.write { }")
    assert "no '/'" in failure("-e", 'probe procfs("../a").read { }')
    assert "can only be set" in failure("-e", "probe procfs.read { log($value) }")


def test_prometheus():
    script = r"""global one, two
        probe begin { one["a\"b\n"] = 1; two[2, 9] = 5; two[13, 15] = 6 }
        probe prometheus {
            @prometheus_dump_array1(one, "first", "key")
            @prometheus_dump_array2_map(two, "second", "error", "signal", sprint, errno_str, signal_str)
        }"""
    with files_of(script) as folder:
        assert (folder / "__prometheus").read_text().splitlines() == [
            r'first{key="a\"b\n"} 1', 'second{error="ENOENT",signal="KILL"} 5', 'second{error="EACCES",signal="TERM"} 6']


def test_prometheus_labels_are_whole_and_utf8():
    script = r"""global keys
        probe begin {
            for (i = 0; i < 511; i++) quotes .= "\""
            keys[quotes] = 1; keys["é\xe6\x97"] = 2; keys["é\xe6\x98"] = 3; keys["\\\033"] = 4
        }
        probe prometheus { @prometheus_dump_array1(keys, "m", "k") }"""
    with files_of(script) as folder:
        assert (folder / "__prometheus").read_text().splitlines() == [
            'm{k="' + r'\"' * 511 + '"} 1', r'm{k="é\\xe6\\x97"} 2', r'm{k="é\\xe6\\x98"} 3', r'm{k="\\\\x1b"} 4']


def test_json_metrics():
    script = r"""
        probe begin {
            json_set_prefix("mine"); json_add_numeric_metric("total", "All", "count"); json_add_array("disks", "")
            json_add_array_numeric_metric("disks", "reads", "", ""); json_add_array_string_metric("disks", "state", "")
        }
        probe json_data {
            @json_output_data_start
            @json_output_numeric_value("total", 7)
            @json_output_array_numeric_value("disks", "a", "reads", 3)
            @json_output_array_string_value("disks", "a", "state", "\"x\"\n")
            @json_output_array_numeric_value("disks", "b", "reads", 4)
            for (i = 0; i < 500; i++) quotes .= "\""
            @json_output_array_string_value("disks", "\xe6\x97", "state", quotes)
            @json_output_data_end
        }"""
    with files_of(script) as folder:
        assert json.loads((folder / "data.json").read_text()) == {
            "total": 7, "disks": [{"__id": "a", "reads": 3, "state": '"x"\n'}, {"__id": "b", "reads": 4},
                                  {"__id": "\ufffd" * 2, "state": '"' * 500}]}
        metadata = json.loads((folder / "metadata.json").read_text())
        total, disks = metadata["metrics"]
        assert (metadata["prefix"], total["units"], disks["index"]) == ("mine", "count", "/__id")
        assert [(metric["pointer"], metric["type"]) for metric in disks["metrics"]] == [("/reads", "integer"), ("/state", "string")]


def test_input():
    script = 'global n probe input.char { n++ } probe input.line { printf("%d %s|", n, line); if (line == "end") exit() }'
    assert output("-e", script, input="ab\n\nend") == "3 ab\n|4 \n|7 end|"


def test_keys_need_no_newline_and_the_terminal_is_restored():
    pid, terminal = pty.fork()
    if not pid:
        os.execv(TSCRIPT, ["tscript", "-T", str(TIMEOUT), "-e", 'probe input.char { print("[", char, "]"); exit() }'])
    wait_until(lambda: not termios.tcgetattr(terminal)[3] & termios.ICANON)
    os.write(terminal, b"q")
    assert os.read(terminal, 100) == b"[q]"
    assert os.waitpid(pid, 0)[1] == 0 and termios.tcgetattr(terminal)[3] & termios.ICANON


def test_speculation():
    assert output("-e", """probe oneshot { a = speculation(); b = speculation(); speculate(a, "1"); speculate(b, "2"); speculate(a, "3")
                                           discard(b); commit(b); commit(a); commit(a) }""") == "13"


def test_queue_statistics():
    """Two requests wait, and one of them is served for the whole time."""
    line, throughput = output("-e", """
        probe begin { qsq_start("q"); qs_done("q"); qs_wait("q"); qs_wait("q"); qs_run("q") }
        probe timer.ms(200) { qs_done("q"); qsq_print("q"); println(qsq_throughput("q", qsq_wait_time("q", 100))); exit() }""").splitlines()
    rate, length, both, service, waiting, busy = map(float, re.findall(r"[\d.]+", line))
    assert 0 < rate <= 5 and 0.5 < length <= 1 and 200000 <= service and 1.5 < both / service < 2.5
    assert min(waiting, busy) > 50 and 100 < int(throughput) <= 200


def test_variables_of_each_thread(hits):
    script = 'global most probe process.mark("hit") { if (++@this1 > most) most = @this1 } probe end { println(most) }'
    assert output("-e", script, "-c", f"{hits} 3 10") == "10\n"
