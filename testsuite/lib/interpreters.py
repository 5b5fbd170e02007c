"""Builds of Ruby and Python that lack markers. `make test` takes Debian 13's, and `make test-all` adds conda-forge's."""
import dataclasses
import functools
import pathlib

import pytest

from harness import BUILD, made_once, output
from needs import needs, require
from releases import debian

OTHER = pytest.mark.other_build
FROM_CONDA = [OTHER, needs("conda-forge")]
RUBIES = ["debian-3.3", *(pytest.param(f"conda-{version}", marks=FROM_CONDA) for version in
                          ["2.7", "3.1", "3.1-yjit", "3.2", "3.3-yjit", "3.4", "3.4-yjit", "4.0", "4.0-yjit"])]
PYTHONS = ["debian-3.13", *(pytest.param(f"conda-{version}", marks=FROM_CONDA) for version in
                            ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14"]),
           pytest.param("debian-3.15", marks=OTHER)]


@dataclasses.dataclass(frozen=True)
class Interpreter:
    command: list
    program: pathlib.Path
    version: tuple


def numbers_of(version):
    return tuple(map(int, version.split(".")))


def conda_forge(package, version):
    """The folder of an installed package. Its files name that folder, so it cannot be made elsewhere and moved."""
    require("conda-forge")
    prefix = BUILD / "releases" / f"conda-{package}-{version}"

    def install(scratch):
        output("create", "-q", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge", f"{package}={version}",
               program="micromamba", timeout=900)
        (scratch / "done").mkdir()
        return scratch / "done"
    made_once(prefix.with_name(prefix.name + "-done"), install)
    return prefix


def readable_by_all(folder, public_folder):
    if folder == pathlib.Path("/"):
        return folder
    if not (public_folder / folder.name).exists():
        output("-a", folder, public_folder, program="cp")
    return public_folder / folder.name


@functools.cache
def ruby_build(name, public_folder):
    """It runs from the public folder, so Ruby is told where its library is."""
    source, version, *jit = name.split("-")
    if source == "conda":
        root = readable_by_all(conda_forge("ruby", version), public_folder)
        launch = [root / "bin/ruby"]
        folders = [root / f"lib/ruby/{version}.0", root / f"lib/ruby/{version}.0/x86_64-linux"]
    else:
        release = debian({"2.7": "bullseye", "3.1": "bookworm", "3.3": "trixie"}[version], f"ruby{version}", public_folder)
        launch = release.command(f"usr/bin/ruby{version}")
        folders = [release.root / f"usr/lib/ruby/{version}.0", release.file(f"usr/lib/*/ruby/{version}.0"),
                   release.root / "usr/lib/ruby/vendor_ruby"]
    options = ["--yjit", "--yjit-call-threshold=2"] if jit else []
    return Interpreter(["env", "RUBYLIB=" + ":".join(map(str, folders)), *launch, *options], launch[-1], numbers_of(version))


@functools.cache
def python_build(name, public_folder):
    source, version = name.split("-")
    if source == "conda":
        home = readable_by_all(conda_forge("python", version), public_folder)
        launch = [home / f"bin/python{version}"]
    else:
        release = debian({"3.13": "trixie", "3.15": "sid"}[version], f"python{version}", public_folder)
        home, launch = release.root / "usr", release.command(f"usr/bin/python{version}")
    return Interpreter(["env", f"PYTHONHOME={home}", "PYTHONHASHSEED=0", *launch, "-B"], launch[-1], numbers_of(version))


@pytest.fixture(params=RUBIES)
def ruby(request, public_folder):
    return ruby_build(request.param, public_folder)


@pytest.fixture(params=PYTHONS)
def python(request, public_folder):
    return python_build(request.param, public_folder)
