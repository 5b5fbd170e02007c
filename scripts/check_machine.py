"""Checks that only arch/ knows a machine. docs/porting.md says where such knowledge goes.

    check_machine.py FILE...
"""
import dataclasses
import pathlib
import re
import sys
from collections.abc import Iterator


@dataclasses.dataclass(frozen=True)
class Rule:
    what: str
    pattern: str
    allowed_in: tuple[str, ...] = ()


X86_REGISTERS = r"[re](?:[abcd]x|[sd]i|[sb]p|ip)|r(?:[89]|1[0-5])[dwb]?|[xyz]mm\d*|[re]flags|[fg]s_?base"
ARM64_REGISTERS = r"[xw](?:[12]?\d|30|zr)|wsp|pstate|nzcv|fp[cs]r|[a-z0-9]+_el[0-3]"
PAGE_SIZES = r"(?:4096|4095|16384|0x[14]000|0x[3]?fff|(?:<<|>>) 12)\b"

RULES = [
    # A name may be one part of an identifier, as in SAVED_RAX. IPPROTO_ESP and AF_X25 are protocols.
    Rule("a register's name", rf"(?i)(?<![a-z0-9\\])(?<!IPPROTO_)(?<!AF_)(?:{X86_REGISTERS}|{ARM64_REGISTERS})(?![a-z0-9])"),
    Rule("a register's name", r"%[fg]s\b|\buser_regs_struct\b|\buser_pt_regs\b|\buser_fpsimd_state\b|\bNT_ARM_|\bregs->"),
    Rule("Zydis", r"(?i)zydis|\bzyan"),
    Rule("a machine's name", r"(?i)x86|i386|ia32|amd64|aarch64|arm64|<cpuid\.h>|<asm/"),
    # An empty statement only binds the compiler, and a label, which follows a declaration on its line, only renames.
    # BPF's assembly is the same on every machine.
    Rule("inline assembly", r'(?:^|[;{}:]|\belse|#\s*define\s+\w+(?:\([^)]*\))?)\s*(?:__)?asm(?:__)?\b(?![\w\s]*\(\s*""\s*[:)])',
         ("runtime/kernel/bpf/image/",)),
    Rule("inline assembly", r'\b(?:__)?asm(?:__)?\b(?:\s+\w+)*\s*\((?!\s*""\s*[:)]|"\w+"\))', ("runtime/kernel/bpf/image/",)),
    # The kernel's own PAGE_SIZE is right for whichever kernel the module is built for, and so is @const's, which is in quotes.
    Rule("a page size", r'(?<![\w"])PAGE(?:_SIZE|_BYTES|_SHIFT|_MASK)\b', ("kmod/module/",)),
    Rule("a page size", rf"(?i)page.*{PAGE_SIZES}|{PAGE_SIZES}.*page"),
]


def check_file(name: str) -> Iterator[str]:
    if name.endswith((".S", ".s", ".asm")):
        yield f"{name}: a file of assembly belongs in arch/"
        return
    rules = [rule for rule in RULES if not name.startswith(rule.allowed_in)]
    for number, line in enumerate(pathlib.Path(name).read_text().splitlines(), 1):
        for what in sorted({rule.what for rule in rules if re.search(rule.pattern, line)}):
            yield f"{name}:{number}: {what} belongs in arch/"


def main() -> int:
    faults = [fault for name in sys.argv[1:] if not name.startswith("arch/") for fault in check_file(name)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
