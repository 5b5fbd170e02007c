"""Runs each section of docs/tutorial.md as a reader would, and compares what it prints with the page. Checks the manual's links too."""
import re
import shlex

import pytest

from harness import BUILD, ROOT, output
from needs import require

FOLDER = "/tmp/tutorial"
SET_UP, *SECTIONS = (ROOT / "docs" / "tutorial.md").read_text().split("\n## ")
BLOCK = re.compile(r"^```console\n(.*?)^```", re.M | re.S)
COMMAND = re.compile(r"^\$ ((?:[^'\n]|'[^']*')*)\n", re.M)
TARGETS_LINE = re.compile(r"\d+( cents)?")
PRELUDE = """sudo() { "$@"; }; trap 'echo "failed with status $?"' ERR"""


def commands_in(section):
    return [text for block in BLOCK.findall(section) for text in COMMAND.findall(block)]


def settled(text):
    """A target's own lines can come before or after the script's, so they go last."""
    return sorted((line.rstrip() for line in text.splitlines() if line.strip()), key=lambda line: bool(TARGETS_LINE.fullmatch(line)))


def pattern_for(line):
    """Times and addresses vary, and `...` stands for what the page leaves out."""
    return re.sub(r"\d+(?=\\ us)|0x[0-9a-f]+", r"\\w+", re.escape(line)).replace(re.escape("..."), ".*")


@pytest.mark.parametrize("section", [pytest.param(text, id=text.split("\n")[0]) for text in SECTIONS if "```" in text])
def test_a_section(section, tmp_path):
    commands = commands_in(section)
    for text in commands:
        if text.startswith("sudo "):
            assert "if (target_set_pid(pid()))" in text
            require("bpf")
    folder = str(tmp_path / "tutorial")
    script = "\n".join([PRELUDE, *commands_in(SET_UP), *commands]).replace(FOLDER, shlex.quote(folder))
    printed = output("-c", script.replace("$PWD/build", shlex.quote(f"{BUILD}") + ":/usr/bin"), program="bash", cwd=ROOT)
    printed = settled(printed.replace(folder, FOLDER))
    shown = settled(COMMAND.sub("", "".join(BLOCK.findall(section))))
    assert shown and len(printed) == len(shown), printed
    assert [(line, actual) for line, actual in zip(shown, printed) if not re.fullmatch(pattern_for(line), actual)] == []


def test_the_manuals_links_reach_their_headings():
    def anchors(page):
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", page.read_text(), re.M)}

    links = [(page.parent / name if name else page, anchor) for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
             for name, anchor in re.findall(r"\]\(([\w./-]*)#([\w-]+)\)", page.read_text())]
    assert links and [(page.name, anchor) for page, anchor in links if anchor not in anchors(page)] == []
