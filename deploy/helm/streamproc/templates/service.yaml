# Headless: its name resolves to the workers that are ready, and any of them can answer for any ad.
apiVersion: v1
kind: Service
metadata:
  {{- include "streamproc.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "streamproc.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.webPort }}, targetPort: http}
