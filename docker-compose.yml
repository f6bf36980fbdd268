# A stack to try streamproc on: `docker compose up`, then see http://127.0.0.1:6066.
# `--profile monitoring` adds Prometheus and Grafana. It keeps no data, and publishes ports on loopback only.
name: streamproc

x-streamproc: &streamproc
  image: streamproc
  pull_policy: never
  init: true
  restart: on-failure
  environment:
    STREAMPROC_BROKER: kafka:9092
    # An hour passes in ten seconds, so that estimates come at once.
    STREAMPROC_BUCKET: 10s

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:29092"]
    environment:
      # The optimising compiler would only slow the start of so small a broker.
      JAVA_TOOL_OPTIONS: -XX:TieredStopAtLevel=1
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:9092,HOST://:29092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:9092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      # Kafka opens this port only once it is ready to serve.
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/9092"]
      interval: 2s
      start_period: 2m

  simulator:
    <<: *streamproc
    build: {context: ., dockerfile: deploy/Dockerfile}
    command: [simulate, --live, --ads=100, --volume=20000]
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      # The worker never creates its inputs, so it waits here until the simulator has.
      test:
        - CMD
        - python
        - -c
        - |
          import asyncio, aiokafka
          async def check():
              async with aiokafka.AIOKafkaConsumer(bootstrap_servers="kafka:9092") as consumer:
                  assert {"impressions", "events"} <= await consumer.topics()
          asyncio.run(check())
      interval: 5s
      start_period: 1m

  worker:
    <<: *streamproc
    command: [run, --grace=2s, --settle=2s, --idle-after=4s, --web-host=0.0.0.0, --web-port=6066]
    ports: ["127.0.0.1:6066:6066"]
    depends_on:
      simulator: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:6066/readyz')"]
      interval: 3s
      start_period: 1m

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro"]

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboard.json
    volumes:
      - ./deploy/grafana/dashboard.json:/etc/grafana/dashboard.json:ro
      - ./deploy/grafana/datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
