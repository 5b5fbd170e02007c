"""One script on each version of PostgreSQL. The right answers come from the server's own accounts of its work."""
import functools
import json
import os
import re
import shutil

import pytest

from harness import NOBODY, command, failure, output, run, succeeded
from needs import USER_AND_BPF
from releases import debian

OWNER = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "cwd": "/"} if os.geteuid() == 0 else {"cwd": "/"}
AS_OWNER = ["--user", NOBODY] if os.geteuid() == 0 else []
RELEASES = {13: "bullseye", 15: "bookworm", 17: "trixie", 18: "sid"}
OTHER = pytest.mark.other_build
VERSIONS = pytest.mark.parametrize("server", [pytest.param(13, marks=OTHER), 15, 17, pytest.param(18, marks=OTHER)], indirect=True)
BLOCK = 8192
SETUP = ["create table old as select n, md5(n::text) m from generate_series(1, 3000) n", "vacuum freeze old", "create table new (n int)"]
# The first scan finds nothing in the buffers, and the second everything.
SCAN = "explain (analyze, buffers, format json) select * from old"
WORK = [SCAN, SCAN, "insert into new select generate_series(1, 2000)", "select pg_relation_size('new') as size",
        "explain (analyze, format json) select * from generate_series(1, 500) n order by -n, n % 7"]
BUFFERS = """
    global old, new, n
    probe postgresql.buffer.read.start { if (!fork && relation == old) n["asked"]++; if (relation == old) n["old extends"] += extends }
    probe postgresql.buffer.read.done {
        if (relation == old) n["old extends"] += extends
        if (!fork && relation == old) { n[found ? "found" : "read"]++; n["sum of blocks"] += block; n["backend"] = backend }
        if (!fork && relation == new) n["new extends"] += extends
    }
    probe postgresql.buffer.extend.start { if (!fork && relation == new) n["to add"] += blocks }
    probe postgresql.buffer.extend.done {
        if (fork || relation != new) next
        n["added"] += blocks; n["end"] = block + blocks; n["tablespace"] = tablespace; n["database"] = database; n["its backend"] = backend
    }
    probe postgresql.sort.start { if (keys == 2) n["sort"] = sort_type + unique + random_access + parallel + work_mem }
    probe postgresql.sort.done { n["space"] = external ? -1 : space }
    probe end { foreach (name in n) printf("\\n= %s: %d\\n", name, n[name]) }"""


class Server:
    """A database with SETUP done, of which each run of the server, in single-user mode, gets a copy."""

    def __init__(self, version, public_folder):
        self.version, self.folder = version, public_folder / f"postgresql-{version}"
        release = debian(RELEASES[version], f"postgresql-{version}", public_folder)
        programs = release.file(f"usr/lib/postgresql/{version}/bin").relative_to(release.root)
        self.file, self.postgres = release.file(f"{programs}/postgres"), release.command(f"{programs}/postgres")
        if len(self.postgres) > 1:
            # initdb runs the file of this name beside it, which must then go through the right loader too.
            self.file = self.postgres[-1] = self.file.rename(self.file.with_name("server"))
            self.file.with_name("postgres").write_text(f'#!/bin/sh\nexec {command(*self.postgres)} "$@"\n')
            self.file.with_name("postgres").chmod(0o755)
        self.folder.mkdir()
        if AS_OWNER:
            os.chown(self.folder, NOBODY, NOBODY)
        initdb, *arguments = release.command(f"{programs}/initdb")
        output(*arguments, "--no-sync", "--no-locale", "-A", "trust", "--wal-segsize=1", "-U", "tester", "-D", self.folder / "fresh",
               program=initdb, **OWNER)
        names = ("select pg_relation_filenode('old') as old, pg_relation_filenode('new') as new, oid as database, "
                 "dattablespace as tablespace from pg_database where datname = current_database()")
        text = run("-c", self.command(self.folder / "fresh"), program="sh", input=lines(*SETUP, names), **OWNER).stdout
        self.facts = {name: int(value) for name, value in re.findall(r'(\w+) = "(\d+)"', text)}
        self.settings = ["-G", f"old={self.facts['old']}", "-G", f"new={self.facts['new']}"]

    def command(self, data=None):
        if not data:
            data = self.folder / "data"
            shutil.rmtree(data, ignore_errors=True)
            output("-a", self.folder / "fresh", data, program="cp")
        return command(*self.postgres, "--single", "-F", "-D", data, "-c", "log_min_messages=fatal", "-c", "work_mem=1234kB",
                       "-c", "jit=off", "-c", "shared_buffers=4MB", "postgres")

    def trace(self, *arguments):
        return output(*arguments, *AS_OWNER, "-c", self.command(), input=lines(*WORK), cwd="/")

    def check(self, counted, printed):
        """Compares what the script counted with what the server printed."""
        cold, warm, sort = [json.loads(plan)[0]["Plan"] for plan in re.findall(r'QUERY PLAN = "(\[.*?\n\])"', printed, re.S)]
        read, found = (cold[f"Shared {kind} Blocks"] + warm[f"Shared {kind} Blocks"] for kind in ("Read", "Hit"))
        added = int(re.search(r'size = "(\d+)"', printed)[1]) // BLOCK
        assert read > 10 and found > 10 and added > 5
        assert {name: int(value) for name, value in re.findall(r"^= (.*): (-?\d+)$", counted, re.M)} == {
            "asked": read + found, "read": read, "found": found, "sum of blocks": 2 * sum(range(read)), "backend": -1, "old extends": 0,
            "new extends": added if self.version < 16 else 0, "to add": added, "added": added, "end": added, "its backend": -1,
            "tablespace": self.facts["tablespace"], "database": self.facts["database"], "sort": 1234, "space": sort["Sort Space Used"]}


def lines(*statements):
    return "".join(f"{statement}\n" for statement in statements)


@pytest.fixture
def server(request, public_folder, make=functools.cache(Server)):
    return make(request.param, public_folder)


@pytest.fixture(scope="module")
def bundle(public_folder):
    """Compiled once for all versions."""
    return functools.cache(
        lambda runtime: output(f"--runtime={runtime}", "-p4", "-m", public_folder / f"buffers-{runtime}", "-e", BUFFERS).strip())


@VERSIONS
@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_one_bundle_agrees_with_each_server(server, bundle, runtime):
    text = server.trace(bundle(runtime), *server.settings)
    server.check(text, text)


@pytest.mark.slow
@VERSIONS
def test_a_module_agrees_with_each_server(guest, server):
    (guest.folder / "work.sql").write_text(lines(*WORK))
    module = guest.compile("kmod", "-e", BUFFERS)
    line = command(guest.runner, module, *server.settings, "--user", NOBODY, "-c", server.command("/tmp/data"))
    text = succeeded(guest.shell(f"""mkdir -p /dev/shm; chmod 1777 /dev/shm; echo nobody:x:{NOBODY}:{NOBODY}::/:/bin/sh >/etc/passwd
                                     cp -r {server.folder}/fresh /tmp/data; chown -R {NOBODY} /tmp/data; chmod 700 /tmp/data
                                     {line} <{guest.folder}/work.sql; status=$?; rm -r /tmp/data /etc/passwd; exit $status"""))
    server.check(text, text)


@VERSIONS
@pytest.mark.parametrize("events", ["postgresql.buffer.**,postgresql.sort.*", "postgresql:buffer__*,postgresql:sort__*"],
                         ids=["aliases", "markers"])
def test_a_replay_agrees_with_each_server(server, tmp_path, events):
    printed = server.trace("record", "-e", events, "-o", tmp_path / "trace")
    server.check(output("--replay", tmp_path / "trace", *server.settings, "-e", BUFFERS), printed)


@VERSIONS
def test_every_variable_can_be_read(server):
    script = "global n "
    for line in output("-L", "postgresql.**").splitlines():
        alias, *variables = [word.split(":")[0] for word in line.split()]
        script += f'probe {alias} ? {{ if (n[pn()]++ < 3) printdln(" ", "\\n{alias}", {", ".join(variables) or 0}) }}\n'
    text, database = server.trace("-e", script), server.facts["database"]
    for line in [r"query.start explain", r"lwlock.acquire [A-Z]\w+ [01]$", r"checkpoint.done \d+ 512 ", r"transaction.commit [1-9]",
                 rf"smgr.md.write.done \d \d+ 1663 {database} \d+ -1 {BLOCK} {BLOCK}$", rf"buffer.flush.done \d \d+ 1663 {database} \d+$"]:
        assert re.search(rf"^ ?postgresql.{line}", text, re.M), line


@pytest.mark.parametrize("server, point, remedy", [
    (17, "postgresql.buffer.write.dirty.start", "PostgreSQL 16 dropped this marker; postgresql.buffer.flush.start"),
    (15, 'process.mark("buffer__extend__done")', "came with PostgreSQL 16; postgresql.buffer.extend")], indirect=["server"])
def test_a_marker_that_came_or_went_is_explained(server, point, remedy):
    message = failure("-e", f"probe {point} {{ }}", "-c", command(*server.postgres, "--version"))
    assert f"{server.file} has no marker" in message and remedy in message


@pytest.mark.parametrize("server", [17], indirect=True)
def test_reads_are_not_taken_for_extensions_in_a_replay(server, tmp_path):
    server.trace("record", "-e", "postgresql:buffer__read__*", "-o", tmp_path / "trace")
    script = "global n probe postgresql.buffer.** { n[pn()]++ } probe end { foreach (name+ in n) println(name) }"
    result = run("--replay", tmp_path / "trace", "-e", script)
    assert (result.returncode, result.stdout.split()) == (0, ["postgresql.buffer.read.done", "postgresql.buffer.read.start"])
    assert result.stderr == "tscript: warning: this PostgreSQL has markers for extending, which were not recorded\n"


def test_the_markers_of_version_9(build_target):
    """No build of it with markers can be had, so a small program declares them as its probes.d does."""
    script = 'probe postgresql.lwlock.acquire { println(tranche, " ", mode) } probe postgresql.sort.start { println(keys, " ", parallel) }'
    assert output("-e", script, "-c", build_target("old_postgresql")) == "main 1\n3 0\n"
