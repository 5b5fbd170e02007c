"""The targets of libFuzzer in fuzz/, and the inputs that they start from.

`make fuzz` runs this file with a number of seconds and the names of some targets. An input that has ever made a target fail is kept
in fuzz/findings/, and is one of its seeds."""
import struct
import subprocess
import sys

import captures
from harness import BUILD, ROOT, SUITE, output, words

FINDINGS = SUITE / "fuzz" / "findings"
FORMATS = """global counts, sizes, times, text = "a"
    probe timer.ms(10).randomize(5), process.mark("hit") { counts["a", 1]++; sizes <<< 1; times <<< 2; text .= "b" }
    probe end { printf("%5d %-*s %#.3x %c %2b %p\\n", 1, 8, text, 2, 65, 3, 4); print(@hist_linear(sizes, 0, 9, 1), @hist_log(times)) }"""
MORE_TSDL = """typedef enum level : u8 { LOW, HIGH = 2 } level_t;
    struct pair { u16 a[2], b; floating_point { exp_dig = 8; mant_dig = 24; } c; };
    event { name = thread_create; id = 0x26; context := struct { level_t level; };
            fields := struct { u16 pid, tid; string name; struct pair more; u8 rest[20]; } align(8); };"""


def front_end_seeds(folder):
    return [SUITE / "language/conformance", SUITE / "language/cases", ROOT / "tapsets"]


def bundle_seeds(folder):
    output("-p4", "--runtime=user", "-m", folder / "sample", SUITE / "formats" / "sample.tp")
    output("-p4", "-m", folder / "function", "-e", f'global n probe process("{BUILD}/tscript-run").function("main") {{ n++ }}')
    output("-w", "-p4", "--runtime=user", "-m", folder / "formats", "-e", FORMATS)
    return [folder]


def filter_seeds(folder):
    for number, text in enumerate(['$ctx.procname == "a*b*\\*" && (!whole || real < -3.4e1) // why',
                                   "whole & 0xff7 == 0x240 /* or */ || ~either",
                                   "list[4] >> whole <= 017ul && text >= 'ab*'", '$app.a:b.c[1][2]->d != text || "a*" == "ab"',
                                   "either == (either < (-either != (real && 2)))"]):
        (folder / str(number)).write_text(text)
    return [folder]


def marker_seeds(folder):
    for name, flags in {"library": ["-O2", "-fPIC", "-shared", "-lc"],
                        "program": ["-O0", "-fno-PIE", "-static", "-Wl,-e,main,--unresolved-symbols=ignore-all"]}.items():
        subprocess.run(words("gcc", "-o", folder / name, SUITE / "targets/markers/operands.c", "-nostdlib",
                             "-fno-asynchronous-unwind-tables",
                             "-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16,-z,common-page-size=16,-Bsymbolic", *flags), check=True)
    (folder / "operands").write_text("-4@-96(%rbp,%r9,8) 8f@%xmm3 1@%ah -2@$-0x10 8@.bias+16(%rip) 4@(,%rax,4) %r15d")
    (folder / "arm64").write_text("-4@[x0, w1, sxtw 2] 8@[sp, #-16] 1@[x6, #:lo12:.bias+8] 8f@1.5e+0 4f@v3 8@[.bias+16] xzr -2@w30 #7")
    return [folder]


def metric_seeds(folder):
    (folder / "text").write_bytes(b'a"\\\n\\xff\xff\xc3\xa9\xe2\x80\xae')
    (folder / "histogram").write_bytes(struct.pack("<5B3xq8sdq4q", 2, 0, 3, 1, 2, 3, b"a\nb", 0.1, -1, 9, 1, 2, 3))
    return [folder]


def profile_seeds(folder):
    return [SUITE / "tools/profile/samples"]


def rtt_seeds(folder):
    names = [captures.record(0, "thread_create", 3, 7, 4, b"pump"), captures.record(1, "lock_name", 7, b"bus")]
    kinds = [(name, layout) for name, (_, layout) in captures.LAYOUTS.items() if "s" not in layout]
    events = [captures.record(captures.WRAP - 90 + 5 * turn, name, *[7] * len(layout)) for turn, (name, layout) in enumerate(3 * kinds)]
    own = [captures.record(turn, *[("syscall_enter", 1, 7), ("syscall_exit", 1, 7), ("battery", -1, 2, b"cell")][turn % 3])
           for turn in range(9)]
    metadata, syscalls = captures.METADATA.encode(), captures.SYSCALLS.encode()
    for name, files in {"phoenix": [[], [], names, events, events[1:]], "own": [[metadata], [syscalls], [], own],
                        "types": [[metadata, MORE_TSDL.encode()], [], [b"\0\0\0\0\x26\1\3\0\7\0pump\0" + bytes(30)] * 30, own]}.items():
        (folder / name).write_bytes(b"\n=====\n".join(b"".join(parts) for parts in files))
    return [folder]


# For each target, its seeds and the size of its largest input.
TARGETS = {"front_end": (front_end_seeds, 2000), "bundle": (bundle_seeds, 300000), "markers": (marker_seeds, 20000),
           "filter": (filter_seeds, 1000), "metrics": (metric_seeds, 600), "profiles": (profile_seeds, 4000),
           "rtt": (rtt_seeds, 5000)}


def fuzz_command(name, folder, *options):
    """New inputs gather in `folder`, and so does one that fails."""
    make_seeds, longest = TARGETS[name]
    for part in ("corpus", "seeds"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    return words(BUILD / "fuzz" / name, f"-max_len={longest}", "-timeout=25", "-close_fd_mask=3", f"-artifact_prefix={folder}/",
                 *options, folder / "corpus", *make_seeds(folder / "seeds"), *FINDINGS.glob(name))


if __name__ == "__main__":
    seconds, *names = sys.argv[1:]
    if unknown := set(names) - set(TARGETS):
        sys.exit(f"there is no fuzzer {unknown.pop()}; there are {', '.join(TARGETS)}")
    sys.exit(any([subprocess.run(fuzz_command(name, BUILD / "fuzz" / "runs" / name, f"-max_total_time={seconds}")).returncode
                  for name in names or TARGETS]))
