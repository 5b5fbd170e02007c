{{/* What all of a release's pods have */}}
{{- define "tscript.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tscript.labels" -}}
{{ include "tscript.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/*
The security context for a script's `access`. Only root gets the capabilities that are added.

  SYS_PTRACE     Attaching to another container's process
  DAC_OVERRIDE   Opening /proc/PID/mem of another user
  KILL           Giving such a process back a signal that came during a hit
  SYSLOG         The kernel's addresses in /proc/kallsyms
  SYS_ADMIN      Uprobes, and reading a target's seccomp filter, which also takes having none oneself
*/}}
{{- define "tscript.securityContext" -}}
runAsUser: 0
runAsGroup: 0
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
  add:
    - SYS_PTRACE
    - DAC_OVERRIDE
    - KILL
    {{- if has . (list "kernel" "full") }}
    - BPF
    - PERFMON
    - SYSLOG
    {{- end }}
    {{- if eq . "full" }}
    - SYS_ADMIN
appArmorProfile: {type: Unconfined}
    {{- else }}
allowPrivilegeEscalation: false
    {{- end }}
{{- /* Under a filter of its own, tscript could read no target's. And CRI-O's refuses bpf(). */}}
seccompProfile: {type: Unconfined}
{{- end }}

{{/* A word for `args`, in which Kubernetes would expand $(NAME). Helm reads numbers as floating point. */}}
{{- define "tscript.word" -}}
{{ kindIs "string" . | ternary (toString .) (toString (int64 .)) | replace "$" "$$" | toJson }}
{{- end }}
