# Each script gets a DaemonSet of its own, so that one can change or fail without the others. Your list replaces this one, whose script
# probes nothing.
#
#   name        Part of the DaemonSet's name, and the label `script` of its metrics
#   text        The script. Leave it out with existingConfigMap.
#   options     Words for tscript, such as [--name, puma]. The chart gives --listen.
#   access      programs: probes in programs that have no seccomp profile. Others get a warning. This is the default.
#               kernel:   as `programs`, and probes in the kernel.
#               full:     in programs with any profile, in the kernel, with uprobes, and in the node's own processes under AppArmor.
#   resources, nodeSelector   In place of those below
scripts:
  - name: heartbeat
    text: |
      global beats
      probe timer.s(1) { beats++ }

# The name of a ConfigMap of yours that has NAME.tp for each script. Restart the DaemonSets after you change it.
existingConfigMap: ""

# `make image` writes it. Push it to a registry that your nodes can reach.
image:
  repository: localhost/tscript
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

metrics:
  host: 0.0.0.0 # "[::]" where pods have IPv6 addresses
  port: 9464
  # The annotations prometheus.io/scrape, port and path
  annotations: true
  # For the Prometheus Operator
  podMonitor:
    enabled: false
    interval: 30s
    labels: {}

# The pods may connect to nothing, and take connections only at the port of the metrics.
networkPolicy:
  enabled: true
  from: [] # who may scrape, as in a NetworkPolicy's ingress; anyone if empty

# Set no limit on CPU, since a target can wait for a supervisor that is throttled. Bound a script's data with --memory, and not with a
# limit on memory: a supervisor that is killed cannot put the targets' code back.
resources:
  requests:
    cpu: 50m
    memory: 128Mi

# Mounts the node's /sys/fs/cgroup, read-only. A pod has a cgroup namespace of its own, and --cgroup, cgroup_path(), cgroup_id() and
# pod_uid() need this to see past it.
mountCgroups: true

# Merged over the one that `access` gives, as for seLinuxOptions
securityContext: {}

maxUnavailable: 10%
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
