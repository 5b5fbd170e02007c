"""Prints docs/diagnostics.md from the table of tags. Usage: describe_diagnostics.py TAGS_HEADER"""
import pathlib
import re
import sys

INTRODUCTION = """# Diagnostics

<!-- `make format` writes this page from lang/syntax/tags.h. -->

The compiler ends each error and warning about a script with a tag in brackets, such as `[unknown-variable]`. A tag is stable, and
the wording before it is not. `-w` hides warnings. [usage.md](usage.md#limits) has the limits that some tags refer to."""
HEADING_OR_TAG = re.compile(r'/\* (.*?) \*/|TAG\(\w+, "(.*?)",[\s\\]*"(.*)"\)')


def main() -> None:
    header = pathlib.Path(sys.argv[1]).read_text()
    table = header.partition("#define DIAGNOSTIC_TAGS")[2].partition("/* clang-format on */")[0]
    print(INTRODUCTION)
    for heading, tag, meaning in HEADING_OR_TAG.findall(table):
        print(f"\n## {heading}\n\n| Tag | Meaning |\n|---|---|" if heading else f"| `{tag}` | {meaning}. |")


if __name__ == "__main__":
    main()
