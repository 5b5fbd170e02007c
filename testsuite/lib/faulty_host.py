"""faulty_host.py FAULT COMMAND...: a transport for --remote-shell that runs the command here, and damages what the runner says."""
import os
import pathlib
import random
import re
import struct
import subprocess
import sys
import threading

HEADER = (pathlib.Path(__file__).resolve().parents[2] / "tools/remote/wire.h").read_text()
KINDS = re.findall(r"^    FRAME_(\w+),", HEADER, re.MULTILINE)
FORMAT_COMMAND = 2
SYSTEMS = {"freebsd": b"FreeBSD amd64", "armv7l": b"Linux armv7l", "arm64": b"Linux aarch64", "x86_64": b"Linux x86_64"}


def scramble(content, seed):
    chance = random.Random(seed)
    words = list(struct.unpack(f"{len(content) // 8}Q", content))
    for _ in range(chance.randint(1, 3)):
        words[chance.randrange(len(words))] = chance.choice([0, 1, 511, 512, 1 << 31, 1 << 63, 2 ** 64 - 1, chance.getrandbits(64)])
    return struct.pack(f"{len(words)}Q", *words)


def damage(fault, kind, content):
    if (fault, kind) == ("release", "HELLO"):
        return kind, re.sub(b"\0[^\0]*\0", b"\0" + b"6.1/../../../tmp\0", content, count=1)
    if fault.startswith("older") and kind == "HELLO":
        return kind, content.replace(os.uname().release.encode(), b"2.6.32", 1)
    if (fault, kind) == ("escape", "DONE"):
        return kind, bytes(8) + b"\x1b[2Jwiped\0"
    if (fault, kind) == ("kind", "DONE"):
        return "RUN", content
    if (fault, kind) == ("program", "FILE"):
        return kind, content[:2000]
    if fault == "renamed" and kind in ("FILE", "ANSWER"):
        return kind, content.replace(b"sched_switch", b"sched_swivel")
    if (fault, kind) == ("short", "STATE"):
        return kind, content[:-8]
    if (fault, kind) == ("long", "STATE"):
        return kind, content + bytes(8)
    if (fault, kind) == ("command", "RECORDS"):
        return kind, content[:8] + struct.pack("IIQQ8s", 4, FORMAT_COMMAND, 0, 4, b"true")
    if (fault, kind) == ("overlong", "RECORDS"):
        return kind, content[:8] + struct.pack("I", 1 << 20) + content[12:]
    if fault.isdigit() and kind in ("STATE", "RECORDS"):
        return kind, scramble(content, int(fault))
    return kind, content


def pass_input(shell):
    while data := os.read(0, 1 << 16):
        shell.stdin.write(data)
        shell.stdin.flush()
    shell.stdin.close()


def send(data):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def main(fault, *command):
    shell = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    threading.Thread(target=pass_input, args=[shell], daemon=True).start()
    for line in shell.stdout:
        send(line.replace(f"Linux {os.uname().machine}".encode(), SYSTEMS[fault]) if fault in SYSTEMS else line)
        if line.endswith(b" stored\n"):
            break
    while len(head := shell.stdout.read(8)) == 8:
        number, size = struct.unpack("II", head)
        kind, content = damage(fault, KINDS[number], shell.stdout.read(size))
        send(struct.pack("II", KINDS.index(kind), len(content)) + content)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
