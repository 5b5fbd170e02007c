"""The Helm chart: before helm, before a real API server, and with its pod under runc. lib/nodes.py does the kubelet's part."""
import contextlib
import json
import os
import re
import secrets
import shutil
import subprocess
import time
import uuid

import pytest
import yaml

from containers import conda_tool, make_image, unpack_image
from harness import MINE, NOBODY, ROOT, RUBY, TIMEOUT, output, run, wait_until
from needs import needs
from nodes import node_in, pod_configuration
from releases import LIBRARY_FOLDERS, fetch
from scraping import Page, prometheus_programs

pytestmark = pytest.mark.slow
CHART = ROOT / "packaging/chart"
MANUAL = ROOT / "docs/production.md"
AWKWARD = '\ufeff  # {{ .Release.Name }} "é" $(HOME)\r\n---\n\tprobe begin { log("a: b\\\\n") }'
EVERYTHING = {
    "scripts": [{"name": "ruby", "text": AWKWARD, "access": "programs", "options": ["--name", "pu ma: $(HOME)", "-T", 86400000]},
                {"name": "1", "text": "probe begin {}", "access": "kernel", "nodeSelector": {"pool": "db"}},
                {"name": "true", "text": "probe begin {}", "access": "full", "resources": {"requests": {"memory": "1Gi"}}}],
    "image": {"repository": "example.org/tools/tscript", "tag": "2"}, "imagePullSecrets": [{"name": "pull"}],
    "metrics": {"host": "[::]", "port": 9000}, "maxUnavailable": 2, "priorityClassName": "low",
    "networkPolicy": {"from": [{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "monitoring"}}}]},
    "securityContext": {"seLinuxOptions": {"type": "spc_t"}}, "tolerations": [{"operator": "Exists"}], "nodeSelector": {"pool": "web"},
    "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
        {"matchExpressions": [{"key": "spot", "operator": "DoesNotExist"}]}]}}},
    "podLabels": {"team": "web"}, "podAnnotations": {"note": "a: b"}}


def helm_command(folder, values, *arguments):
    (folder / "values.json").write_text(json.dumps(values))
    return ["env", "-i", f"HOME={folder}", conda_tool("helm", "kubernetes-helm"), *arguments, CHART, "-f", folder / "values.json"]


def helm(folder, values, *arguments):
    program, *rest = helm_command(folder, values, *arguments)
    return run(*rest, program=program)


def render(folder, values):
    """The chart's objects, by kind and name."""
    result = helm(folder, values, "template", "probes")
    assert result.returncode == 0, result.stderr
    return {(item["kind"], item["metadata"]["name"]): item for item in yaml.safe_load_all(result.stdout) if item}


@pytest.mark.parametrize("values", [{}, EVERYTHING, {"metrics": {"podMonitor": {"enabled": True, "labels": {"release": "x"}}}}])
def test_helm_finds_no_fault(values, tmp_path):
    result = helm(tmp_path, values, "lint", "--strict")
    assert result.returncode == 0 and "0 chart(s) failed" in result.stdout, result.stdout


@pytest.mark.parametrize("values, message", [
    ({"scripts": [{"name": "a"}]}, "needs a text"), ({"scripts": [{"name": "a", "text": "x"}] * 2}, "two scripts are named 'a'"),
    ({"existingConfigMap": "mine"}, "would hide"), ({"scripts": [{"name": "a: b", "text": "x"}]}, "name"),
    ({"scripts": [{"name": "a", "text": "x", "access": "root"}]}, "access"), ({"script": []}, "script"),
    ({"scripts": [{"name": "a", "text": "x", "options": "--name puma"}]}, "options")])
def test_mistakes_in_the_values(values, message, tmp_path):
    result = helm(tmp_path, values, "template", "probes")
    assert result.returncode == 1 and message in result.stderr


def test_only_a_changed_script_is_restarted(tmp_path):
    first, second = (render(tmp_path, {"scripts": [{"name": "a", "text": "x"}, {"name": "b", "text": text}]}) for text in "yz")
    assert {key for key in first if first[key] != second[key]} == {("ConfigMap", "probes-scripts"), ("DaemonSet", "probes-b")}


def test_a_map_of_ones_own_and_a_monitor(tmp_path):
    objects = render(tmp_path, {"existingConfigMap": "mine", "scripts": [{"name": "a"}], "networkPolicy": {"enabled": False},
                                "metrics": {"annotations": False, "podMonitor": {"enabled": True}}})
    assert set(objects) == {("DaemonSet", "probes-a"), ("PodMonitor", "probes")}
    pod, monitor = objects["DaemonSet", "probes-a"]["spec"]["template"], objects["PodMonitor", "probes"]["spec"]
    assert pod["spec"]["volumes"][0]["configMap"] == {"name": "mine"} and "prometheus.io/scrape" not in pod["metadata"]["annotations"]
    assert monitor["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert monitor["podMetricsEndpoints"][0]["port"] == pod["spec"]["containers"][0]["ports"][0]["name"]


# ---- An API server ----

@pytest.fixture
def node(tmp_path):
    with node_in(tmp_path) as made:
        yield made


def start_cluster(node, folder):
    """Returns a function that runs kubectl. The ports are fixed, as the node's network is the test's own."""
    token = secrets.token_hex()
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    output("genrsa", "-out", folder / "key", 2048, program="openssl")
    server = {"etcd-servers": "http://127.0.0.1:2379", "cert-dir": folder / "certificates", "bind-address": "127.0.0.1",
              "advertise-address": "127.0.0.1", "endpoint-reconciler-type": "none", "service-cluster-ip-range": "10.0.0.0/24",
              "token-auth-file": folder / "tokens", "service-account-issuer": "test", "service-account-key-file": folder / "key",
              "service-account-signing-key-file": folder / "key"}
    with (folder / "servers.log").open("w") as log:
        quietly = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "env": {"PATH": os.environ["PATH"]}}
        node.start(conda_tool("etcd", "etcd"), "--data-dir", folder / "etcd", **quietly)
        node.start(conda_tool("kube-apiserver", "kubernetes-server"), *[f"--{name}={value}" for name, value in server.items()], **quietly)
    (folder / ".kube").mkdir()
    (folder / ".kube/config").touch(0o600)
    (folder / ".kube/config").write_text(json.dumps({
        "apiVersion": "v1", "kind": "Config", "current-context": "test", "users": [{"name": "admin", "user": {"token": token}}],
        "clusters": [{"name": "test", "cluster": {"server": "https://127.0.0.1:6443",
                                                  "certificate-authority": str(folder / "certificates/apiserver.crt")}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}]}))

    def kubectl(*arguments, **options):
        return node.run("env", "-i", f"HOME={folder}", conda_tool("kubectl", "kubernetes-client"), *arguments, **options)
    wait_until(lambda: kubectl("get", "--raw", "/readyz").stdout == "ok", 2 * TIMEOUT)
    return kubectl


@needs("root", "net-namespace")
def test_an_api_server_takes_the_chart(node, tmp_path):
    kubectl = start_cluster(node, tmp_path)
    for namespace, level in (("open", "privileged"), ("closed", "baseline")):
        for step in (["create", "namespace", namespace], ["label", "namespace", namespace, f"pod-security.kubernetes.io/enforce={level}"],
                     ["-n", namespace, "create", "serviceaccount", "default"]):
            assert kubectl(*step).returncode == 0
    assert kubectl("create", "priorityclass", "low", "--value=1").returncode == 0

    for values in ({}, EVERYTHING):
        strictly = kubectl("-n", "open", "apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f-",
                           input=helm(tmp_path, values, "template", "trial").stdout)
        assert (strictly.returncode, strictly.stderr) == (0, "")
        node.output(*helm_command(tmp_path, values, "upgrade", "--install", "-n", "open", "probes"))
    stored = json.loads(kubectl("-n", "open", "get", "configmap", "probes-scripts", "-o", "json").stdout)
    assert stored["data"]["ruby.tp"] == AWKWARD
    daemons = {item["metadata"]["name"]: item["spec"]["template"]
               for item in json.loads(kubectl("-n", "open", "get", "daemonsets", "-o", "json").stdout)["items"]}
    assert set(daemons) == {"probes-ruby", "probes-1", "probes-true"}
    assert daemons["probes-ruby"]["spec"]["containers"][0]["args"] == [
        "/etc/tscript/ruby.tp", "--listen=[::]:9000", "--name", "pu ma: $$(HOME)", "-T", "86400000"]

    # Admission looks at pods, which no controller makes here. The server does not allow privileged containers.
    for name, template in daemons.items():
        pod = json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {**template["metadata"], "name": name}, "spec": template["spec"]})
        admitted = kubectl("-n", "open", "create", "-f-", input=pod)
        assert (admitted.returncode, admitted.stderr) == (0, "")
        assert "hostPID=true" in kubectl("-n", "closed", "create", "-f-", input=pod).stderr


# ---- The pod ----

SCRIPT = """global calls
probe ruby.cmethod.entry { if (methodname == "succ!" || methodname == "swapcase") calls[container_id(), methodname]++ }
global of_pods
probe ruby.cmethod.entry { if (methodname == "succ!") of_pods[pod_uid()]++ }"""
# For each line, it calls a method that many times.
WORKLOAD = """$stdout.sync = true
while line = gets
  name, count = line.split
  text = +"a"
  Integer(count).times { text.public_send(name) }
  puts "done"
end
puts "unharmed"
"""


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    return unpack_image(make_image(folder), folder)


@pytest.fixture(scope="module")
def ruby_image(image, tmp_path_factory):
    """Debian 13's Ruby, which has no markers, at its own paths."""
    bundle = tmp_path_factory.mktemp("ruby")
    shutil.copy(image / "config.json", bundle)
    root = shutil.copytree(fetch("trixie", "ruby3.3"), bundle / "rootfs", symlinks=True)
    for name in ("lib", "lib64"):
        if not (root / name).exists():
            (root / name).symlink_to(f"usr/{name}")
    root.chmod(0o755)
    assert "stapsdt" not in output("-n", next((root / LIBRARY_FOLDERS[0]).glob("libruby-3.3.so.3.3")), program="readelf")
    return bundle


class Pods:
    """Containers on a node, in cgroups that are named as the kubelet's are."""

    def __init__(self, node, image, ruby_image):
        self.node, self.image, self.ruby_image = node, image, ruby_image
        self.top = f"tscript-test-{secrets.token_hex(4)}"

    def container(self, uid, pod, image, volumes):
        name = secrets.token_hex(32)
        return self.node.container(name, pod_configuration(pod, image, f"{self.top}/kubepods/pod{uid}/{name}", volumes))

    def ruby(self, uid, profile="Unconfined", **pod):
        """Another user's, with no privilege. `profile` is its type of seccomp profile."""
        context = {"runAsUser": NOBODY, "runAsGroup": NOBODY, "capabilities": {"drop": ["ALL"]}, "allowPrivilegeEscalation": False,
                   "readOnlyRootFilesystem": True, "seccompProfile": {"type": profile}}
        command = ["/usr/bin/ruby3.3", "--disable-gems", "-e", WORKLOAD]
        return self.container(uid, {**pod, "containers": [{"command": command, "securityContext": context}]}, self.ruby_image, {})

    @contextlib.contextmanager
    def of_chart(self, script, **values):
        """Yields the chart's container, once its own checks pass."""
        folder = self.node.folder / secrets.token_hex(4)
        volumes = {"scripts": folder / "scripts", "tmp": folder / "tmp"}
        for volume in volumes.values():
            volume.mkdir(parents=True)
        objects = render(folder, {"scripts": [{"name": "calls", **script}], **values})
        for name, text in objects["ConfigMap", "probes-scripts"]["data"].items():
            (volumes["scripts"] / name).write_text(text)
        pod = objects["DaemonSet", "probes-calls"]["spec"]["template"]["spec"]
        volumes |= {volume["name"]: volume["hostPath"]["path"] for volume in pod["volumes"] if "hostPath" in volume}
        described, = pod["containers"]
        ports = {port["name"]: port["containerPort"] for port in described["ports"]}
        with self.container(uuid.uuid4(), pod, self.image, volumes) as container:
            for check in (described[kind]["httpGet"] for kind in ("startupProbe", "readinessProbe", "livenessProbe")):
                wait_until(lambda: container.get(ports[check["port"]], check["path"]) is not None, TIMEOUT)
            container.metrics = lambda: container.get(ports["metrics"], "/metrics")
            yield container

    def remove_cgroups(self):
        """runc removes only a container's own."""
        output("/sys/fs/cgroup", "-ignore_readdir_race", "-depth", "-type", "d", "-path", f"*/{self.top}*", "-delete", program="find")


@pytest.fixture
def pods(node, image, ruby_image):
    made = Pods(node, image, ruby_image)
    yield made
    made.remove_cgroups()


def counts(prober):
    return Page(prober.metrics())["calls_total"]


def await_probes(prober, ruby):
    """A process that starts later is found by polling."""
    wait_until(lambda: ruby.ask("swapcase 1") == "done" and (ruby.name, "swapcase") in counts(prober), TIMEOUT)


def is_traced(container):
    return "\nTracerPid:\t0\n" not in container.proc("status")


@needs("root", "net-namespace")
def test_the_pod_of_the_default_values(pods):
    script, = yaml.safe_load((CHART / "values.yaml").read_text())["scripts"]
    with pods.of_chart({"text": script["text"]}) as prober:
        wait_until(lambda: re.search("(?m)^beats_total [1-9]", prober.metrics()))
        status, totals = prober.stop()
    assert status == 0 and re.fullmatch(r"beats=[1-9]\d*\n", totals)


@needs("root", "net-namespace")
@pytest.mark.parametrize("access, profile", [("programs", "Unconfined"), ("full", "RuntimeDefault")])
def test_the_pod_counts_in_a_container_across_its_restart(access, profile, pods):
    chosen = uuid.uuid4()
    script = {"text": SCRIPT, "access": access, "options": ["--name", "ruby*", "--cgroup", f"pod{chosen}"]}
    with pods.ruby(uuid.uuid4()) as bystander, contextlib.ExitStack() as later:
        assert bystander.ask("succ! 1") == "done"
        files = {line for line in bystander.proc("maps").splitlines() if " r-xp " in line}
        with pods.ruby(chosen, profile) as first:
            assert first.ask("succ! 7") == "done"
            prober = later.enter_context(pods.of_chart(script))
            await_probes(prober, first)
            assert [first.ask("succ! 100000"), bystander.ask("succ! 5000")] == ["done", "done"]
            assert first.process.communicate(timeout=TIMEOUT)[0] == "unharmed\n"
        with pods.ruby(chosen, profile) as second:
            await_probes(prober, second)
            assert [second.ask("succ! 23456"), bystander.ask("succ! 5000")] == ["done", "done"]
            assert {name: count for (name, method), count in counts(prober).items() if method == "succ!"} == {
                first.name: 100000, second.name: 23456}
            assert Page(prober.metrics())["of_pods_total"] == {str(chosen): 123456}
            assert is_traced(second) and not is_traced(bystander)
            assert {line for line in bystander.proc("maps").splitlines() if re.search(" r.x. |memfd", line)} == files

            assert prober.stop()[0] == 0 and not re.search("warning|error", prober.log.read_text()), prober.log.read_text()
            assert not is_traced(second)
            # The next pod of a rolling update finds the program as it was.
            with pods.of_chart(script) as successor:
                await_probes(successor, second)
                assert second.ask("succ! 1000") == "done" and counts(successor)[second.name, "succ!"] == 1000
                assert successor.stop()[0] == 0
            for ruby in (second, bystander):
                assert (ruby.process.communicate(timeout=TIMEOUT)[0], ruby.process.returncode) == ("unharmed\n", 0)


@needs("root", "net-namespace")
def test_another_containers_filter_is_not_taken_for_the_pods_own(pods):
    with pods.ruby(uuid.uuid4(), "RuntimeDefault") as ruby:
        assert ruby.ask("succ! 1") == "done"
        with pods.of_chart({"text": SCRIPT, "options": ["--name", "ruby*"]},
                           securityContext={"seccompProfile": {"type": "RuntimeDefault"}}) as prober:
            wait_until(lambda: re.search("is not probed: it runs under a seccomp filter", prober.log.read_text()))
            assert ruby.ask("succ! 1") == "done" and counts(prober) == {}


@needs("root", "net-namespace")
@pytest.mark.parametrize("dropped", ["SYS_PTRACE", "DAC_OVERRIDE"])
def test_the_pod_needs_its_capabilities(dropped, pods, tmp_path):
    container, = render(tmp_path, {})["DaemonSet", "probes-heartbeat"]["spec"]["template"]["spec"]["containers"]
    fewer = container["securityContext"]["capabilities"]["add"]
    fewer.remove(dropped)
    with pods.ruby(uuid.uuid4()) as ruby:
        assert ruby.ask("succ! 1") == "done"
        with pods.of_chart({"text": SCRIPT, "options": ["--name", "ruby*"]}, securityContext={"capabilities": {"add": fewer}}) as prober:
            wait_until(lambda: re.search("warning: .*'ruby3.3'", prober.log.read_text()))
            assert ruby.ask("succ! 1") == "done" and counts(prober) == {}


@needs("root", "net-namespace")
@pytest.mark.parametrize("access", ["programs", "full"])
def test_a_target_whose_filter_would_kill_it_for_the_agent(access, pods):
    ruby = pods.ruby(uuid.uuid4())
    configuration = json.loads((ruby.bundle / "config.json").read_text())
    configuration["linux"]["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW",
                                         "syscalls": [{"names": ["socketpair", "socket"], "action": "SCMP_ACT_KILL_PROCESS"}]}
    (ruby.bundle / "config.json").write_text(json.dumps(configuration))
    with ruby:
        assert ruby.ask("succ! 1") == "done"
        with pods.of_chart({"text": SCRIPT, "access": access, "options": ["--name", "ruby*", "--runtime=user"]}) as prober:
            wait_until(lambda: "seccomp" in prober.log.read_text())
            assert ruby.ask("succ! 1") == "done" and counts(prober) == {}


@needs("root", "net-namespace", "bpf")
@pytest.mark.parametrize("access", ["kernel", "full"])
def test_the_pod_probes_the_kernel(access, pods):
    """The workload answers each line with one call. This node's pid namespace is not the first, so pid() does not see below it."""
    script = f'global answers; probe syscall.write, syscall.writev {{ {MINE} answers++ }}'
    with pods.ruby(uuid.uuid4(), hostPID=True) as ruby:
        assert ruby.ask("succ! 1") == "done"
        with pods.of_chart({"text": script, "access": access, "options": ["-x", ruby.pid]}) as prober:
            assert [ruby.ask("succ! 1") for _ in range(50)] == ["done"] * 50
            assert "\nanswers_total 50\n" in prober.metrics() and prober.stop()[0] == 0


# ---- docs/production.md ----

def test_the_manuals_values(tmp_path):
    objects = render(tmp_path, yaml.safe_load(re.search(r"(?s)```yaml\n(.*?)```", MANUAL.read_text())[1]))
    scripts = objects["ConfigMap", "probes-scripts"]["data"]
    assert set(scripts) == {"puma.tp", "reads.tp"}
    for text in scripts.values():
        assert "global" in output("-p2", "-e", text, "-c", RUBY)


def test_the_manuals_queries(tmp_path):
    """Prometheus's own evaluator adds up two nodes, of which the second's pod restarts after four minutes."""
    table = MANUAL.read_text().partition("## Adding up a fleet")[2].partition("\n## ")[0]
    queries = dict(re.findall(r"(?m)^\| (.*?) \| `(.*)` \|$", table))
    calls = 'calls_total{{instance="{}",pod_uid="{}",classname="A",methodname="b"}}'.format
    series = {calls(1, "u"): "0+60x10", calls(2, "v"): "0+120x4 120+120x5",
              'kube_pod_info{uid="u",namespace="shop",pod="web-1"}': "1+0x10",
              'kube_pod_info{uid="v",namespace="shop",pod="web-2"}': "1+0x10"}
    expected = {"The most called methods": {'{classname="A",methodname="b"}': 3},
                "By pod, with kube-state-metrics": {'{namespace="shop",pod="web-1"}': 1, '{namespace="shop",pod="web-2"}': 2}}
    (tmp_path / "rules").write_text(json.dumps({"groups": [{"name": "all", "rules": [
        {"record": f"query{number}", "expr": query} for number, query in enumerate(queries.values())]}]}))
    (tmp_path / "cases").write_text(json.dumps({"rule_files": ["rules"], "tests": [{
        "interval": "1m", "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [{"expr": f"round({queries[question]}, 0.5)", "eval_time": "8m",
                              "exp_samples": [{"labels": labels, "value": value} for labels, value in rows.items()]}
                             for question, rows in expected.items()]}]}))
    assert len(queries) > 5 and "SUCCESS" in output("test", "rules", tmp_path / "cases", program=prometheus_programs() / "promtool")


def cpu_seconds(node, pids):
    """Of their threads, none of which ends meanwhile."""
    listing = node.output("sh", "-c", "cat " + " ".join(f"/proc/{pid}/task/*/schedstat" for pid in pids))
    return sum(int(line.split()[0]) for line in listing.splitlines()) / 1e9


@needs("root", "net-namespace")
def test_what_a_node_costs(pods):
    """It checks only the counts. With -s, it shows the figures."""
    series, others, seconds, scrapes = 1000, 500, 20, 40
    script = f"""global calls, turn
        probe ruby.cmethod.entry {{ if (methodname == "swapcase") calls[container_id(), methodname]++
                                    if (methodname == "succ!") calls[container_id(), sprint(turn++ % {series})]++ }}"""
    pods.node.output("sh", "-c", f"for i in $(seq {others}); do sleep {10 * TIMEOUT} >/dev/null 2>&1 & done")
    with pods.ruby(uuid.uuid4()) as ruby, pods.of_chart({"text": script, "options": ["--name", "ruby*"]}) as prober:
        await_probes(prober, ruby)
        assert ruby.ask(f"succ! {1000 * series}") == "done"
        pids = [prober.pid, *map(int, prober.proc(f"task/{prober.pid}/children").split())]
        readings = [cpu_seconds(pods.node, pids)]
        time.sleep(seconds)
        readings.append(cpu_seconds(pods.node, pids))
        for _ in range(scrapes):
            time.sleep(seconds / scrapes)
            text = prober.metrics()
        readings.append(cpu_seconds(pods.node, pids))
        assert [count for (_, key), count in counts(prober).items() if key != "swapcase"] == [1000] * series
        memory = sum(int(re.search(r"Pss: +(\d+)", pods.node.output("cat", f"/proc/{pid}/smaps_rollup"))[1]) for pid in pids)
    idle, scraped = readings[1] - readings[0], readings[2] - readings[1]
    print(f"\nidle: {idle / seconds * 1000:.1f} ms of CPU a second; a scrape: {(scraped - idle) / scrapes * 1000:.1f} ms, "
          f"{len(text)} bytes, {len(re.findall('(?m)^[a-z]', text))} series; memory: {memory / 1024:.0f} MiB")
