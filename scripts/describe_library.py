"""Prints docs/library.md from the /// comments in the tapsets. Usage: describe_library.py TSCRIPT TAPSET...

A comment describes the declarations that follow it, up to the next blank line. tscript itself says which
variables an alias has, except in the kernel's folders, where the answer would depend on this machine's kernel."""
import pathlib
import re
import subprocess
import sys

DECLARATION = re.compile(r"^(?:function (\w+(?::\w+)?\(.*?\))|probe ([a-z][\w., ]+) =|global (\w+(?:,\s+\w+)*))", re.M)
KERNEL_FOLDERS = ("kernel", "network", "devices")
TABLE_HEAD = ["", "| Name | Meaning |", "|---|---|"]


def describe_alias(tscript: str, name: str) -> str:
    listing = subprocess.run([tscript, "-L", name], stdout=subprocess.PIPE, text=True, check=True).stdout
    variables = ", ".join(f"`{variable}`" for variable in listing.split()[1:])
    return f" Variables: {variables}." if variables else ""


def assigned_in(text: str, folder: str) -> set[str]:
    """The variables that an alias's text sets: itself, by its macros, or by the aliases that it stands for."""
    text = re.sub(r'"[^"]*"|#.*', "", text)
    names = set(re.findall(r"(?<![\w.$@])([a-z]\w*) = ", re.sub(r"^probe [^=]+ =", "", text)))
    for macro in re.findall(r"@(\w+)", text):
        for body in re.findall(rf"^@define {macro}\b[^%]*%\((.*?)%\)", folder, re.M | re.S)[:1]:
            names |= assigned_in(body, folder)
    for inner in re.findall(r"[=,] ((?:\w+\.)+\w+)(?=[ ,])", text.split("{")[0]):
        for body in re.findall(rf"^probe {re.escape(inner)} =.*?(?=^probe|^$|\Z)", folder, re.M | re.S):
            names |= assigned_in(body, folder)
    return names


def describe_kernel_aliases(paragraph: str, path: pathlib.Path) -> str:
    folder = "\n".join(file.read_text() for file in [path, *sorted(path.parents[1].glob("kernel/*.tpm"))])
    aliases = [assigned_in(alias, folder) for alias in re.split(r"^(?=probe )", paragraph, flags=re.M)[1:]]
    common = set.intersection(*aliases)
    lists = [("Variables", common), ("In some", set.union(*aliases) - common)]
    return "".join(f" {label}: {', '.join(f'`{name}`' for name in sorted(names))}." for label, names in lists if names)


def describe_file(tscript: str, path: pathlib.Path) -> list[str]:
    lines: list[str] = []
    if "///" not in path.read_text():
        return lines
    for number, paragraph in enumerate(path.read_text().split("\n\n")):
        comment = " ".join(re.findall(r"^/// (.*)", paragraph, re.M))
        found = [names for names in DECLARATION.findall(paragraph) if comment or not "".join(names).startswith("__")]
        if number == 0:
            lines += ["", f"## {path.name}", "", comment, *TABLE_HEAD]
        elif found and not comment:
            sys.exit(f"{path}: {''.join(found[0])} has no /// comment")
        elif found:
            names = "<br>".join(f"`{'probe ' if alias else ''}{function}{alias}{' '.join(name.split())}`"
                                for function, alias, name in found)
            if found[0][1] and path.parent.name in KERNEL_FOLDERS:
                comment += describe_kernel_aliases(paragraph, path)
            elif found[0][1]:
                comment += describe_alias(tscript, found[0][1])
            lines.append(f"| {names} | {comment} |")
    return lines[:-len(TABLE_HEAD)] if lines[-1] == TABLE_HEAD[-1] else lines


def main() -> None:
    print("# The library\n\n`make format` writes this page from the comments in `tapsets/`.")
    for path in sorted(sys.argv[2:]):
        for line in describe_file(sys.argv[1], pathlib.Path(path)):
            print(line)


if __name__ == "__main__":
    main()
