"""Checks each #include against the list of layers, and that no folder has grown too full.

    check_layers.py LAYERS FILE...
"""
import collections
import dataclasses
import pathlib
import re
import sys
from collections.abc import Iterator

MOST_FILES = 25
INCLUDE = re.compile(r'\s*#\s*include\s+(?:"([^"]+)"|<([\w-]+)/)')


@dataclasses.dataclass(frozen=True)
class Layer:
    folder: str
    depth: int
    only: tuple[str, ...]


def read_layers(path: pathlib.Path) -> list[Layer]:
    layers = []
    for depth, line in enumerate(path.read_text().splitlines()):
        folders, _, only = line.partition("#")[0].partition(" only ")
        layers += [Layer(folder, depth, tuple(only.split())) for folder in folders.split()]
    return layers


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def layer_of(path: str, layers: list[Layer]) -> Layer | None:
    around = [layer for layer in layers if is_within(path, layer.folder)]
    return max(around, key=lambda layer: len(layer.folder)) if around else None


def may_include(own: Layer, other: Layer) -> bool:
    return own == other or (other.depth > own.depth and (not own.only or any(is_within(other.folder, folder) for folder in own.only)))


def check_file(name: str, layers: list[Layer]) -> Iterator[str]:
    own = layer_of(name, layers)
    if not own:
        yield f"{name}: its folder is not in the list of layers"
        return
    for number, line in enumerate(pathlib.Path(name).read_text().splitlines(), 1):
        if not (found := INCLUDE.match(line)):
            continue
        other = layer_of(found[1] or f"<{found[2]}>", layers)
        if found[1] and ".." in found[1].split("/"):
            yield f"{name}:{number}: name the file from the top of the tree"
        elif other and not may_include(own, other):
            yield f"{name}:{number}: {own.folder} may not include from {other.folder}"


def main() -> int:
    layers, names = read_layers(pathlib.Path(sys.argv[1])), sys.argv[2:]
    faults = [fault for name in names for fault in check_file(name, layers)]
    sizes = collections.Counter(str(pathlib.Path(name).parent) for name in names)
    faults += [f"{folder}: it has {size} source files; split it, to {MOST_FILES} at most"
               for folder, size in sizes.items() if size > MOST_FILES]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
