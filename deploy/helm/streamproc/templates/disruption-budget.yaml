apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "streamproc.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "streamproc.selector" . | nindent 6 }}
