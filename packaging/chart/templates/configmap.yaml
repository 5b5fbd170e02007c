{{- $names := dict }}
{{- range .Values.scripts }}
  {{- if hasKey $names .name }}
    {{- fail (printf "two scripts are named '%s'" .name) }}
  {{- else if and .text $.Values.existingConfigMap }}
    {{- fail (printf "the script '%s' has a text, which existingConfigMap would hide" .name) }}
  {{- else if not (or .text $.Values.existingConfigMap) }}
    {{- fail (printf "the script '%s' needs a text, or existingConfigMap" .name) }}
  {{- end }}
  {{- $_ := set $names .name true }}
{{- end }}
{{- if not .Values.existingConfigMap }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-scripts
  labels: {{- include "tscript.labels" . | nindent 4 }}
data:
  {{- range .Values.scripts }}
  {{ .name }}.tp: {{ toJson .text }}
  {{- end }}
{{- end }}
