{{/* Short enough to leave room for a StatefulSet's revision hash within a label's 63 characters. */}}
{{- define "streamproc.name" -}}
{{- ternary .Release.Name (printf "%s-streamproc" .Release.Name) (contains "streamproc" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "streamproc.selector" -}}
app.kubernetes.io/name: streamproc
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "streamproc.metadata" -}}
name: {{ include "streamproc.name" . }}
labels:
  {{- include "streamproc.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "streamproc.container" -}}
image: {{ printf "%s:%s" (required "set image.repository" .Values.image.repository) (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}
