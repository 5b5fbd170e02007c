"""Writing the captures that a small board sends over RTT."""
import struct

WRAP = 1 << 32
LAYOUTS = {"interrupt_enter": (0x20, "B"), "interrupt_exit": (0x21, "B"), "thread_scheduling": (0x22, "H"),
           "thread_enqueued": (0x24, "H"), "thread_waking": (0x25, "H"), "thread_create": (0x26, "HHB128s"),
           "syscall_enter": (0x28, "BH"), "syscall_exit": (0x29, "BH"), "lock_name": (0x2C, "I16s"),
           "lock_set_enter": (0x2D, "HI"), "lock_set_acquired": (0x2E, "HI"), "lock_set_exit": (0x2F, "HI"),
           "lock_clear": (0x30, "HI"), "thread_priority": (0x31, "HB"), "battery": (0x40, "hQ4s")}
METADATA = """/* CTF 1.8 */
typealias integer { size = 8; align = 8; signed = false; } := u8;
typealias integer { size = 16; align = 8; signed = false; } := u16;
typealias integer { size = 16; align = 8; signed = true; } := i16;
typealias integer { size = 32; align = 8; signed = false; } := u32;
typealias integer { size = 8; align = 8; signed = false; encoding = ASCII; } := letter;
trace { major = 1; minor = 8; byte_order = le; };
clock { name = monotonic; freq = 1000000; };
stream {
    event.header := struct { u32 timestamp; u8 id; };
    packet.context := struct { u8 cpu; };
};
// The same as ever.
event { name = syscall_enter; id = 0x28; fields := struct { u8 n; u16 tid; }; };
event { name = syscall_exit; id = 0x29; fields := struct { u8 n; u16 tid; }; };
event {
    name = "battery";
    id = 64;
    fields := struct { i16 current; integer { size = 64; align = 8; base = 16; } charge; letter cell[4]; };
};
"""
SYSCALLS = """/* ID(not_this_one) */
#define SYSCALLS(ID) \\
\tID(first) \\
\t\\
\tID(added) \\
\tID( third )
"""


def record(time, name, *fields):
    number, layout = LAYOUTS[name]
    return struct.pack(f"<IB{layout}", time % WRAP, number, *fields)


def named(text, size):
    """Rubbish follows a name, and here it looks like records."""
    return (text.encode() + b"\0" + b"\x22\x28\x01\x26\x00\x2d\x20" * 20)[:size]


def capture(folder, **channels):
    folder.mkdir(exist_ok=True)
    for name, records in channels.items():
        (folder / f"channel_{name}").write_bytes(b"".join(records))
    return folder
