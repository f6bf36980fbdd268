{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "streamproc.name" . }}
  labels: {{ toJson .Values.podMonitor.labels }}
spec:
  selector:
    matchLabels:
      {{- include "streamproc.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - {port: http, path: /metrics}
{{- end }}
