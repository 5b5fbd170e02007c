"""Traces in tscript's own layout, made from numbers, with what a recording seldom has: ties, losses, odd bytes and damage."""
import re
import struct
import uuid

from traces import SAMPLE

HEAD = struct.Struct("<I16sIQQQQQQQI")
FIRST, SECOND = uuid.UUID(int=1), uuid.UUID(int=2)


def integer(bits, signed=0, base=10, encoding=""):
    return f"integer {{ size = {bits}; align = 8; signed = {signed};{encoding and f' encoding = {encoding};'} base = {base}; }}"


CONTEXTS = [f"{integer(32, 1)} _vtid", "string _procname"]
STACK = [f"{integer(32)} __stack_length", f"{integer(64, base=16)} _stack[__stack_length]"]
EVENTS = {
    "nothing": [],
    "numbers": [f"{integer(8, 1)} _small", f"{integer(16, 1, 16)} _mask", f"{integer(64)} _large", f"{integer(64, 1)} _least",
                "floating_point { exp_dig = 11; mant_dig = 53; align = 8; } _real"],
    "text": ["string _text"],
    "lists": [f"{integer(8)} __bytes_length", f"{integer(16, 1, encoding='none')} _bytes[__bytes_length]",
              f"{integer(8, 1, encoding='UTF8')} _label[4]", f"{integer(16)} __msg_length",
              f"{integer(8, 1, encoding='UTF8')} _msg[__msg_length]"]}


def metadata(identity=FIRST, contexts=CONTEXTS, events=EVENTS):
    """The stored sample's, with other members."""
    def members(scope, declarations):
        return f"\t{scope} := struct {{\n" + "".join(f"\t\t{member};\n" for member in declarations) + "\t};\n"

    text = re.sub(r'uuid = ".*"', f'uuid = "{identity}"', (SAMPLE / "ust/metadata").read_text().split("\tevent.context")[0])
    text += members("event.context", contexts) * bool(contexts) + "};\n"
    for number, (name, fields) in enumerate(events.items()):
        text += f'\nevent {{\n\tid = {2 * number};\n\tstream_id = 0;\n\tname = "{name}";\n{members("fields", fields)}}};\n'
    return text.encode()


def event(time, name, fields=b"", context=b"\7\0\0\0pump\0"):
    return struct.pack("<HQ", 2 * list(EVENTS).index(name), time) + context + fields


def packet(cpu, number, begin, end, events=(), lost=0, identity=FIRST, padding=0):
    size = HEAD.size + sum(map(len, events))
    return HEAD.pack(0xc1fc1fc1, identity.bytes, 0, cpu, begin, end, 8 * size, 8 * (size + padding), number, lost, cpu) + b"".join(
        events) + bytes(padding)


def varied(text=b"a \"b\" 'c'? \\ \a\b\x1b\f\n\r\t\v\x01\x7f \xc3\xa9 \xff \xe2\x80\xae"):
    """The files of two traces. CPU 0 has two, from a series whose oldest has gone. Several events have the time 20."""
    stack = struct.pack("<I2Q", 2, 0x401000, 2**64 - 1)
    return {
        "a/channel0_0": packet(0, 5, 10, 20, [event(10, "nothing"), event(20, "text", text + b"\0")], lost=2, padding=3),
        "a/channel0_1": packet(1, 0, 5, 5) + packet(1, 1, 5, 3 * 10**9, lost=1, events=[
            event(20, "numbers", struct.pack("<bhQqd", -128, -2, 2**64 - 1, -2**63, 1 / 3)), event(20, "text", b"x\0"),
            event(3 * 10**9, "lists", struct.pack("<B2h4sH3s", 2, -1, 300, b"full", 3, b"a\0b"))]),
        "a/channel0_2": packet(0, 6, 21, 30, [event(30, "lists", struct.pack("<B4sH", 0, b"ab", 0))], lost=7),
        "a/metadata": metadata(),
        "b/channel0_0": packet(0, 0, 1, 40, [event(20, "nothing", context=stack), event(40, "nothing", context=bytes(4))], identity=SECOND),
        "b/metadata": metadata(SECOND, STACK, {"nothing": []})}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder
