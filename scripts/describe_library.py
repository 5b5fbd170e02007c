"""Prints docs/library.md from the /// comments in the tapsets. Usage: describe_library.py TSCRIPT TAPSET...

A comment describes the declarations that follow it, up to the next blank line. tscript itself says which
variables an alias has."""
import pathlib
import re
import subprocess
import sys

DECLARATION = re.compile(r"^(?:function (\w+(?::\w+)?\(.*?\))|probe ([\w.]+) =|global (\w+))", re.M)


def describe_alias(tscript: str, name: str) -> str:
    listing = subprocess.run([tscript, "-L", name], stdout=subprocess.PIPE, text=True, check=True).stdout
    variables = ", ".join(f"`{variable}`" for variable in listing.split()[1:])
    return f" Variables: {variables}." if variables else ""


def describe_file(tscript: str, path: pathlib.Path) -> list[str]:
    lines = []
    for number, paragraph in enumerate(path.read_text().split("\n\n")):
        comment = " ".join(re.findall(r"^/// (.*)", paragraph, re.M))
        found = DECLARATION.findall(paragraph)
        if number == 0:
            lines += ["", f"## {path.name}", "", comment, "", "| Name | Meaning |", "|---|---|"]
        elif found and not comment:
            sys.exit(f"{path}: {''.join(found[0])} has no /// comment")
        elif found:
            names = "<br>".join(f"`{'probe ' if alias else ''}{function}{alias}{name}`" for function, alias, name in found)
            lines.append(f"| {names} | {comment}{describe_alias(tscript, found[0][1]) if found[0][1] else ''} |")
    return lines


def main() -> None:
    print("# The library\n\n`make format` writes this page from the comments in `tapsets/`.")
    for path in sorted(sys.argv[2:]):
        print("\n".join(describe_file(sys.argv[1], pathlib.Path(path))))


if __name__ == "__main__":
    main()
