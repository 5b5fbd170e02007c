"""A stand-in for a node of a cluster: namespaces of its own for processes, mounts and the network, in which runc runs containers.

What runs there sees only what the test has started, and has only loopback."""
import contextlib
import json
import subprocess

from containers import debian_package, debian_tool
from harness import TIMEOUT, children, output, run, wait_until, words
from machines import by_machine


class Node:
    def __init__(self, folder, init):
        self.folder = folder
        self.entrance = words("nsenter", "-t", init, "--pid", "--mount", "--net")
        self.runc = words(debian_tool("runc"), "--root", folder / "runc")

    def run(self, *arguments, **options):
        return run(*self.entrance[1:], *arguments, program=self.entrance[0], **options)

    def output(self, *arguments, **options):
        return output(*self.entrance[1:], *arguments, program=self.entrance[0], **options)

    def start(self, *arguments, **options):
        """It lasts no longer than the node."""
        return subprocess.Popen(words(*self.entrance, *arguments), text=True, **options)

    def container(self, name, configuration):
        return Container(self, name, configuration)


@contextlib.contextmanager
def node_in(folder):
    # The shell is its first process, and collects orphans.
    with subprocess.Popen(["unshare", "--pid", "--mount-proc", "--net", "--fork", "--kill-child", "sh", "-c",
                           "ip link set lo up && echo ready && read -r line"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n"
        yield Node(folder, children(holder.pid)[0])


class Container:
    """Runs from `with` to its end, or the block's. Its standard input and output are pipes, and its errors are in `log`."""

    def __init__(self, node, name, configuration):
        self.node, self.name = node, name
        self.bundle = node.folder / "bundles" / name
        self.bundle.mkdir(parents=True)
        (self.bundle / "config.json").write_text(json.dumps(configuration))
        self.log = self.bundle / "log"

    def __enter__(self):
        noted = self.bundle / "pid"
        with self.log.open("w") as log:
            self.process = self.node.start(*self.node.runc, "run", "--bundle", self.bundle, "--pid-file", noted, self.name,
                                           stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
        wait_until(lambda: noted.exists() or self.process.poll() is not None)
        assert noted.exists(), self.log.read_text()
        self.pid = int(noted.read_text())  # as the node numbers it
        return self

    def __exit__(self, *_):
        self.node.run(*self.node.runc, "delete", "--force", self.name)
        self.process.__exit__(None, None, None)

    def ask(self, line):
        print(line, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip()

    def proc(self, name):
        return self.node.output("cat", f"/proc/{self.pid}/{name}")

    def get(self, port, path):
        """The body of a successful answer from a server in the container, or None."""
        assert self.process.poll() is None, self.log.read_text()
        result = self.node.run("nsenter", "-t", self.pid, "--net", "busybox", "wget", "-qO-", "-Yoff", f"http://127.0.0.1:{port}{path}")
        return result.stdout if result.returncode == 0 else None

    def stop(self):
        """As the kubelet does. Returns its status and the rest of its output."""
        self.node.output(*self.node.runc, "kill", self.name, "TERM")
        rest = self.process.communicate(timeout=TIMEOUT)[0]
        return self.process.returncode, rest


def default_seccomp(capabilities):
    """What RuntimeDefault is under CRI-O, for a container with these capabilities."""
    profile = json.loads((debian_package("golang-github-containers-common") / "usr/share/containers/seccomp.json").read_text())
    architecture = by_machine(x86_64="amd64", arm64="arm64")

    def applies(rule):
        includes, excludes = rule.get("includes") or {}, rule.get("excludes") or {}
        return (set(includes.get("caps", [])) <= set(capabilities) and not set(excludes.get("caps", [])) & set(capabilities)
                and architecture in includes.get("arches", [architecture]) and architecture not in excludes.get("arches", []))
    return {"defaultAction": profile["defaultAction"], "defaultErrnoRet": profile["defaultErrnoRet"],
            "syscalls": [rule for rule in profile["syscalls"] if applies(rule)]}


def pod_configuration(pod, image, cgroup, volumes):
    """What a kubelet and its runtime would ask of runc for a pod's one container.

    `image` is a bundle from unpack_image(), and `volumes` has a folder for each of the pod's. The cgroup goes below the tests' own."""
    container, = pod["containers"]
    context = dict(container["securityContext"])
    assert context["capabilities"]["drop"] == ["ALL"] and not pod.get("hostNetwork") and not pod.get("securityContext")
    capabilities = [f"CAP_{name}" for name in context.pop("capabilities").get("add", [])]
    own = json.loads((image / "config.json").read_text())
    # umoci has joined the image's entry point and its default arguments.
    program = container.get("command", own["process"]["args"][:1])
    process = {"args": program + [word.replace("$$", "$") for word in container.get("args", [])],
               "env": own["process"]["env"], "cwd": own["process"]["cwd"],
               "user": {"uid": context.pop("runAsUser"), "gid": context.pop("runAsGroup")},
               "capabilities": dict.fromkeys(["bounding", "effective", "permitted"], capabilities),
               "noNewPrivileges": not context.pop("allowPrivilegeEscalation", True)}
    mounts = [mount for mount in own["mounts"] if mount["destination"] != "/sys/fs/cgroup"]
    mounts += [{"destination": mount["mountPath"], "type": "bind", "source": str(volumes[mount["name"]]),
                "options": ["rbind", "rro" if mount.get("readOnly") else "rw"]} for mount in container.get("volumeMounts", [])]
    # Kubernetes gives a namespace for cgroups only where they are of version 2, which is the harder case.
    kinds = ["mount", "network", "ipc", "uts", "cgroup", *([] if pod.get("hostPID") else ["pid"])]
    linux = {"namespaces": [{"type": kind} for kind in kinds], "cgroupsPath": cgroup,
             "maskedPaths": own["linux"]["maskedPaths"], "readonlyPaths": own["linux"]["readonlyPaths"]}
    if context.pop("seccompProfile") == {"type": "RuntimeDefault"}:
        linux["seccomp"] = default_seccomp(capabilities)
    root = {"path": str(image / "rootfs"), "readonly": context.pop("readOnlyRootFilesystem")}
    assert context in ({}, {"appArmorProfile": {"type": "Unconfined"}}), "this much of the context would be ignored"
    return {"ociVersion": own["ociVersion"], "process": process, "root": root, "mounts": mounts, "linux": linux}
