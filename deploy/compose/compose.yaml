# Edit ../passerby.toml, then, in this folder:
#   export GRAFANA_PASSWORD=... CAMERA_PASSWORD=...
#   docker compose up -d --build
#   docker compose exec serve passerby tokens create NAME --role admin
name: passerby

x-stage: &stage
  # Each service gets a tag of its own from the one cached build: several that build one tag can fail.
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  stop_grace_period: 60s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: &logging {driver: local}
  depends_on:
    kafka: {condition: service_healthy}
  environment: &environment
    PASSERBY_CONFIG: /etc/passerby.toml
    PASSERBY_KAFKA: kafka:9092
    PASSERBY_MODEL_STORE: /models

services:
  kafka:
    image: apache/kafka:4.1.0
    restart: unless-stopped
    logging: *logging
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9092"]
      interval: 20s
      timeout: 20s
      start_period: 60s

  ingest:
    <<: *stage
    command: [ingest, --metrics-port, "9101"]
    environment:
      <<: *environment
      CAMERA_PASSWORD: ${CAMERA_PASSWORD:-}
    volumes: [&site "../passerby.toml:/etc/passerby.toml:ro", "ingest:/data"]

  train:
    <<: *stage
    command: [train, --metrics-port, "9102"]
    cpu_shares: 128
    volumes: [*site, "train:/data", "models:/models"]

  # It shares the server's data folder, and so its embeddings.
  refine:
    <<: *stage
    command: [refine, --repeat]
    cpu_shares: 128
    volumes: [*site, "serve:/data", "models:/models"]

  serve:
    <<: *stage
    command: [serve]
    ports: ["127.0.0.1:8420:8420"]
    volumes: [*site, "serve:/data", "models:/models"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8420/readyz')"]
      start_period: 120s

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    logging: *logging
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["../prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    logging: *logging
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for the admin of Grafana}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

volumes: {kafka: {}, ingest: {}, train: {}, serve: {}, models: {}, prometheus: {}, grafana: {}}
