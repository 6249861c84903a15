# Publishes Kafka at 127.0.0.1:9092, where every user of this host can read and write it, whatever tokens are set:
# docker compose -f compose.yaml -f compose.kafka.yaml up --build --wait
services:
  kafka:
    ports: ["127.0.0.1:9092:9092"]
