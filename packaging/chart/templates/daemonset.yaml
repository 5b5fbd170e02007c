{{- range $script := .Values.scripts }}
{{- with $ }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-{{ $script.name }}
  labels: {{- include "tscript.labels" . | nindent 4 }}
    app.kubernetes.io/component: {{ quote $script.name }}
spec:
  selector:
    matchLabels: {{- include "tscript.selector" . | nindent 6 }}
      app.kubernetes.io/component: {{ quote $script.name }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: {{ .Values.maxUnavailable }}
      # A process has one tracer, so the old pod must let go first.
      maxSurge: 0
  template:
    metadata:
      labels: {{- include "tscript.labels" . | nindent 8 }}
        app.kubernetes.io/component: {{ quote $script.name }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        checksum/script: {{ $script.text | default "" | sha256sum | quote }}
        {{- if .Values.metrics.annotations }}
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ quote .Values.metrics.port }}
        prometheus.io/path: /metrics
        {{- end }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Longer than the image's TSCRIPT_STOP_SECONDS, in which the targets get their code back
      terminationGracePeriodSeconds: 30
      nodeSelector: {{- merge (dict "kubernetes.io/os" "linux") ($script.nodeSelector | default .Values.nodeSelector) | toYaml | nindent 8 }}
      {{- range $key := list "tolerations" "affinity" "priorityClassName" "imagePullSecrets" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: tscript
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - /etc/tscript/{{ $script.name }}.tp
            - "--listen={{ .Values.metrics.host }}:{{ .Values.metrics.port }}"
            {{- range $script.options }}
            - {{ include "tscript.word" . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
          # The port opens once the script is compiled.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          terminationMessagePolicy: FallbackToLogsOnError
          {{- $context := include "tscript.securityContext" ($script.access | default "programs") | fromYaml }}
          securityContext: {{- mergeOverwrite $context (deepCopy .Values.securityContext) | toYaml | nindent 12 }}
          resources: {{- $script.resources | default .Values.resources | toYaml | nindent 12 }}
          volumeMounts:
            - {name: scripts, mountPath: /etc/tscript, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.mountCgroups }}
            - {name: cgroups, mountPath: /node/cgroups, readOnly: true, recursiveReadOnly: IfPossible}
            {{- end }}
      volumes:
        - name: scripts
          configMap:
            name: {{ .Values.existingConfigMap | default (printf "%s-scripts" .Release.Name) | quote }}
        - name: tmp
          emptyDir: {}
        {{- if .Values.mountCgroups }}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        {{- end }}
{{- end }}
{{- end }}
