image:
  # Where you pushed the image that deploy/Dockerfile builds. Required.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# With two or more, each shard has a standby copy, and a lost worker costs seconds.
replicas: 2

# Any option of `streamproc run`, named as on the command line. `broker` is required.
# They go into a ConfigMap, so passwords are refused here: see `secret`.
settings:
  broker: ""
  log-format: json

# The name of your own Secret. Each of its keys becomes a file in /run/secrets/streamproc, for settings
# such as `sasl-password-file: /run/secrets/streamproc/password`.
secret: ""

# Further variables, as in a container's `env`.
env: []

# Each worker's RocksDB. It is a cache of the changelog: without a volume, every restart restores it.
persistence:
  enabled: true
  size: 10Gi
  storageClass: ""

resources:
  requests: {cpu: "1", memory: 1Gi}
  limits: {memory: 2Gi}

webPort: 6066

# A PodMonitor, for the Prometheus operator.
podMonitor:
  enabled: false
  labels: {}

# For a cloud identity, such as the IAM role that MSK asks for.
serviceAccount:
  annotations: {}

podAnnotations: {}
nodeSelector: {}
tolerations: []
