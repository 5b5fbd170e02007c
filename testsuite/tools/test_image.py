"""make image, as umoci reads it."""
import hashlib
import json
import os
import re
import tarfile

import pytest

from containers import make_image, unpack_image
from harness import MACHINE, ROOT, command, output, run
from needs import needs, own_namespace

ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64"}


def read_json(archive, name):
    with tarfile.open(archive) as members:
        return json.load(members.extractfile(name.replace("sha256:", "blobs/sha256/")))


def configuration(archive):
    entry, = read_json(archive, "index.json")["manifests"]
    return read_json(archive, read_json(archive, entry["digest"])["config"]["digest"])


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def small_archive(folder, machine, date):
    """Like one of `make dist`."""
    name = f"tscript-1.2-rc3-{machine}"
    (folder / name / "bin").mkdir(parents=True)
    for program in ("tscript", "tscript-run"):
        (folder / name / "bin" / program).write_text(program)
    output("-czf", f"{name}.tar.gz", f"--mtime={date}", name, program="tar", cwd=folder)
    return folder / f"{name}.tar.gz"


@pytest.mark.parametrize("machine, architecture", [("x86_64", "amd64"), ("aarch64", "arm64")])
def test_an_image_depends_only_on_its_files(machine, architecture, tmp_path):
    images = []
    for folder, date, umask, zone in (("one", "2020-01-01", 0o077, "UTC"), ("another one", "2021-02-03", 0o002, "EST5")):
        archive = small_archive(tmp_path / folder, machine, date)
        images.append(archive.with_name(f"tscript-1.2-rc3-{machine}.oci.tar"))
        assert output(archive, program=ROOT / "packaging/image", umask=umask,
                      env={**os.environ, "TZ": zone, "SOURCE_DATE_EPOCH": "86400"}) == f"{images[-1]}\n"
    assert digest(images[0]) == digest(images[1])
    described = configuration(images[0])
    assert (described["architecture"], described["created"]) == (architecture, "1970-01-02T00:00:00Z")
    for_docker, = read_json(images[0], "manifest.json")
    assert for_docker["RepoTags"] == ["localhost/tscript:1.2-rc3"] and read_json(images[0], for_docker["Config"]) == described
    root = unpack_image(images[0], tmp_path) / "rootfs"
    assert (root / "usr/local/bin/tscript-run").read_text() == "tscript-run" and (root / "tmp").stat().st_mode & 0o7777 == 0o1777


def test_another_kind_of_archive(tmp_path):
    result = run(small_archive(tmp_path, "riscv64", "2020-01-01"), program=ROOT / "packaging/image")
    assert result.returncode == 1 and "is not named like an archive of 'make dist'" in result.stderr


@pytest.mark.slow
def test_the_image_runs_and_is_the_same_each_time(tmp_path):
    image = make_image(tmp_path / "first")
    assert digest(make_image(tmp_path / "second")) == digest(image)
    version = output("-V").split()[1]
    assert image.name == f"tscript-{version}-{os.uname().machine}.oci.tar"
    assert configuration(image)["architecture"] == ARCHITECTURES[MACHINE]
    bundle = unpack_image(image, tmp_path)
    process = json.loads((bundle / "config.json").read_text())["process"]
    root = bundle / "rootfs"
    steps = [command("mkdir", root / name) + " && " + command("mount", "--rbind", f"/{name}", root / name) for name in ("proc", "dev")]
    script = "probe oneshot { println(6 * 7) }"
    steps.append(command("env", "-i", *process["env"], "/usr/sbin/chroot", root, process["args"][0], "-e", script))
    assert output(*own_namespace("mount"), "sh", "-c", " && ".join(steps), program="unshare") == "42\n"
    assert os.listdir(root / "tmp/cache")


@pytest.mark.slow
@needs("arm64-build")
def test_the_image_for_arm64(tmp_path):
    image = make_image(tmp_path / "made", "ARCH=arm64", "-o", "native")
    assert image.name.endswith("-aarch64.oci.tar") and configuration(image)["architecture"] == "arm64"
    programs = unpack_image(image, tmp_path) / "rootfs/opt/tscript/lib/tscript"
    loader, = programs.glob("ld-linux-aarch64.*")
    assert output(loader, "--library-path", programs, programs / "tscript", "-V", program="qemu-aarch64") == output("-V")


def test_the_chart_names_this_version():
    assert re.search(r'(?m)^appVersion: "(.*)"', (ROOT / "packaging/chart/Chart.yaml").read_text())[1] == output("-V").split()[1]
