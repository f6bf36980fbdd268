apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "streamproc.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
