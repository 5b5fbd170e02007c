"""A real PostgreSQL server, on a private socket."""
import os
import pathlib
import re
import shutil
import signal
import subprocess
import tempfile
import time

import pytest

from harness import NOBODY, ROOT, TIMEOUT, attached, command, controller_of, output, run, start, wait_until, words
from needs import USER_AND_BPF, needs

PROGRAMS = max(pathlib.Path("/usr/lib/postgresql").glob("*/bin/postgres"), default=pathlib.Path("/usr/bin/postgres")).parent
OWNER = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "cwd": "/"} if os.geteuid() == 0 else {}
AS_OWNER = ["--user", NOBODY] if OWNER else []
COUNT_ALL = """global n probe process.provider("postgresql").mark("*") { n[$$name]++ }
               probe end { foreach (name+ in n) printf("= %s %d\\n", name, n[name]) }"""
STATEMENTS = ["create table t as select n, md5(n::text) m from generate_series(1, 20000) n", "create index on t (m)",
              "select md5(string_agg(m, '' order by m)) from t", "update t set n = -n where n % 7 = 0", "select 1 / 0",
              "select sum(n) from t", "checkpoint", "drop table t"]


@pytest.fixture(scope="module")
def fresh_data(public_folder):
    with tempfile.TemporaryDirectory(dir=public_folder) as name:
        if OWNER:
            os.chown(name, NOBODY, NOBODY)
        output("--no-sync", "--no-locale", "-A", "trust", "-U", "tester", "-D", f"{name}/fresh", program=PROGRAMS / "initdb", **OWNER)
        yield pathlib.Path(name, "fresh")


def copy_of(fresh_data):
    data = fresh_data.with_name("data")
    shutil.rmtree(data, ignore_errors=True)
    output("-a", fresh_data, data, program="cp")
    return data


class Server:
    def __init__(self, data, process):
        self.pid, self.where = process.pid, ["-h", data, "-U", "tester"]

    def client(self, name, *arguments, **options):
        return run(*self.where, *arguments, "postgres", program=PROGRAMS / name, **options)

    def psql(self, *statements):
        return self.client("psql", "-XAt", input="".join(f"{statement};\n" for statement in statements)).stdout


@pytest.fixture(scope="module")
def server(fresh_data):
    data = fresh_data.with_name("served")
    output("-a", fresh_data, data, program="cp")
    settings = ["-D", data, "-k", data, "-c", "listen_addresses=", "-c", "autovacuum=off", "-c", "fsync=off", "-c", "shared_buffers=1MB"]
    with subprocess.Popen(words(PROGRAMS / "postgres", *settings), stderr=subprocess.DEVNULL, **OWNER) as process:
        try:
            found = Server(data, process)
            wait_until(lambda: found.psql("select 1") == "1\n")
            yield found
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0


def counts_in(text):
    return {name: int(count) for name, count in re.findall(r"= (\w+__\w+) (\d+)\n", text)}


def test_every_marker_is_armed_and_the_answers_are_the_same(server):
    sites = output("-n", PROGRAMS / "postgres", program="readelf").count("NT_STAPSDT")
    with attached(COUNT_ALL, server.pid, arguments=["-v"]) as tracer:
        traced = server.psql(*STATEMENTS)
    assert f"postgres: {sites} of {sites} sites can be armed" in tracer.err and "warning" not in tracer.err
    assert traced == server.psql(*STATEMENTS) and "DROP TABLE" in traced
    assert counts_in(tracer.out).items() >= {"query__start": 8, "query__done": 7, "transaction__abort": 1, "checkpoint__done": 1}.items()


def test_the_kernel_counts_the_same(fresh_data, host_bpf, build_target):
    """In single-user mode, and with no time passing, the server does the same each time. Uprobes share nothing with the patcher."""
    stopped_clock = build_target("stopped_clock", "-shared", "-fPIC")

    def count(runtime):
        work = command("env", f"LD_PRELOAD={stopped_clock}", PROGRAMS / "postgres", "--single", "-F", "-D", copy_of(fresh_data), "postgres")
        statements = "".join(f"{statement}\n" for statement in STATEMENTS).replace("20000", "2000")
        return counts_in(run(runtime, *AS_OWNER, "-e", COUNT_ALL, "-c", work, input=statements, cwd="/").stdout)

    by_jumps = count("--runtime=user")
    assert by_jumps == count("--runtime=bpf") and len(by_jumps) > 35


def test_the_example_with_connections_old_and_new(server, tmp_path):
    (tmp_path / "one.sql").write_text("select 42;\n")
    pipe = subprocess.PIPE
    with subprocess.Popen(words(PROGRAMS / "psql", *server.where, "-XAt", "postgres"), stdin=pipe, stdout=pipe, text=True) as old:
        print("select 'before';", file=old.stdin, flush=True)
        old.stdout.readline()
        with start(ROOT / "examples/runtimes/postgresql-queries.tp", "-x", server.pid) as tracer:
            tracer.stdout.readline()
            assert server.client("pgbench", "-n", "-c", 4, "-j", 2, "-t", 250, "-f", tmp_path / "one.sql").returncode == 0
            print("select 'old'; select 'last';", file=old.stdin, flush=True)
            old.stdout.readline(), old.stdout.readline()
            tracer.send_signal(signal.SIGINT)
            text, errors = tracer.communicate()
        assert old.communicate("select 'after';\n")[0] == "after\n"
    rows = {query: int(calls) for calls, query in re.findall(r"(\d+) +\d+ +\d+  (.*)", text)}
    assert (rows["select 42;"], rows["select 'old';"], "select 'before';" in rows, errors) == (1000, 1, False, "")


@pytest.mark.slow
@needs("root", "bpf")
@pytest.mark.parametrize("process", ["process", f'process("{PROGRAMS}/postgres")'], ids=["traced", "named"])
def test_no_transaction_waits_for_tscript(server, tmp_path, process):
    """Each has a connection of its own, and so a new process. The limit is the promise, and far above what a transaction takes."""
    script = f"""global queries, stacks, sends
        probe begin {{ log("armed") }}
        probe {process}.mark("query__start") {{ queries[user_string($arg1)]++; stacks[ubacktrace()]++ }}
        probe syscall.sendto {{ if (target_set_pid(pid())) sends++ }}
        probe timer.s(5) {{ for (i = 0; i < 400; i++) printf("%400s\\n", "-") }}
        probe end {{ foreach (stack in stacks) whole += stacks[stack] * isinstr(sprint_ustack(stack), "PostgresMain")
                     printf("= %d %d %d %d\\n", queries["select 42;"], queries["select 43;"], whole, sends) }}"""
    for number in (42, 43):
        (tmp_path / f"{number}.sql").write_text(f"select {number};\n")
    load = words(PROGRAMS / "pgbench", *server.where, "-n", "-C", "-c", 2, "-T", TIMEOUT, "-f", tmp_path / "42.sql", "-l", "postgres")
    with subprocess.Popen(load, cwd=tmp_path, stdout=subprocess.DEVNULL) as bench:
        time.sleep(1)
        with start("-e", script, "-x", server.pid) as tracer:
            assert tracer.stdout.readline() == "armed\n"
            controller = controller_of(tracer)
            os.kill(controller, signal.SIGSTOP)
            try:
                time.sleep(10)
                assert server.client("pgbench", "-n", "-C", "-t", 50, "-f", tmp_path / "43.sql").returncode == 0
            finally:
                os.kill(controller, signal.SIGCONT)
            wait_until(lambda: "pipe_write" in pathlib.Path(f"/proc/{controller}/wchan").read_text())
            time.sleep(3)
            tracer.send_signal(signal.SIGINT)
            text, errors = tracer.communicate()
        time.sleep(2)
        assert bench.poll() is None, "the load ended before the run did"
        # That is how its time runs out.
        bench.send_signal(signal.SIGALRM)
    log, = tmp_path.glob("pgbench_log.*")
    # A line has the client, the transaction, its time without connecting, the script, and when it ended.
    rows = [[int(word) for word in line.split()] for line in log.read_text().splitlines()]
    ends = [[row[4] + row[5] / 1e6 for row in rows if row[0] == client] for client in (0, 1)]
    longest = max(later - earlier for times in ends for earlier, later in zip(times, times[1:]))
    print(f"{len(rows)} transactions, the longest {longest:.3f} s")
    loads, counted, whole, sends = map(int, text.split("= ")[-1].split())
    assert (bench.returncode, tracer.returncode, counted, whole) == (0, 0, 50, loads + counted), errors
    assert 0 < loads < len(rows) and sends >= loads and longest < 1


CLIENT = """
import ctypes, sys
library = ctypes.CDLL("libpq.so.5")
library.PQconnectdb.restype = ctypes.c_void_p
connection = library.PQconnectdb(f"host={sys.argv[1]} user=tester dbname=postgres".encode())
library.PQexec(ctypes.c_void_p(connection), b"select 1, 2, 3 from pg_sleep(0.1), generate_series(1, 5)")
"""


@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_a_query_lasts_until_its_result_is_there(server, runtime):
    """PQexec() ends in a tail call. A result starts with its numbers of rows and of columns."""
    script = """probe process("libpq").function("PQexec").return {
        printdln(" ", gettimeofday_ms() - @entry(gettimeofday_ms()) >= 100, user_int(returnval()), user_int(returnval() + 4)) }"""
    assert output(f"--runtime={runtime}", "-e", script, "-c", command("/usr/bin/python3", "-c", CLIENT, server.where[1])) == "1 5 3\n"


def test_every_alias_gives_its_variables(server):
    script = ""
    for line in output("-L", "postgresql.**").splitlines():
        alias, *variables = [word.split(":")[0] for word in line.split()]
        script += f'probe {alias} ? {{ if (n[pn()]++ < 10) printdln(" ", "{alias}", {", ".join(variables) or 0}) }}\n'
    with attached("global n " + script, server.pid) as tracer:
        server.psql(*STATEMENTS)
    assert tracer.err == ""
    for line in ["query.start checkpoint;", "query.parse.done drop table t;", r"lwlock.acquire [A-Z]\w+ [01]", r"sort.done [01] \d+",
                 r"smgr.md.write.done 0 \d+ 1663 5 \d+ -1 8192 8192", r"checkpoint.done \d+ 128 ", r"transaction.abort \d+"]:
        assert re.search(f"^postgresql.{line}", tracer.out, re.M), line
