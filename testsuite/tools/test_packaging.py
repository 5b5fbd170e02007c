"""make install, make uninstall and make deb, and the man pages and completion that they bring."""
import os
import pathlib
import re
import shlex
import subprocess

import pytest

from harness import BUILD, ROOT, RUBY, SUITE, check_example_output, command, make, output, run, words
from needs import own_namespace

SUBCOMMANDS = re.findall(r'\{"([a-z-]+)", \w+\}', (ROOT / "cli/main/tscript.c").read_text())
COMMANDS = ["tscript", "tscript-run", *[f"tscript {name}" for name in SUBCOMMANDS if name != "doctor"]]


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def options_of(line):
    program, *subcommand = line.split()
    spellings = [re.match(r"  (-\w, )?[\w-]+", row)[0] for row in output(*subcommand, "--help", program=BUILD / program).splitlines()
                 if row.startswith("  -")]
    return set(re.findall(r"[\w-]+", " ".join(spellings)))


def check_the_example(prefix, class_names):
    """With the checkout and the build hidden."""
    hide = [command("mount", "-t", "tmpfs", "none", folder) for folder in (BUILD, ROOT)]
    steps = " && ".join([*hide, command("test", "!", "-e", ROOT / "Makefile"),
                         command(prefix / "bin" / "tscript", "rubystack.tp", "-c", f"{RUBY} factorial.rb 5")])
    examples = prefix / "share" / "doc" / "tscript" / "examples"
    check_example_output(output(*own_namespace("mount"), "sh", "-c", steps, program="unshare", cwd=examples, env={}), class_names)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    make("install", "PREFIX=~/.local", HOME=str(home))
    return home / ".local"


def test_the_example_runs_without_the_checkout(prefix, class_names):
    check_the_example(prefix, class_names)


def test_anyone_can_use_what_is_installed(prefix):
    for path in [prefix, *prefix.rglob("*")]:
        assert path.stat().st_mode & 0o777 == (0o755 if path.is_dir() or path.parent.name == "bin" else 0o644), path


def test_the_links_in_the_installed_manual(prefix):
    links = [page.parent / link for page in prefix.rglob("*.md") for link in re.findall(r"\]\(([\w./-]+)[)#]", page.read_text())]
    assert len(links) > 50 and [link for link in links if not link.exists()] == []


def test_the_installed_tracef_library(prefix, tmp_path):
    flags = output("--cflags", "--libs", "tscript-tracef", program="pkg-config",
                   env={**os.environ, "PKG_CONFIG_PATH": str(prefix / "lib" / "pkgconfig")})
    subprocess.run(words("gcc", "-o", tmp_path / "program", SUITE / "targets/tools/messages.c", *shlex.split(flags)), check=True)
    tscript = prefix / "bin" / "tscript"
    assert run("record", "-e", "tracef", "-o", tmp_path / "trace", "-c", command(tmp_path / "program", 2), program=tscript).returncode == 0
    assert output("view", tmp_path / "trace", program=tscript).count("lttng_ust_tracef:event") == 3
    assert not (prefix / "include" / "lttng").exists(), "it would hide LTTng's own header"


def test_uninstalling_takes_only_our_files(prefix, tmp_path):
    places = [f"DESTDIR={tmp_path}/a stage", "PREFIX=/opt/it's here"]
    staged = tmp_path / "a stage" / "opt" / "it's here"
    make("install", *places)
    assert files_under(staged) == files_under(prefix) and len(files_under(tmp_path)) == len(files_under(prefix))
    others = {"bin/other", "share/doc/tscript/examples/mine.tp"}
    for name in others:
        (staged / name).touch()
    make("uninstall", *places)
    assert files_under(staged) == others
    (staged / "share/doc/tscript/examples/mine.tp").unlink()
    make("uninstall", *places)
    assert list(staged.rglob("tscript*")) == []


def test_the_debian_package(prefix, tmp_path, class_names):
    package = make("deb", "RUNNERS=", f"DEB_FOLDER={tmp_path}", DPKG_DEB_COMPRESSOR_TYPE="none").strip()
    assert {line.split()[1] for line in output("-c", package, program="dpkg-deb").splitlines()} == {"root/root"}
    output("-x", package, tmp_path / "root", program="dpkg-deb")
    usr = tmp_path / "root" / "usr"
    assert {name.removesuffix(".gz") for name in files_under(usr)} > files_under(prefix)
    check_the_example(usr, class_names)
    assert (usr / "lib/systemd/system/tscript@.service").exists() and (tmp_path / "root/etc/tscript").is_dir()
    assert {"./postinst", "./prerm", "./postrm"} < set(output("-c", command("dpkg-deb", "--ctrl-tarfile", package) + " | tar -t",
                                                              program="sh").split())

    depends = {part.split()[0] for part in output("-f", package, "Depends", program="dpkg-deb").split(",")}
    needed = {"libbabeltrace2.so.0", "libmicrohttpd.so.12"}
    for program in (usr / "bin").iterdir():
        headers = output("-dSW", program, program="readelf")
        assert ".symtab" not in headers and ".debug_" not in headers
        needed |= set(re.findall(r"Shared library: \[(.*)\]", headers))
    owners = output("-S", *[f"*/x86_64-linux-gnu/{name}" for name in needed], program="dpkg-query")
    assert depends == {line.split(":")[0] for line in owners.splitlines()}


@pytest.mark.parametrize("name", ["tscript", "tscript-run"])
def test_the_man_pages_are_well_formed(prefix, name):
    assert output("-T", "lint", "-W", "warning", prefix / "share" / "man" / "man1" / f"{name}.1", program="mandoc") == ""


def test_the_man_pages_have_every_subcommand_and_option(prefix):
    def sections(name):
        text = re.sub(".\b", "", output("-T", "ascii", prefix / "share" / "man" / "man1" / f"{name}.1", program="mandoc"))
        return {" ".join(part.split("\n")[0].split()[:2]): part for part in re.split(r"\n(?= {0,3}\S)", text)}

    parts = sections("tscript")
    assert {title for title in parts if title.startswith("tscript ")} >= {f"tscript {name}" for name in SUBCOMMANDS}
    parts.update({"tscript": parts["OPTIONS"], "tscript-run": sections("tscript-run")["OPTIONS"]})
    for line in COMMANDS:
        tags = re.findall(r"(?m)^ {7}((?:-\w, )?-[\w-]+)", parts[line])
        assert set(re.findall(r"[\w-]+", " ".join(tags))) == options_of(line), line


@pytest.fixture
def complete(prefix, tmp_path):
    """What bash offers at the end of a line. bash-completion has to find our file by itself."""
    def offers(line):
        pieces = re.findall(r"[^ =]+|=", line) + [""] * line.endswith(" ")
        script = f""". /usr/share/bash-completion/bash_completion; compopt() {{ :; }}; __load_completion {pieces[0]}
            COMP_LINE={command(line)} COMP_POINT={len(line)} COMP_WORDS=({command(*pieces)}) COMP_CWORD={len(pieces) - 1}
            $(complete -p {pieces[0]} | cut -d ' ' -f 3) {pieces[0]}; printf '%s\\n' "${{COMPREPLY[@]}}" """
        return set(output("-c", script, program="bash", cwd=tmp_path, env={
            "PATH": f"{prefix}/bin:/usr/bin:/bin", "XDG_DATA_DIRS": str(prefix / "share"), "HOME": str(tmp_path)}).split())
    return offers


def test_completion_has_every_subcommand_and_option(complete):
    assert len(SUBCOMMANDS) > 10 and complete("tscript ") == set(SUBCOMMANDS)
    for line in COMMANDS:
        assert {word.rstrip("=") for word in complete(f"{line} -")} == options_of(line) | {"--help"}, line


def test_completion_of_values(complete, tmp_path):
    for name in ("calls.tp", "calls.tpb", "calls.txt"):
        pathlib.Path(tmp_path, name).touch()
    (tmp_path / "capture").mkdir()
    assert run("create", "nightly", env={"HOME": str(tmp_path)}).returncode == 0
    for line, expected in {
            "tscript ca": "calls.tp calls.tpb capture", "tscript -o calls.tx": "calls.txt", "tscript --replay ca": "capture",
            "tscript -a ": "x86_64 arm64",
            "tscript --runtime=": "user bpf kmod", "tscript record --runtime k": "kmod", "tscript --user=roo": "root",
            "tscript-run --on": "--on-full=", "tscript -e ": "", "tscript -v rec": "", "tscript stop ": "nightly",
            "tscript enable-event -s ": "nightly", "tscript convert ca": "capture"}.items():
        assert complete(line) == set(expected.split()), line
    assert str(os.getpid()) in complete("tscript -x ")
    assert "tscript-run" in complete("tscript record -c tscript-")
