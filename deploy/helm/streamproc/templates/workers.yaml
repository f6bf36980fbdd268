apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "streamproc.metadata" . | nindent 2 }}
spec:
  serviceName: {{ include "streamproc.name" . }}
  replicas: {{ .Values.replicas }}
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels:
      {{- include "streamproc.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "streamproc.selector" . | nindent 8 }}
      annotations:
        checksum/settings: {{ toJson .Values.settings | sha256sum }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "streamproc.name" . }}
      automountServiceAccountToken: false
      # Kubernetes would otherwise set STREAMPROC_* variables of its own for the Service.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "streamproc.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # numba reads compiled kernels only from a folder that it could also write.
        - name: kernels
          {{- include "streamproc.container" . | nindent 10 }}
          command: [cp, -R, /var/cache/streamproc/., /kernels]
          volumeMounts:
            - {name: kernels, mountPath: /kernels}
      containers:
        - name: worker
          {{- include "streamproc.container" . | nindent 10 }}
          args:
            - run
            - --config=/etc/streamproc/streamproc.toml
            - --web-host=0.0.0.0
            - --web-port={{ .Values.webPort }}
          env: {{ toJson .Values.env }}
          terminationMessagePolicy: FallbackToLogsOnError
          ports:
            - {name: http, containerPort: {{ .Values.webPort }}}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /var/lib/streamproc}
            - {name: kernels, mountPath: /var/cache/streamproc}
            - {name: scratch, mountPath: /tmp}
            - {name: settings, mountPath: /etc/streamproc, readOnly: true}
            {{- if .Values.secret }}
            - {name: secret, mountPath: /run/secrets/streamproc, readOnly: true}
            {{- end }}
      volumes:
        - {name: kernels, emptyDir: {}}
        - {name: scratch, emptyDir: {}}
        - name: settings
          configMap: {name: {{ include "streamproc.name" . }}}
        {{- with .Values.secret }}
        - name: secret
          secret: {secretName: {{ quote . }}, defaultMode: 288}  # 0440
        {{- end }}
        {{- if not .Values.persistence.enabled }}
        - {name: data, emptyDir: {}}
        {{- end }}
  {{- if .Values.persistence.enabled }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.persistence.size }}}
  {{- end }}
