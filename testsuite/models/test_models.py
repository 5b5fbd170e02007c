"""Checks the protocols on shared memory with spin, under the weak memory of memory.pml. README.md has the method."""
import dataclasses
import enum
import fcntl
import functools
import hashlib
import os
import pathlib
import re
import subprocess

import pytest

from harness import BUILD, COMPILERS, ROOT, TIMEOUT, output, run, words

HERE = pathlib.Path(__file__).resolve().parent


def constants(model):
    return {name: int(value) for name, value in re.findall(r"^#define (\w+) +(\d+)\b", (HERE / model).read_text(), re.M)}


def without_comments(text):
    return re.sub(r"/\*.*?\*/", "", text, flags=re.S)


def paragraphs(name):
    text = re.sub(r"^#.*\n", "", (HERE / name).read_text(), flags=re.M)
    return [[line.strip() for line in paragraph.splitlines()] for paragraph in re.split(r"\n\n+", text.strip())]


Order = enum.IntFlag("Order", {name: constants("memory.pml")[name]
                               for name in ("ACQUIRE", "RELEASE", "SEQUENTIAL", "COMPILER", "FULL", "REMOTE")})


# ---- The orderings that the C source has ----

OPERATION = r"\b(?:(LOAD|STORE)_[A-Z]+|[A-Z]+_(BARRIER)|FETCH_AND_ADD|COMPARE_AND_SWAP|__atomic_\w+)(?=\()"
MEMBARRIER = "syscall(SYS_membarrier"
MEANINGS = {
    r"__atomic_\w+_n.*__ATOMIC_RELAXED": Order(0),
    r"__atomic_(load_n|thread_fence).*__ATOMIC_ACQUIRE": Order.ACQUIRE,
    r"__atomic_(store_n|thread_fence).*__ATOMIC_RELEASE": Order.RELEASE,
    r"__atomic_load_n.*__ATOMIC_SEQ_CST": Order.ACQUIRE | Order.SEQUENTIAL,
    r"__atomic_thread_fence.*__ATOMIC_SEQ_CST": Order.FULL,
    r"__sync_": Order.ACQUIRE | Order.RELEASE,
    r'__asm__ volatile\("" ::: "memory"\)': Order.COMPILER,
}


def meaning_of(call):
    """Of a macro of arch/order.h, or of the compiler's own operation"""
    macro = re.search(rf"^#define {call.split('(')[0]}\(.*?\) (.*)", (ROOT / "arch/order.h").read_text(), re.M)
    definition = macro[1] if macro else call.split(";")[0]
    meaning, = [order for pattern, order in MEANINGS.items() if re.match(pattern, definition)]
    return meaning


def function_text(path, function):
    found = re.search(rf"^\w[^\n;]*\b{function}\([^;{{]*\)\n{{\n(.*?)^}}", (ROOT / path).read_text(), re.M | re.S)
    assert found, f"{path} has no {function}(), which accesses.txt lists"
    return " ".join(without_comments(found[1]).split())


def operations_in(text):
    """The text with LOAD, STORE and BARRIER for the operations of those sorts, and each operation's ordering by its place in that"""
    orderings, plain, end = {}, "", 0
    for found in re.finditer(OPERATION, text):
        plain += text[end:found.start()]
        orderings[len(plain)] = meaning_of(text[found.start():])
        if found[0] == "FETCH_AND_ADD" and not plain.endswith("= "):
            orderings[len(plain)] &= ~Order.ACQUIRE  # as in BPF, where the value is not used
        plain += found[1] or found[2] or found[0]
        end = found.end()
    return plain + text[end:], orderings


@functools.cache
def source_orderings():
    named = {}
    for heading, *lines in paragraphs("accesses.txt"):
        text, orderings = operations_in(function_text(*heading.split()))
        end = 0
        for name, piece in (line.split(maxsplit=1) for line in lines if not line.startswith("needless")):
            start = text.find(piece, end)
            assert start >= 0, f"{heading} lacks `{piece}` where accesses.txt has it; bring that and the models up to date"
            end = start + len(piece)
            ordering = Order.REMOTE if piece.startswith(MEMBARRIER) else orderings.pop(start, None)
            if name != "-":
                assert ordering is not None and name not in named, name
                named[name] = ordering
        unlisted = [text[start:start + 50] for start in orderings]
        assert not unlisted, f"{heading} has accesses that accesses.txt lacks; add them, and to the models if they matter"
    return named


def needless_orderings():
    for _, *lines in paragraphs("accesses.txt"):
        for first, second, *_ in map(str.split, lines):
            if first != "needless":
                name = first
            else:
                yield name, Order[second.rstrip(":")]


ACCESSES = [line.split()[0] for _, *lines in paragraphs("accesses.txt") for line in lines if line[0].isupper()]
NEEDLESS = list(needless_orderings())


def needed_orderings():
    """There are none if the source no longer matches accesses.txt, which test_a_protocol_is_sound() then reports."""
    try:
        orderings = source_orderings()
    except AssertionError:
        return []
    return [(name, order) for name in orderings for order in Order if order in orderings[name] and (name, order) not in NEEDLESS]


def without(orderings, name, order):
    """What is left of membarrier() is a barrier in its caller, and of a full barrier one for the compiler."""
    rest = {Order.REMOTE: Order.FULL, Order.FULL: Order.COMPILER}.get(order, orderings[name] & ~order)
    return {**orderings, name: rest}


# ---- Running spin ----

@functools.cache
def verifier(model, names):
    """The program that searches the model, with these names for its settings"""
    sources = [(HERE / name).read_text() for name in (model, "memory.pml")]
    folder = BUILD / "models" / hashlib.sha256(repr((sources, names, output("-V", program="spin"))).encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "pan").exists():
            (folder / "model.pml").write_text("".join(f"#define {name} (settings[{number}])\n" for number, name in enumerate(names))
                                              + f'#include "{HERE / model}"\n')
            for step in ("spin -a model.pml", "gcc -w -DSAFETY -DNOREDUCE -DNOFAIR -DMEMLIM=2048 -o new pan.c", "mv new pan"):
                subprocess.run(words("nice", "timeout", TIMEOUT, *step.split()), cwd=folder, check=True)
    return folder / "pan"


def pan(program, values, folder, *options):
    return run("timeout", 5 * TIMEOUT, program, *options, program="nice", cwd=folder, timeout=None,
               env={"PATH": os.environ["PATH"], "SETTINGS": " ".join(str(int(value)) for value in values)}).stdout


def is_sound(model, orderings, folder):
    """A run that is not leaves its trail in the folder. -E lets the runs with a wrong guess get stuck."""
    report = pan(*model.prepare(orderings), folder, "-E", "-n", "-w14")
    if "assertion violated is_sound" in report:
        return False
    assert "errors: 0" in report and not re.search("too small|not completed|out of memory", report), report
    return True


def require_sound(model, orderings, folder):
    if not is_sound(model, orderings, folder):
        steps = re.findall(r"^thread.*", pan(*model.prepare(orderings), folder, "-S"), re.M)
        pytest.fail("\n".join([f"{model.name}: memory can go in this order", *steps]))


@dataclasses.dataclass
class Protocol:
    """A model in Promela. Each setting is a number, or the name of the access that it stands for."""
    name: str
    model: str
    settings: dict
    larger: dict

    def names(self):
        mentioned = re.findall(r"\w+", without_comments((HERE / self.model).read_text()))
        return (*self.settings, *(name for name in ACCESSES if name in mentioned))

    def uses(self, access):
        return access in (*self.names(), *self.settings.values())

    def prepare(self, orderings):
        values = [self.settings.get(name, name) for name in self.names()]
        return verifier(self.model, self.names()), [orderings.get(value, value) for value in values]


@dataclasses.dataclass
class Litmus:
    """A paragraph of litmus.txt or handovers.txt"""
    name: str
    lines: list

    def uses(self, access):
        return any(access in line.replace(",", " ").split() for line in self.lines)

    def prepare(self, orderings):
        known = constants("litmus.pml")
        first, second, *last = [[step.split() for step in line.split(",")] for line in self.lines]
        places, values = {}, []
        for thread in first, second:
            assert len(thread) < known["MOST_STEPS"]
            for operation, *rest in thread:
                *ordering, place, value = [*rest, None, 0] if operation == "barrier" else rest
                parts = ordering[0].split("|") if ordering else []
                values += [known[operation.upper()], sum({**Order.__members__, **orderings}[part] for part in parts),
                           places.setdefault(place, len(places)) if place else 0, value]
            values += [known["END"]] * 4 * (known["MOST_STEPS"] - len(thread))
        assert len(places) <= known["PLACES"]
        ends = {places[place]: value for line in last for place, value in line}
        return verifier("litmus.pml", ()), values + [ends.get(place, 0) for place in range(known["PLACES"])]


PROTOCOLS = [
    Protocol("shards in a process", "shards.pml", {"IN_KERNEL": 0, "HITS": 2, "MERGES": 2}, {"HITS": 3, "MERGES": 3}),
    Protocol("shards in the kernel", "shards.pml", {"IN_KERNEL": 1, "HITS": 2, "MERGES": 2}, {"HITS": 3, "MERGES": 3}),
    Protocol("a global's lock", "locks.pml", {"TAKE": "LOCK_GLOBAL", "GIVE": "UNLOCK_GLOBAL", "TURNS": 1}, {"TURNS": 3}),
    Protocol("a worker's claim", "locks.pml", {"TAKE": "CLAIM_WORKER", "GIVE": "RELEASE_WORKER", "TURNS": 1}, {"TURNS": 3}),
    Protocol("a call's slot", "locks.pml", {"TAKE": "TAKE_SLOT", "GIVE": "RELEASE_SLOT", "TURNS": 1}, {"TURNS": 3}),
    Protocol("a ring", "rings.pml", {"RECORDS": 3, "PASSES": 2}, {"RECORDS": 4, "PASSES": 3}),
    Protocol("requests", "requests.pml", {"REQUESTS": 2}, {"REQUESTS": 3}),
]
HANDOVERS = [Litmus(name, lines) for name, *lines in paragraphs("handovers.txt")]


def cases(models, *marks):
    return [pytest.param(model, id=model.name + " (larger)" * bool(marks), marks=marks) for model in models]


LARGER = [dataclasses.replace(protocol, settings={**protocol.settings, **protocol.larger}) for protocol in PROTOCOLS]
MODELS = cases(HANDOVERS + PROTOCOLS) + cases(LARGER, pytest.mark.slow)


# ---- The tests ----

@pytest.mark.parametrize("litmus", cases(Litmus(name, lines) for name, *lines in paragraphs("litmus.txt")))
def test_the_memory_allows_what_arm64_allows(litmus, tmp_path):
    is_forbidden = {"allowed": False, "weaker": False, "forbidden": True}[litmus.name.split(": ")[1]]
    assert is_sound(litmus, {}, tmp_path) == is_forbidden


# The second processor has atomic instructions, and ldapr, which acquires without waiting for an earlier release.
@pytest.mark.parametrize("processor, acquire, add, swap", [("cortex-a53", "ldar", "ldaxr stlxr", "ldaxr stlxr"),
                                                           ("neoverse-n1", "ldapr", "ldaddal", "casal")])
def test_each_operation_becomes_the_instructions_that_the_memory_stands_for(processor, acquire, add, swap):
    wanted = {"LOAD_ACQUIRE(*p)": acquire, "LOAD_SEQUENTIAL(*p)": "ldar", "LOAD_UNORDERED(*p)": "ldr",
              "(STORE_RELEASE(*p, 1), 0)": "stlr", "(STORE_UNORDERED(*p, 1), 0)": "str",
              "FETCH_AND_ADD(*p, 1)": add, "COMPARE_AND_SWAP(*p, 0, 1)": swap,
              "(ACQUIRE_BARRIER(), 0)": "dmb ishld", "(RELEASE_BARRIER(), 0)": "dmb ish", "(FULL_BARRIER(), 0)": "dmb ish"}
    source = "".join(f"long f{number}(long *p) {{ return {use}; }}\n" for number, use in enumerate(wanted))
    assembly = output("--target=aarch64-linux-gnu", f"-mcpu={processor}", "-mno-outline-atomics", "-O2", "-S", "-o", "-",
                      "-include", ROOT / "arch/order.h", "-xc", "-", program=COMPILERS["clang"], input=source)
    functions = re.split(r"^f\d+:", assembly, flags=re.M)[1:]
    found = [" ".join(re.findall(r"^\t((?:ld|st|cas)\w+|dmb\t\w+)", text, re.M)).replace("\t", " ") for text in functions]
    assert dict(zip(wanted, found)) == wanted


@pytest.mark.parametrize("model", MODELS)
def test_a_protocol_is_sound(model, tmp_path):
    require_sound(model, source_orderings(), tmp_path)


@pytest.mark.parametrize("access, order", needed_orderings(), ids=lambda part: part.name.lower() if isinstance(part, Order) else None)
def test_a_protocol_fails_without_an_ordering(access, order, tmp_path):
    weaker = without(source_orderings(), access, order)
    assert not all(is_sound(model, weaker, tmp_path) for model in HANDOVERS + PROTOCOLS if model.uses(access)), \
        "no model needs it; if nothing else does, say so in accesses.txt"


@pytest.mark.parametrize("model", [case for case in MODELS if any(case.values[0].uses(access) for access, _ in NEEDLESS)])
def test_a_protocol_is_sound_without_the_needless_orderings(model, tmp_path):
    orderings = source_orderings()
    for access, order in NEEDLESS:
        assert order in orderings[access], f"{access} no longer has the ordering that accesses.txt calls needless"
        orderings = without(orderings, access, order)
    require_sound(model, orderings, tmp_path)
