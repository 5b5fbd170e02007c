"""Reading what `tscript profile` writes."""
import collections
import re

from harness import SUITE, output

SAMPLES = SUITE / "tools/profile/samples"
START = r"_start;__libc_start_main;[\w.+]+;main;"


def folded(text):
    """The count of each stack. Functions of one name in two files can give a line twice."""
    counts = collections.Counter()
    for line in text.splitlines():
        stack, count = line.rsplit(" ", 1)
        counts[stack] += int(count)
    return counts


def samples_of(counts, pattern):
    return sum(count for stack, count in counts.items() if re.search(pattern, stack))


def share_of(counts, pattern):
    return 100 * samples_of(counts, pattern) / sum(counts.values())


def table(text):
    """For each function: its own share, its share with its callees, its own samples, and its file."""
    rows = re.findall(r"^ *([\d.]+)% +([\d.]+)% +(\d+)  (.+?)(?:  +(\S+))?$", text, re.M)
    return {name: (float(own), float(total), int(count), file) for own, total, count, name, file in reversed(rows)}


def tables(text):
    """The functions in each table, from the top, whatever is counted."""
    return [re.findall(r"^ *[\d.]+% +[\d.]+% +[\d.]+(?: \w+)?  (.+?)(?:  |$)", part, re.M) for part in text.split("  SELF ")[1:]]


def pprof(tmp_path, *arguments):
    return output("tool", "pprof", *arguments, program="go", env={"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)})


def pprof_stacks(tmp_path, path):
    """As folded() would give them, by Go's own reader."""
    counts = collections.Counter()
    for block in re.split(r"^-+\+-+\n", pprof(tmp_path, "-traces", "-sample_index=samples", path), flags=re.M)[1:-1]:
        count, names = block.split(None, 1)
        counts[";".join(name.strip() for name in reversed(names.splitlines()))] += int(count)
    return counts
