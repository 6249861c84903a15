# rekap on one host: docker compose -f deploy/compose.yaml up --build --wait
# docs/start/deploying.md has the ports and the settings.
name: rekap

x-settings: &settings
  REKAP_LISTEN: 0.0.0.0:7070
  REKAP_HTTP: 0.0.0.0:7080
  REKAP_LOG_FORMAT: json
  # Ports are published on loopback only. Tokens guard them all the same once they are set.
  REKAP_INSECURE: "true"
  # Without tokens, HTTP answers only to these names, to localhost and to IP addresses.
  REKAP_ALLOW_HOST: perekam,perekap,sink,joiner,check,web
  # The built-in job runs beside those of the folder, unless this is false.
  REKAP_SENSORS: ${REKAP_SENSORS:-true}
  # Those without a value come from the shell or from deploy/.env, if they are set there.
  REKAP_SCHEMA_REGISTRY:
  REKAP_READ_TOKEN:
  REKAP_WRITE_TOKEN:
  REKAP_ADMIN_TOKEN:
  OTEL_EXPORTER_OTLP_ENDPOINT:
  OTEL_EXPORTER_OTLP_PROTOCOL:
  OTEL_EXPORTER_OTLP_HEADERS:
  OTEL_TRACES_SAMPLER:
  OTEL_TRACES_SAMPLER_ARG:

x-kafka: &kafka
  REKAP_KAFKA: kafka:19092
x-redis: &redis
  REKAP_REDIS: redis://redis:6379
x-database: &database
  REKAP_DB: postgres://rekap@/rangkuman_suhu?host=/var/run/postgresql
# Only the containers that mount this reach PostgreSQL's socket, so they need no password.
x-socket: &socket "postgres-socket:/var/run/postgresql"

# Each service takes the jobs of this folder that are its own.
x-jobs: &jobs "${JOBS_DIR:-../examples/join}:/jobs:ro"

x-healthy: &healthy
  condition: service_healthy

x-container: &container
  restart: unless-stopped
  logging:
    driver: local # which rotates its files

x-rekap: &rekap
  <<: *container
  image: rekap:compose
  pull_policy: never # perekam builds it for all
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 15s # longer than --stop-timeout
  healthcheck:
    test: [CMD, /rekap, probe]
    interval: 5s
    timeout: 5s
    retries: 3
    start_period: 2m

services:
  perekam:
    <<: *rekap
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [perekam, --jobs, /jobs, --spool, /data/spool]
    environment:
      <<: [*settings, *kafka]
    volumes: ["spool:/data", *jobs]
    ports: ["127.0.0.1:7071:7070", "127.0.0.1:7081:7080"]
    depends_on: {kafka: *healthy}

  perekap:
    <<: *rekap
    command: [perekap, --jobs, /jobs]
    environment:
      <<: [*settings, *kafka, *redis]
    volumes: [*jobs]
    # Docker picks the host's ports, so that --scale works.
    ports: ["127.0.0.1::7070", "127.0.0.1::7080"]
    depends_on: {kafka: *healthy, redis: *healthy}

  sink:
    <<: *rekap
    command: [sink, --jobs, /jobs]
    environment:
      <<: [*settings, *kafka, *database]
    volumes: [*socket, *jobs]
    ports: ["127.0.0.1:7073:7070", "127.0.0.1:7083:7080"]
    depends_on: {kafka: *healthy, postgres: *healthy}

  joiner:
    <<: *rekap
    command: [joiner, --jobs, /jobs]
    environment:
      <<: [*settings, *kafka, *redis]
    volumes: [*jobs]
    ports: ["127.0.0.1:7074:7070", "127.0.0.1:7084:7080"]
    depends_on: {kafka: *healthy, redis: *healthy}

  check:
    <<: *rekap
    command: [check, --jobs, /jobs, --every, 5m]
    environment:
      <<: [*settings, *kafka, *database]
    volumes: [*socket, *jobs]
    ports: ["127.0.0.1:7075:7070", "127.0.0.1:7085:7080"]
    # So that its first round does not judge services that are still starting.
    depends_on: {perekam: *healthy, perekap: *healthy, sink: *healthy}

  web:
    <<: *rekap
    command: [web]
    environment:
      <<: *settings
      REKAP_ADDR: perekam:7070,perekap:7070,sink:7070,joiner:7070,check:7070
    # Its gRPC port passes every call on.
    ports: ["127.0.0.1:7070:7070", "127.0.0.1:7080:7080"]
    depends_on: [perekam, perekap, sink, joiner, check]

  kafka:
    <<: *container
    image: apache/kafka:4.2.1
    # The image drops all its defaults once one property is set.
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:19093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://127.0.0.1:19093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # A topic made by an early producer would have the broker's partitions and retention, not rekap's.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    volumes: ["kafka:/var/lib/kafka/data"]
    # It has no login, so only compose.kafka.yaml publishes its port.
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "127.0.0.1:9092"]
      interval: 15s
      timeout: 15s
      retries: 4
      start_period: 2m

  redis:
    <<: *container
    image: redis:7.4.6-alpine
    # Kafka has the truth. A snapshot only shortens the restore after a restart, so one that fails must stop nothing.
    command: [redis-server, --maxmemory-policy, noeviction, --stop-writes-on-bgsave-error, "no"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      timeout: 5s
      retries: 3
      start_period: 1m

  postgres:
    <<: *container
    image: postgres:15.14-alpine
    # Unless you set a password, nobody logs in over the network. The image wants one all the same.
    entrypoint: [sh, -c]
    command:
      - |
        addresses='*'
        if [ -z "$$POSTGRES_PASSWORD" ]; then
          addresses=127.0.0.1
          export POSTGRES_PASSWORD="$$(head -c 32 /dev/urandom | base64)"
        fi
        exec docker-entrypoint.sh postgres -c "listen_addresses=$$addresses"
    environment:
      POSTGRES_USER: rekap
      POSTGRES_PASSWORD:
      POSTGRES_DB: rangkuman_suhu
    volumes: ["postgres:/var/lib/postgresql/data", *socket]
    healthcheck:
      # Over TCP, as the server that sets up a new volume answers only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, rekap, --dbname, rangkuman_suhu]
      interval: 5s
      timeout: 5s
      retries: 3
      start_period: 1m

  prometheus:
    <<: *container
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    # Its configuration can take a token from a file, but not from a variable.
    entrypoint: [sh, -c]
    command:
      - |
        printf %s "$${REKAP_READ_TOKEN:-$$REKAP_ADMIN_TOKEN}" > /tmp/token
        exec prometheus --config.file=/rekap/prometheus.yml --storage.tsdb.path=/prometheus
    environment:
      REKAP_READ_TOKEN:
      REKAP_ADMIN_TOKEN:
    volumes: ["prometheus:/prometheus", "./prometheus.yml:/rekap/prometheus.yml:ro", "./alerts.yml:/rekap/alerts.yml:ro"]
    # It has no login, so it is not published.
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      start_period: 1m

  grafana:
    <<: *container
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    # Without a password of yours, it would admit admin with the password admin.
    entrypoint: [sh, -c]
    command: [': "$${GF_SECURITY_ADMIN_PASSWORD:?set GRAFANA_PASSWORD in deploy/.env}"; exec /run.sh']
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /rekap/dashboard.json
    volumes:
      - "grafana:/var/lib/grafana"
      - "./grafana/dashboard.json:/rekap/dashboard.json:ro"
      - "./grafana/datasource.yml:/etc/grafana/provisioning/datasources/rekap.yml:ro"
    ports: ["127.0.0.1:3000:3000"]
    depends_on: {prometheus: *healthy}
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 1m

volumes:
  grafana:
  prometheus:
  kafka:
  redis:
  postgres:
  postgres-socket:
  spool:
