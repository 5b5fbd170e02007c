"""For the tests of top: reading its tables, driving it in tmux, and small kernel traces whose figures are known."""
import collections
import contextlib
import dataclasses
import os
import re
import struct
import subprocess
import tempfile

from harness import TIMEOUT, TSCRIPT, children, command, output, wait_until, words

MS = 1_000_000
EPOCH = 1_700_000_000


@dataclasses.dataclass
class Interval:
    span: str
    summary: str
    tables: dict


def number(cell):
    return cell if not re.fullmatch(r"[\d.]+", cell) else float(cell) if "." in cell else int(cell)


def rows_of(heading, lines):
    titles = heading.split()
    return [dict(zip(titles, map(number, line.split(None, len(titles) - 1)))) for line in lines]


def read_batch(text):
    """Its tables are named "CPU", "Counters", "I/O" and "Events"."""
    intervals = []
    for first, second, *rest in map(str.splitlines, text.split("\n\n") if text else []):
        if first[0].isdigit():
            intervals.append(Interval(first, second, {}))
        else:
            intervals[-1].tables[first.split()[0]] = rows_of(second, rest)
    return intervals


def batch(*arguments, **options):
    return read_batch(output("top", "--batch", *arguments, **options))


def by_name(rows):
    return {row["NAME"]: row for row in rows}


def files_of(interval, name):
    """The bytes read from and written to each file of the process with this name, by the file's name."""
    pid = by_name(interval.tables["I/O"])[name]["PID"]
    files = collections.defaultdict(lambda: (0, 0))
    for row in [row for row in interval.tables["I/O"] if row["PID"] == pid][1:]:
        files[row["NAME"]] = files[row["NAME"]][0] + row["READ"], files[row["NAME"]][1] + row["WRITTEN"]
    return dict(files)


STALE_SIZE = {"LINES": "24", "COLUMNS": "80"}


class Terminal:
    """A tmux server of its own, with one window. When top has ended, the window says so and stays."""

    def __init__(self, socket):
        self.socket = socket

    def tmux(self, *arguments):
        return subprocess.run(words("tmux", "-u", "-f", "/dev/null", "-S", self.socket, *arguments), check=True, text=True, timeout=60,
                              stdout=subprocess.PIPE,
                              env={**os.environ, "LC_ALL": "C.UTF-8", "TZ": "UTC", "SHELL": "/bin/sh", **STALE_SIZE}).stdout

    def lines(self, *options):
        return self.tmux("capture-pane", "-p", *options).splitlines()

    def until(self, condition):
        """Returns the screen's lines, once they meet the condition."""
        try:
            return wait_until(lambda: condition(lines := self.lines()) and lines, TIMEOUT)
        except AssertionError:
            raise AssertionError("the screen stays at:\n" + "\n".join(self.lines())) from None

    def shows(self, pattern):
        return self.until(lambda lines: re.search(pattern, "\n".join(lines), re.M))

    def press(self, keys, pattern=""):
        self.tmux("send-keys", *keys.split())
        return self.shows(pattern)

    def lists(self, *names):
        """Waits for a table with just these names, in this order."""
        return self.until(lambda lines: [row.get("NAME") for row in screen_rows(lines)] == list(names))

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    def top_pid(self):
        pid, = children(self.tmux("display", "-p", "#{pane_pid}").strip())
        return pid


def screen_rows(lines):
    """The rows of the first table on the screen."""
    start = next((place for place, line in enumerate(lines) if re.match(r"  .*\bNAME$", line)), len(lines))
    body = "\n".join(line[2:] for line in lines[start + 1:-1]).split("\n\n")[0]
    return rows_of(lines[start], filter(None, body.splitlines())) if start < len(lines) else []


@contextlib.contextmanager
def top_in_tmux(*arguments, size=(100, 30), environment=""):
    with tempfile.TemporaryDirectory() as folder:
        terminal = Terminal(f"{folder}/socket")
        terminal.tmux("new-session", "-d", "-x", size[0], "-y", size[1],
                      f'trap : INT; before=$(stty -g); {environment} {command(TSCRIPT, "top", *arguments)}; status=$?; '
                      '[ "$before" = "$(stty -g)" ] && echo "top left with $status"; exec sleep 600', ";", "set", "status", "off")
        try:
            terminal.resize(*size)
            yield terminal
        finally:
            terminal.tmux("kill-server")


def write_trace(folder, events, contexts=()):
    """CTF with no more than a reader needs. An event is (milliseconds, CPU, name, fields), and has any contexts among its fields."""
    def declare(fields):
        return " ".join(f"{'string' if isinstance(value, (str, bytes)) else 'long_t'} _{name};" for name, value in fields.items())

    def encode(value):
        return struct.pack("<q", value) if isinstance(value, int) else os.fsencode(value) + b"\0"

    def packets(cpu, records):
        for first in range(0, len(records), 1000):
            times, parts = zip(*records[first:first + 1000])
            bits = 8 * (40 + sum(map(len, parts)))
            yield from (*map(encode, [times[0], times[-1], bits, bits, cpu]), *parts)

    types, streams = {}, collections.defaultdict(list)
    for milliseconds, cpu, name, fields in events:
        own = {key: value for key, value in fields.items() if key not in contexts}
        if name not in types:
            types[name] = len(types), declare(own)
        values = [types[name][0], round(milliseconds * MS), *(fields.get(key, 0) for key in contexts), *own.values()]
        streams[cpu].append((values[1], b"".join(map(encode, values))))
    folder.mkdir()
    (folder / "metadata").write_text("""/* CTF 1.8 */
        typealias integer { size = 64; align = 8; signed = true; } := long_t;
        typealias integer { size = 64; align = 8; signed = false; } := word_t;
        trace { major = 1; minor = 8; byte_order = le; };
        env { hostname = "testbed"; domain = "kernel"; };
        clock { name = monotonic; freq = 1000000000; offset_s = %d; };
        typealias integer { size = 64; align = 8; map = clock.monotonic.value; } := time_t;
        stream { packet.context := struct { time_t timestamp_begin; time_t timestamp_end;
                word_t content_size; word_t packet_size; word_t cpu_id; };
            event.context := struct { %s }; event.header := struct { word_t id; time_t timestamp; }; };
        """ % (EPOCH, declare(dict.fromkeys(contexts, 0))) + "".join(
        f'event {{ id = {number}; name = "{name}"; fields := struct {{ {fields} }}; }};\n' for name, (number, fields) in types.items()))
    for cpu, stream in streams.items():
        (folder / f"channel0_{cpu}").write_bytes(b"".join(packets(cpu, stream)))
    return folder


class Story:
    """Events on one CPU, told in order."""

    def __init__(self):
        self.events, self.names, self.now, self.running, self.faults = [], {0: "swapper"}, 0, 0, 0

    def event(self, name, /, **fields):
        self.events.append((self.now, 0, name, {**fields, "perf_cpu_page_fault": self.faults}))

    def exists(self, tid, name, pid=None, files=()):
        self.names[tid] = name
        self.event("lttng_statedump_process_state", tid=tid, pid=pid or tid, ppid=1, name=name)
        for descriptor, path in dict(files).items():
            self.event("lttng_statedump_file_descriptor", pid=tid, fd=descriptor, flags=0, filename=path)

    def switch(self, tid, state=1):
        self.event("sched_switch", prev_comm=self.names[self.running], prev_tid=self.running, prev_state=state,
                   next_comm=self.names[tid], next_tid=tid)
        self.running = tid

    def run(self, tid, milliseconds, faults=0):
        self.switch(tid)
        self.now += milliseconds
        self.faults += faults

    def idle_until(self, milliseconds, state=1):
        self.switch(0, state)
        self.now = milliseconds

    def call(self, name, result, /, **arguments):
        self.event("syscall_entry_" + name, **arguments)
        self.event("syscall_exit_" + name, ret=result)

    def fork(self, tid):
        name = self.names[tid] = self.names[self.running]
        self.event("sched_process_fork", parent_comm=name, parent_tid=self.running, parent_pid=self.running,
                   child_comm=name, child_tid=tid, child_pid=tid)

    def write(self, folder):
        self.switch(0)
        return write_trace(folder, self.events, ["perf_cpu_page_fault"])
