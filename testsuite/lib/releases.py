"""Programs from other releases of Debian. Their packages are unpacked and never installed."""
import dataclasses
import functools
import os
import pathlib
import re
import shutil

from foreign import this_release
from harness import BUILD, MACHINE, TRIPLES, made_once, output, run
from needs import apt_mirrors, installed, require, unmet

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
LIBRARY_FOLDERS = [f"usr/lib/{TRIPLES[MACHINE]}", f"lib/{TRIPLES[MACHINE]}"]
# Libraries and the programs themselves, but not the tools that only their installation needs.
NEEDED = re.compile(r"lib|zlib|postgresql-(client-)?\d|php[\d.]+-cli|openjdk|ruby|puma|python3")
# The peers of `make bench`, which get all their libraries.
PEERS = ["bpftrace", "uftrace"]
# Dependencies that no test comes to load, and that are most of the bytes.
UNUSED = re.compile(r"lib(llvm|z3|perl|edit|nss|cups|avahi|harfbuzz|glib|freetype|fontconfig|c-)")


def is_installed(release, package):
    """A guest of another machine has a list in the place of dpkg's records."""
    listing = pathlib.Path("/etc/unpacked-packages")
    if listing.exists():
        return f"{release} {package}" in listing.read_text().splitlines()
    return release == this_release() and installed("dpkg-query") and "Status: install ok installed" in run(
        "-s", package, program="dpkg-query").stdout


def apt_options(folder, release, architecture):
    """Gives apt a state of its own in the folder, with the mirror that this machine uses."""
    require("debian-mirror")
    (folder / "lists/partial").mkdir(parents=True)
    (folder / "status").touch()
    (folder / "sources.list").write_text(f"deb [signed-by={KEYRING}] {apt_mirrors()[0]} {release} main\n")
    settings = {"Dir::State": folder, "Dir::State::status": folder / "status", "Dir::Cache": folder, "Acquire::Languages": "none",
                "Dir::Etc::sourcelist": folder / "sources.list", "Dir::Etc::sourceparts": "-", "APT::Sandbox::User": "root"}
    if architecture:
        settings |= {"APT::Architecture": architecture, "APT::Architectures::": architecture}
    options = [word for name, value in settings.items() for word in ("-o", f"{name}={value}")]
    update = run(*options, "-qq", "--error-on=any", "update", program="apt-get")
    if update.returncode:
        unmet(f"the mirror does not serve Debian {release}: {update.stderr}")
    return options


def unpack(folder, release, package, architecture):
    """The package with its libraries. Links that would lead out of the folder are turned inward."""
    options = apt_options(folder / "apt", release, architecture)
    if release == "sid" and run(*options, "show", package, program="apt-cache").returncode:
        unmet(f"sid no longer has {package}")
    plan = output(*options, "--simulate", "--no-install-recommends", "install", package, program="apt-get")
    needed = [name for name in re.findall(r"^Inst (\S+)", plan, re.M)
              if name in PEERS or NEEDED.match(name) and (package in PEERS or not UNUSED.match(name))]
    output(*options, "-qq", "download", *needed, program="apt-get", cwd=folder, timeout=900)
    root = folder / "root"
    for archive in folder.glob("*.deb"):
        output("-x", archive, root, program="dpkg-deb")
    for unused in [*root.glob("usr/lib/postgresql/*/lib/bitcode"), *root.glob("usr/share/locale"), *root.glob("usr/share/doc")]:
        shutil.rmtree(unused)
    for link in [path for path in root.rglob("*") if path.is_symlink() and os.readlink(path).startswith("/")]:
        inward = os.path.relpath(f"{root}{os.readlink(link)}", link.parent)
        link.unlink()
        link.symlink_to(inward)
    return root


@dataclasses.dataclass(frozen=True)
class Release:
    """The files of one package, under `root`. That is / for this machine's own release, whose packages `make test` installs."""
    root: pathlib.Path

    def file(self, pattern):
        return max(self.root.glob(pattern))

    def loader(self):
        """The words that make a program use the release's own loader and libraries."""
        if self.root == pathlib.Path("/"):
            return []
        folders = [self.root / folder for folder in LIBRARY_FOLDERS]
        loader = next(path for folder in folders for path in folder.glob("ld-linux-*.so.?"))
        return [loader, "--library-path", ":".join(map(str, folders))]

    def command(self, pattern):
        """The words that run one of its programs."""
        return [*self.loader(), self.file(pattern)]


def fetch(release, package, build=BUILD, architecture=None):
    return made_once(build / "releases" / f"{release}-{package}", lambda folder: unpack(folder, release, package, architecture))


def fetch_for_guest(build, architecture):
    """A guest has no network, so the interpreters that lack markers are put where its tests will look."""
    for package in "ruby3.3", "python3.13":
        fetch("trixie", package, build, architecture)


@functools.cache
def debian(release, package, public_folder=None):
    """With `public_folder`, the files are copied there, where other users and the guest can read them."""
    if is_installed(release, package):
        return Release(pathlib.Path("/"))
    root = fetch(release, package)
    if public_folder:
        output("-a", root, public_folder, program="cp")
    return Release(public_folder / root.name if public_folder else root)
