"""The targets of libFuzzer in fuzz/, and the inputs that they start from.

`make fuzz` runs this file with a number of seconds and the names of some targets. An input that has ever made a target fail is kept
in fuzz/findings/, and is one of its seeds."""
import random
import struct
import subprocess
import sys
import zlib

import captures
import lttng
import own_traces
from harness import BUILD, ROOT, SUITE, output, words

FINDINGS = SUITE / "fuzz" / "findings"
SEPARATOR = b"\n=====\n"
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
    (folder / "perf").write_text("app 12/13 [001] 5.000100: 1003 cpu-clock:u:\n\t401136 work+0x16 (/bin/app)\n"
                                 "\tffffffff8100 [unknown] ([kernel.kallsyms])\n\napp 12 5.1: 1003 cpu-clock:u: 4011 main (/bin/app)\n")
    return [folder, SUITE / "tools/profile/samples"]


def rtt_seeds(folder):
    names = [captures.record(0, "thread_create", 3, 7, 4, b"pump"), captures.record(1, "lock_name", 7, b"bus")]
    kinds = [(name, layout) for name, (_, layout) in captures.LAYOUTS.items() if "s" not in layout]
    events = [captures.record(captures.WRAP - 90 + 5 * turn, name, *[7] * len(layout)) for turn, (name, layout) in enumerate(3 * kinds)]
    own = [captures.record(turn, *[("syscall_enter", 1, 7), ("syscall_exit", 1, 7), ("battery", -1, 2, b"cell")][turn % 3])
           for turn in range(9)]
    metadata, syscalls = captures.METADATA.encode(), captures.SYSCALLS.encode()
    for name, files in {"phoenix": [[], [], names, events, events[1:]], "own": [[metadata], [syscalls], [], own],
                        "types": [[metadata, MORE_TSDL.encode()], [], [b"\0\0\0\0\x26\1\3\0\7\0pump\0" + bytes(30)] * 30, own]}.items():
        (folder / name).write_bytes(SEPARATOR.join(b"".join(parts) for parts in files))
    return [folder]


def trace_seeds(folder):
    (folder / "varied").write_bytes(SEPARATOR.join(own_traces.varied().values()))
    events = [own_traces.event(2, "nothing", context=b""), own_traces.event(3, "text", b"text\0", context=b"")]
    (folder / "plain").write_bytes(SEPARATOR.join([own_traces.packet(0, 0, 1, 9, events), b"", b"", own_traces.metadata(contexts=[])]))
    return [folder]


def flight_seeds(folder):
    def record(kind, content):
        return struct.pack("<IIQ", 16 + len(content), kind, 1) + content

    text = b'uuid = "00000000-0000-0000-0000-000000000000";'
    events = [struct.pack("<IHHQ2s", 12, time % 2, 0, time, b"a") for time in range(1, 9)]
    for name, limit in ("ust/pid/app-1", 0), ("kernel", 420), ("../outside", 0):
        records = (record(0, struct.pack("<qQ64s", 100, len(text), name.encode()) + zlib.compress(text))
                   + record(1, struct.pack("<QQ", 3, 4) + b"".join(events[:4]))
                   + record(1, struct.pack("<QQ", 0, 8) + b"".join(events[4:])))
        (folder / name.split("/")[-1]).write_bytes(struct.pack("<H3Q", limit, 2, 0, len(records)) + records)
    return [folder]


def frame_seeds(folder):
    """For each version, memory of a few words that serve as flags, lengths and addresses at once."""
    words = [0x1000, 0x1005, 0x2005, 0x1007, 0x1008, 0x1040, 0x1064, 0x55550001, 0x601a, 8]
    for number in range(400):
        chance = random.Random(number)
        layout = bytes(chance.choices(range(0, 200, 8), k=60))
        (folder / str(number)).write_bytes(bytes([number % 8, number % 9]) + layout + struct.pack("<64Q", *chance.choices(words, k=64)))
    return [folder]


def go_table():
    """One function, in the form of Go 1.20."""
    names, units, files, values = b"main.f\0\0", bytes(4), b"f.go\0\0\0\0", bytes([0, 2, 4, 16, 4, 0, 2, 8, 0, 0, 0, 0])
    starts = [72 + sum(map(len, [names, units, files, values][:count])) for count in range(5)]
    return (struct.pack("<I4B8Q", 0xfffffff1, 0, 0, 1, 8, 1, 1, 0x1000, *starts) + names + units + files + values
            + struct.pack("<3I10I4B", 0, 12, 8, 0, 0, 0, 0, 1, 6, 1, 0, 0, 3, 0, 0, 0, 0))


def small_library(path, *arguments, machine=None):
    """From sources in its folder. With no padding, it has few bytes that do not matter."""
    compiler, *options = ["clang-19", f"--target={machine}-linux-gnu", "-fuse-ld=lld"] if machine else ["gcc"]
    output(*options, *arguments, "-fPIC", "-shared", "-nostdlib", "-o", path.name,
           "-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16,-z,common-page-size=16", program=compiler, cwd=path.parent)
    return path


def dwarf_seeds(folder):
    scratch = folder.parent / "scratch"
    scratch.mkdir(exist_ok=True)
    (scratch / "types.cc").write_text("""template<class C, class T> struct basic_string_view { long _M_len; const C *_M_str; };
        struct base { int low: 3; }; struct pair: base { union { float real; char text[4]; }; pair *next; }; __thread int own;
        static inline __attribute__((always_inline)) int twice(int n) { again: own += n; if (own < 9) goto again; return own; }
        int take(basic_string_view<char, int> view, pair both, double share) { return twice(both.low) + view._M_len * share; }""")
    small_library(scratch / "native", "-O2", "-g", "types.cc").rename(folder / "native")
    small_library(scratch / "arm64", "-O0", "-gdwarf-4", "types.cc", machine="aarch64").rename(folder / "arm64")
    return [folder]


def program_seeds(folder):
    scratch = folder.parent / "scratch"
    scratch.mkdir(exist_ok=True)
    (scratch / "go").write_bytes(go_table())
    (scratch / "code.c").write_text("""__thread int own; int other(int), (*chosen)(int);
        int jump(int n) { switch (n) { case 0: return other(own); case 1: return chosen(n); case 2: return 5; case 3: return other(1) + 1;
                                       case 4: own++; break; case 5: own--; } return n; }""")
    native = small_library(scratch / "native", "-O2", "-g", "-gsplit-dwarf", "-gdwarf-4", "code.c")
    output("-o", "package", "native-code.dwo", program="llvm-dwp-19", cwd=scratch)
    (folder / "split").write_bytes(native.read_bytes() + SEPARATOR + (scratch / "package").read_bytes())
    output("--compress-debug-sections=zstd", "--add-section=.gopclntab=go", small_library(scratch / "plain", "-O2", "-g", "code.c"),
           folder / "packed", program="objcopy", cwd=scratch)
    small_library(scratch / "arm64", "-O2", "code.c", machine="aarch64").rename(folder / "arm64")
    (scratch / "provider.c").write_text('#define LTTNG_UST_TRACEPOINT_CREATE_PROBES\n#define LTTNG_UST_TRACEPOINT_DEFINE\n'
                                        '#include "wire_provider.h"')
    small_library(scratch / "provider", "-Os", "-s", lttng.PROVIDER_HEADERS, "provider.c").rename(folder / "provider")
    return [folder]


def text_seeds(folder):
    """In the order of the fuzzer's readers."""
    texts = [[path.read_text() for path in sorted((SUITE / "formats").glob("*.recording"))],
             ["net://relay:5344/host/target/session", "[::1]:9100", "ssh://user@host:22", "kubectl exec -i pod --"],
             ["0x10k", "250ms", "file:///traces", "system.slice/*.service/", "containerd://0123456789ab"],
             ["-12.5e-3", "4.9e-324", "1.7976931348623158e308", "9007199254740993", "inf", "nan"],
             ["_ZN2ns3BoxIiE3getIcEET_v.isra.0", "_ZN1aB5cxx11Ev", "_RNvCs1234_5crate8function", "_ZN5crate1f17h0123456789abcdefE"],
             ["name: a\nID: 7\n\tfield:char comm[16];\toffset:8;\tsize:16;\tsigned:1;\n\tfield:__data_loc char[] name;\toffset:24;\tsize:4;"
              "\tsigned:1;\n\tfield:u8 address[4];\toffset:28;\tsize:4;\tsigned:0;\n"],
             ["4:cpu,cpuacct:/a/b\n3:memory:/../c\n0::/d\nNStgid:\t9\t1\nNSpid:\t9\t2\n"],
             ["glibc-ld.so.cache1.1\0/opt/libc.so.6\0/lib/glibc-hwcaps/v3/libc.so.6\0"],
             ["1000 20 JS:*name /file.js:1:2\n1010 8 py::f:/a.py\n2000 10 Compile::scratch\n3000 1 half"],
             ["-I\n/tapsets\n-DMAXACTION=5\n--memory=1G\n--runtime\nbpf\n-ga\narm64\n--compatible=4.8\n--\nword"],
             ["tscript\n-n\nhelp\ncreate", "tscript\n--group=a\n-mxml\nlist", "tscript\n-vv\n-g\n/dev/null\nversion\n-e"]]
    for reader, examples in enumerate(texts):
        for number, text in enumerate(examples):
            (folder / f"{reader}-{number}").write_text(chr(reader) + text)
    return [folder]


# For each target, its seeds and the size of its largest input.
TARGETS = {"front_end": (front_end_seeds, 2000), "bundle": (bundle_seeds, 300000), "markers": (marker_seeds, 20000),
           "filter": (filter_seeds, 1000), "metrics": (metric_seeds, 600), "profiles": (profile_seeds, 4000),
           "rtt": (rtt_seeds, 5000), "flight": (flight_seeds, 2000), "programs": (program_seeds, 30000), "texts": (text_seeds, 1500),
           "traces": (trace_seeds, 8000), "dwarf": (dwarf_seeds, 12000), "variables": (dwarf_seeds, 12000),
           "frames": (frame_seeds, 1200)}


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
