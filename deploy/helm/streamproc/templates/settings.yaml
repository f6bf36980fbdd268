{{- $_ := required "set settings.broker to Kafka's host:port" .Values.settings.broker }}
{{- range $name, $_ := .Values.settings }}
{{- if hasSuffix "password" $name }}
{{- fail (printf "settings.%s would be readable in a ConfigMap: put it in a Secret, and set secret and settings.%s-file" $name $name) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "streamproc.metadata" . | nindent 2 }}
data:
  streamproc.toml: |
    {{- /* JSON's scalars and lists are TOML too, and toToml would write 4 as 4.0. */}}
    {{- range $name, $value := .Values.settings }}
    {{ toJson $name }} = {{ toJson $value }}
    {{- end }}
