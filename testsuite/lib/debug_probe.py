"""A stand-in for a debug probe and the chip's debug port, which QEMU lacks. OpenOCD drives its JTAG pins through the
remote_bitbang protocol. Behind them are an ADIv5 debug port and one memory access port, over the file that holds the
guest's RAM."""
import mmap
import contextlib
import socket
import threading

RAM_START = 0x21000000
CHIP_ID = 0x4BA00477
IDCODE, DPACC, APACC, ABORT = 0xE, 0xA, 0xB, 0x8
ACKNOWLEDGED = 2
POWER_REQUESTS = 0x50000000

# The JTAG state that follows each, with TMS low and high.
STATES = {"reset": ("idle", "reset"), "idle": ("idle", "select dr"),
          "select dr": ("capture dr", "select ir"), "select ir": ("capture ir", "reset")}
for side in ("dr", "ir"):
    STATES |= {f"capture {side}": (f"shift {side}", f"exit1 {side}"), f"shift {side}": (f"shift {side}", f"exit1 {side}"),
               f"exit1 {side}": (f"pause {side}", f"update {side}"), f"pause {side}": (f"pause {side}", f"exit2 {side}"),
               f"exit2 {side}": (f"shift {side}", f"update {side}"), f"update {side}": ("idle", "select dr")}


class DebugPort:
    def __init__(self, ram):
        self.words = memoryview(ram).cast("I")
        self.ram = ram
        self.result = self.control = self.select = self.address = 0
        self.transfer = 0x42

    def access_own(self, register, value):
        """A value of None reads."""
        if value is None:
            self.result = {4: self.control | self.control << 1, 8: self.select}.get(register, 0)
        elif register == 4:
            self.control = value & POWER_REQUESTS
        elif register == 8:
            self.select = value

    def access_memory(self, address, size, value):
        offset = address - RAM_START
        is_inside = 0 <= offset < len(self.ram)
        if value is None:
            self.result = self.words[offset // 4] if is_inside else 0
        elif is_inside and size == 4:
            self.words[offset // 4] = value  # in one store, as the guest is reading
        elif is_inside:
            self.ram[offset:offset + size] = value.to_bytes(4, "little")[offset % 4:][:size]

    def access_port(self, register, value):
        register |= self.select & 0xF0
        if self.select >> 24:
            self.result = 0
        elif register == 0x0C:
            size = 1 << (self.transfer & 3)
            self.access_memory(self.address, size, value)
            self.address += size if self.transfer & 0x30 else 0
        elif register >> 4 == 1:
            self.access_memory(self.address & ~15 | register & 12, 4, value)
        elif value is None:
            self.result = {0x00: self.transfer, 0x04: self.address, 0xF8: 0xFFFFFFFF, 0xFC: 0x24770011}.get(register, 0)
        elif register == 0x00:
            self.transfer = value & ~0x20 | 0x40
        elif register == 0x04:
            self.address = value


class Probe(threading.Thread):
    def __init__(self, ram_path):
        super().__init__(daemon=True)
        with open(ram_path, "r+b") as file:
            self.debug = DebugPort(mmap.mmap(file.fileno(), 0))
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.state, self.instruction, self.bits, self.length = "reset", IDCODE, 0, 32
        self.start()

    def capture(self):
        if self.state == "capture ir":
            return 1, 4
        if self.instruction in (DPACC, APACC, ABORT):
            return self.debug.result << 3 | ACKNOWLEDGED, 35
        return (CHIP_ID, 32) if self.instruction == IDCODE else (0, 1)

    def tick(self, mode, data):
        if self.state.startswith("shift"):
            self.bits = self.bits >> 1 | data << self.length - 1
        elif self.state.startswith("capture"):
            self.bits, self.length = self.capture()
        self.state = STATES[self.state][mode]
        if self.state in ("reset", "update ir"):
            self.instruction = IDCODE if self.state == "reset" else self.bits & 15
        elif self.state == "update dr" and self.instruction in (DPACC, APACC):
            access = self.debug.access_port if self.instruction == APACC else self.debug.access_own
            access(self.bits << 1 & 12, None if self.bits & 1 else self.bits >> 3)

    def run(self):
        """A digit sets the pins TCK, TMS and TDI, and R asks for TDO."""
        with self.listener, self.listener.accept()[0] as connection, contextlib.suppress(ConnectionError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            clock = 0
            while requests := connection.recv(65536):
                answers = bytearray()
                for request in requests:
                    if request == ord("R"):
                        answers.append(ord("0") + (self.bits & 1))
                    elif request >> 3 == ord("0") >> 3:
                        if request & 4 > clock:
                            self.tick(request >> 1 & 1, request & 1)
                        clock = request & 4
                connection.sendall(answers)
