# A whole pipeline to try lakesink on: docker compose up --build. See docs/deployment.md.
# make stack runs the same config files as plain processes.
name: lakesink

x-postgres: &postgres
  image: postgres:17
  environment:
    POSTGRES_HOST_AUTH_METHOD: trust

services:
  postgres:
    <<: *postgres
    command: [postgres, -c, wal_level=logical]
    volumes:
      - ./deploy/compose/postgres:/docker-entrypoint-initdb.d:ro
    healthcheck:
      # Over TCP, which is off until the shop has been loaded.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres]
      interval: 2s
      retries: 60

  trickle:
    <<: *postgres
    init: true
    command: [sh, -c, "while sleep 0.5; do psql -q -h postgres -U postgres -c 'CALL trade()'; done"]
    depends_on:
      postgres: {condition: service_healthy}

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 10s
      timeout: 30s
      retries: 12

  debezium:
    build: {context: ., dockerfile: deploy/compose/Dockerfile, target: debezium}
    command: [/opt/kafka/bin/connect-standalone.sh, /etc/debezium/worker.properties, /etc/debezium/connector.properties]
    environment:
      KAFKA_BOOTSTRAP_SERVERS: kafka:9092
      # Connect's API has no sign-in, so it stays inside the container.
      CONNECT_LISTENER: http://127.0.0.1:8083
      PGHOST: postgres
      PGPORT: 5432
    volumes:
      - ./deploy/compose/debezium:/etc/debezium:ro
    depends_on:
      postgres: {condition: service_healthy}
      kafka: {condition: service_healthy}

  # The stand-in for Databricks. Its tables last as long as its process.
  workspace:
    build: {context: ., dockerfile: deploy/compose/Dockerfile, target: workspace}
    command: [workspace, --listen, ":8080", --url, "http://workspace:8080", --token, stand-in]

  lakesink:
    build: .
    restart: on-failure
    stop_grace_period: 1m
    environment:
      KAFKA_BOOTSTRAP_SERVERS: kafka:9092
      SHOP_URL: postgres://postgres@postgres:5432/postgres?sslmode=disable
      LAKESINK_LISTENER: http://0.0.0.0:8083
      LAKESINK_PASSWORD: ${LAKESINK_PASSWORD:-lakesink}
      # Anyone can read this default. Set your own before you give the console a real secret.
      LAKESINK_STORAGE_KEY: ${LAKESINK_STORAGE_KEY:-a-key-that-is-only-for-trying-lakesink}
      DATABRICKS_CATALOG: ${DATABRICKS_CATALOG:-main}
      # This profile leads to the stand-in. It is ignored once you set any of the host and credentials below.
      DATABRICKS_CONFIG_FILE: /etc/lakesink/stand-in.databrickscfg
      DATABRICKS_HOST:
      DATABRICKS_WAREHOUSE_ID:
      DATABRICKS_TOKEN:
      DATABRICKS_CLIENT_ID:
      DATABRICKS_CLIENT_SECRET:
    volumes:
      - ./deploy/compose/lakesink:/etc/lakesink:ro
    ports: ["127.0.0.1:8083:8083"]
    depends_on:
      kafka: {condition: service_healthy}
      workspace: {condition: service_started}

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./deploy/compose/prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/compose/prometheus/workers.yml:/etc/prometheus/workers.yml:ro
      - ./deploy/helm/monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/lakesink.json
    volumes:
      - ./deploy/compose/grafana:/etc/grafana/provisioning:ro
      - ./deploy/helm/monitoring/dashboard.json:/etc/dashboards/lakesink.json:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]
