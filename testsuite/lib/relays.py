"""A real lttng-relayd on loopback, and a sender that gives it a stored trace, a packet at a time, as a tracer would."""
import contextlib
import pathlib
import socket
import struct

from harness import TIMEOUT, run, wait_until

LOOPBACK = "127.0.0.1"
# The commands of the streaming protocol. Version 2.4 is the first with live sessions, and has no chunks to set up.
ADD_STREAM, CREATE_SESSION, VERSION, SEND_METADATA, CLOSE_STREAM, SEND_INDEX, STREAMS_SENT = 1, 2, 5, 6, 7, 13, 16
LTTNG_OK = 10


def listening_ports():
    rows = [line.split() for line in pathlib.Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return {int(row[1].split(":")[1], 16) for row in rows if row[3] == "0A"}


@contextlib.contextmanager
def reserved_port():
    """It is bound and does not listen, so it refuses connections. The kernel gives it to nobody else, but the daemon can ask for it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, 0))
        yield holder.getsockname()[1]


class Relay:
    def __init__(self, process, control, data, live):
        self.process, self.control, self.data = process, control, data
        self.address = f"net://{LOOPBACK}:{live}"
        self.destination = f"net://{LOOPBACK}:{control}:{data}"

    def listing(self):
        return run("-i", "lttng-live", self.address, program="babeltrace2").stdout

    def await_viewer(self, session):
        wait_until(lambda: any(f"/{session} " in line and "1 client(s)" in line for line in self.listing().splitlines()), TIMEOUT)


@contextlib.contextmanager
def relay_daemon(lttng):
    with reserved_port() as control, reserved_port() as data, reserved_port() as live:
        places = [f"--{name}-port=tcp://{LOOPBACK}:{port}" for name, port in (("control", control), ("data", data), ("live", live))]
        with lttng.serving("lttng-relayd", *places, f"--output={lttng.home}/relayed-{live}") as process:
            wait_until(lambda: process.poll() is not None or {control, data, live} <= listening_ports())
            assert process.poll() is None
            yield Relay(process, control, data, live)


class Sender(contextlib.ExitStack):
    """A session from the host "testbed", for traces of tops.write_trace() with one CPU. Closing it destroys the session."""

    def __init__(self, relay, name, is_live=True):
        super().__init__()
        self.address = f"{relay.address}/host/testbed/{name}"
        self.name, self.traces, self.stream, self.sent = name, 0, None, 0
        self.control, self.data = (self.enter_context(socket.create_connection((LOOPBACK, port), TIMEOUT))
                                   for port in (relay.control, relay.data))
        self.ask(VERSION, struct.pack(">II", 2, 4), ">II")
        assert self.ask(CREATE_SESSION, struct.pack(">255s64sII", name.encode(), b"testbed", 1000 * is_live, 0), ">QI")[1] == LTTNG_OK

    def tell(self, command, payload):
        self.control.sendall(struct.pack(">QQII", 0, len(payload), command, 0) + payload)

    def ask(self, command, payload, answer):
        self.tell(command, payload)
        with self.control.makefile("rb") as stream:
            return struct.unpack(answer, stream.read(struct.calcsize(answer)))

    def add_stream(self, name):
        handle, status = self.ask(ADD_STREAM, struct.pack(">264s4096sQQ", name, f"testbed/{self.name}/{self.traces}".encode(), 0, 0), ">QI")
        assert status == LTTNG_OK
        return handle

    def add_index(self, bits, begin, end):
        assert self.ask(SEND_INDEX, struct.pack(">8Q", self.stream, self.sent, bits, bits, begin, end, 0, 0), ">I") == (LTTNG_OK,)

    def send(self, trace):
        """It takes the place of any earlier one, as the trace of one program follows another's."""
        if self.traces:
            assert self.ask(CLOSE_STREAM, struct.pack(">QQ", self.stream, self.sent - 1), ">I") == (LTTNG_OK,)
        self.traces, self.sent = self.traces + 1, 0
        self.metadata = self.add_stream(b"metadata")
        self.declare((trace / "metadata").read_bytes())
        self.stream = self.add_stream(b"channel0_0")
        assert self.ask(STREAMS_SENT, b"", ">I") == (LTTNG_OK,)
        self.send_packets((trace / "channel0_0").read_bytes())

    def declare(self, text):
        self.tell(SEND_METADATA, struct.pack(">QI", self.metadata, 0) + text)

    def send_packets(self, rest):
        while rest:
            begin, end, bits = struct.unpack_from("<3Q", rest)
            self.data.sendall(struct.pack(">QQQII", 0, self.stream, self.sent, bits // 8, 0) + rest[:bits // 8])
            self.add_index(bits, begin, end)
            rest, self.sent = rest[bits // 8:], self.sent + 1

    def idle_until(self, nanoseconds):
        """A beacon. The daemon ignores it while a packet is on its way, so first wait for an effect of the last packet."""
        self.add_index(0, 0, nanoseconds)
