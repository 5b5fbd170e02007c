"""What arm64's Description finds in Debian's programs must be what LLVM's disassembler and readelf show."""
import functools
import re

import pytest

import foreign
from harness import BUILD, output
from needs import needs

pytestmark = [pytest.mark.slow, needs("debian-mirror")]
FILES = {"python": "usr/bin/python3.11", "ruby": "usr/lib/aarch64-linux-gnu/libruby-3.1.so.3.1",
         "libc": "usr/lib/aarch64-linux-gnu/libc.so.6"}
RETURN, TAIL_CALL, INDIRECT, LOOP = range(4)
CONSTANT, REGISTER, VECTOR, MEMORY = range(1, 5)
STORES = ("st", "cmp", "cmn", "tst", "ccm", "fcmp", "fccmp", "cb", "tbz", "tbnz", "br", "blr", "ret", "prf", "msr", "dc", "ic")


def debian_file(pattern):
    path, = foreign.unpack_system("arm64", foreign.FULL).glob(pattern)
    return path


@pytest.fixture(scope="module", params=FILES)
def path(request):
    return debian_file(FILES[request.param])


def describe(what, path):
    return [line.split() for line in output(what, path, program=BUILD / "unit" / "describe_arm64").splitlines()]


@functools.lru_cache(maxsize=1)
def listing(path):
    return output("-d", "--no-show-raw-insn", path, program="llvm-objdump-19")


@functools.lru_cache(maxsize=1)
def code_of(path):
    lines = re.findall(r"^ *(\w+): *\t(\S+)\t?([^</\n]*)", listing(path), re.M)
    return {int(address, 16): (mnemonic, operands.strip()) for address, mnemonic, operands in lines}


def target(instruction):
    is_direct = re.fullmatch(r"b|b\.\w+|[ct]bn?z", instruction[0])
    return int(instruction[1].split()[-1], 16) if is_direct else None


def expected_kind(code, address, start, end):
    """A stub for an erratum has one instruction, and jumps back."""
    destination = target(code[address])
    if code[address][0].startswith("ret"):
        return RETURN
    if destination == start:
        return LOOP
    is_inside = destination is None or start <= destination < end or target(code.get(destination + 4, ("", ""))) == address + 4
    return None if is_inside else TAIL_CALL


def test_exits(path):
    """GCC makes a tail call through a pointer only by x16 or x17, and a `switch` adds to its register. setcontext() jumps to no callee,
    and _start has no caller."""
    code, functions = code_of(path), describe("exits", path)
    assert len(functions) > 3000
    setcontext = [int(address, 16) for address in re.findall(r"^(\w+) <setcontext>:", listing(path), re.M)]
    entry = int(re.search(r"Entry point address: +(\w+)", output("-h", path, program="readelf"))[1], 16)
    for start, end, *exits in functions:
        start, end = int(start, 16), int(end, 16)
        found = {int(address, 16): int(kind) for address, kind in (text.split(":") for text in exits)}
        for address in range(start, end, 4):
            if code.get(address, ("",))[0] == "br":
                is_table = code[address - 4][0] == "add" and re.search(r"sxt. #2", code[address - 4][1])
                if is_table or code[address][1] in ("x16", "x17"):
                    assert found.get(address) == (None if is_table or start in setcontext else INDIRECT), hex(address)
            elif address in code:
                kind = expected_kind(code, address, start, end)
                assert found.get(address) == (None if start == entry and "python" in path.name else kind), hex(address)


def registers(text):
    """As a mask, in which vector registers come second."""
    names = re.findall(r"\b(?:([xw])|[vqdshbz])(\d+)\b|\b(w?sp)\b", text)
    return sum({1 << (31 if sp else int(number) + 32 * (not general)) for general, number, sp in names})


def test_effects(path):
    """No register is read that the instruction does not name, and none that it writes is missed."""
    code = code_of(path)
    for address, read, written in describe("effects", path):
        mnemonic, operands = code.get(int(address, 16), ("", ""))
        results = [] if mnemonic.startswith(STORES) else operands.split(",")[:2 if mnemonic.startswith(("ldp", "ldnp")) else 1]
        advanced = re.findall(r"\[(\w+)(?:[^]]*\]!|\],)", operands)
        assert mnemonic == "ret" or not int(read, 16) & ~registers(operands), (address, mnemonic, operands)
        assert not registers(" ".join(results + advanced)) & ~int(written, 16), (address, mnemonic, operands)


def test_the_linkage_table(path):
    entries = {(int(address, 16), name) for address, name in re.findall(r"^(\w+) <(\w+)@plt>:", listing(path), re.M)}
    assert {(int(address, 16), name) for address, name in describe("linkage", path)} == entries != set()


def test_frames_can_be_unwound(path):
    """glibc has a few functions in assembly that keep their return address in another register."""
    assert len({function for function, _ in describe("rules", path)}) <= (3 if "libc" in path.name else 0)


def expected_operand(size, place):
    base, offset = re.fullmatch(r"\[?(x\d+|sp)?(?:, )?(-?\d+)?\]?", place).groups()
    kind = MEMORY if "[" in place else REGISTER if base else CONSTANT
    return [kind, int(size), 31 if base == "sp" else int(base[1:]) if base else -1, int(offset or 0)]


@pytest.mark.parametrize("pattern", [FILES["python"], FILES["ruby"], "usr/lib/postgresql/*/bin/postgres"])
def test_operands(pattern):
    path = debian_file(pattern)
    texts = re.findall(r"(-?\d)@(\[.*?\]|\S+)", output("-n", path, program="readelf"))
    assert [list(map(int, words)) for words in describe("operands", path)] == [expected_operand(*text) for text in texts] != []
