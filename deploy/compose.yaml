# Kafka, one worker, one join and Prometheus on one machine: docker compose -f deploy/compose.yaml up --build
name: streamnb

services:
  kafka:
    image: apache/kafka:4.1.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: ["CMD", "/opt/kafka/bin/kafka-topics.sh", "--bootstrap-server", "localhost:19092", "--list"]
      interval: 10s
      retries: 12

  topics: &streamnb
    build: { context: .., dockerfile: deploy/Dockerfile }
    command: ["check", "--create-topics"]
    read_only: true
    tmpfs: ["/tmp"]
    cap_drop: ["ALL"]
    security_opt: ["no-new-privileges:true"]
    volumes: ["./streamnb.toml:/etc/streamnb/streamnb.toml:ro", "state:/var/lib/streamnb"]
    depends_on:
      kafka: { condition: service_healthy }

  worker:
    <<: *streamnb
    command: ["run"]
    hostname: worker # the replica's identity, which must outlive the container
    ports: ["127.0.0.1:9464:9464"]
    restart: unless-stopped
    stop_grace_period: 20s
    depends_on:
      topics: { condition: service_completed_successfully }

  join:
    <<: *streamnb
    command: ["join"]
    hostname: join
    restart: unless-stopped
    stop_grace_period: 20s
    depends_on:
      topics: { condition: service_completed_successfully }

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro"]

volumes:
  kafka:
  state:
