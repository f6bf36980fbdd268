# kubectl create secret generic kafka-login --from-file=password
# helm install clicks deploy/helm/streamproc --values deploy/helm/example-values.yaml
image:
  repository: registry.example.com/streamproc
replicas: 3
settings:
  broker: kafka.example.com:9093
  app-id: click-rates
  events-topic: clicks
  shards: 12
  ad-field: [ad.id, placement]
  sasl-mechanism: SCRAM-SHA-512
  sasl-username: streamproc
  sasl-password-file: /run/secrets/streamproc/password
secret: kafka-login
podMonitor:
  enabled: true
