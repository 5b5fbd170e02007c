"""The tools for images, containers and clusters. They are unpacked and never installed, since some of their packages start services."""
import pathlib

from harness import BUILD, MACHINE, made_once, make, output, unpack_debs
from needs import is_root, require


def debian_package(name):
    return made_once(BUILD / "releases" / f"{name}-{MACHINE}", lambda folder: unpack_debs(folder, name))


def debian_tool(name):
    return next(debian_package(name).glob(f"usr/*bin/{name}"))


def conda_tool(name, package):
    require("conda-forge")

    def install(folder):
        output("create", "-qy", "--no-deps", "-p", folder / "prefix", "--override-channels", "-c", "conda-forge", package,
               program="micromamba", timeout=900)
        return folder / "prefix"
    return made_once(BUILD / "releases" / f"conda-{package}", install) / "bin" / name


def unpack_image(archive, folder):
    """umoci checks every digest. Returns the bundle that it makes for runc, with config.json and rootfs."""
    (folder / "layout").mkdir()
    output("-xf", archive, "-C", folder / "layout", program="tar")
    tag, = output("list", "--layout", folder / "layout", program=debian_tool("umoci")).split()
    output("--log=error", "unpack", *([] if is_root() else ["--rootless"]), "--image", f"{folder}/layout:{tag}", folder / "bundle",
           program=debian_tool("umoci"))
    return folder / "bundle"


def make_image(folder, *settings, **environment):
    folder.mkdir(exist_ok=True)
    return pathlib.Path(make("image", "RUNNERS=", f"DIST_FOLDER={folder}", "DIST_COMPRESSION=1", *settings, **environment).splitlines()[-1])
