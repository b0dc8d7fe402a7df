# Three agents on MinIO, with Prometheus and Grafana: docker compose up --build
#
# Kafka     localhost:9092 from the host, agent-1:19092 from containers on the network "firn"
# Console   http://localhost:9292
# Grafana   http://localhost:3000
#
# There are no logins, so every port is published on loopback only.
name: firn

x-agent: &agent
  build: ..
  command: [agent, --insecure]
  restart: on-failure
  # A drain may take 25 s.
  stop_grace_period: 30s
  depends_on:
    minio: { condition: service_healthy }

x-agent-environment: &agent-environment
  FIRN_BUCKET: minio://minio:9000/firn/local?tls=false
  FIRN_SET: default.replication.factor=3
  AWS_ACCESS_KEY_ID: firn-local
  AWS_SECRET_ACCESS_KEY: firn-local-secret

services:
  agent-1:
    <<: *agent
    environment:
      <<: *agent-environment
      FIRN_LISTEN: HOST=agent-1:9092,DOCKER=agent-1:19092
      FIRN_ADVERTISE: HOST=localhost:9092
      FIRN_PEER_LISTEN: agent-1:9192
      FIRN_HTTP_LISTEN: agent-1:9292
    ports: ["127.0.0.1:9092:9092", "127.0.0.1:9292:9292"]
    volumes: ["agent-1:/var/lib/firn"]

  agent-2:
    <<: *agent
    environment:
      <<: *agent-environment
      FIRN_LISTEN: HOST=agent-2:9092,DOCKER=agent-2:19092
      FIRN_ADVERTISE: HOST=localhost:9093
      FIRN_PEER_LISTEN: agent-2:9192
      FIRN_HTTP_LISTEN: agent-2:9292
    ports: ["127.0.0.1:9093:9092", "127.0.0.1:9293:9292"]
    volumes: ["agent-2:/var/lib/firn"]

  agent-3:
    <<: *agent
    environment:
      <<: *agent-environment
      FIRN_LISTEN: HOST=agent-3:9092,DOCKER=agent-3:19092
      FIRN_ADVERTISE: HOST=localhost:9094
      FIRN_PEER_LISTEN: agent-3:9192
      FIRN_HTTP_LISTEN: agent-3:9292
    ports: ["127.0.0.1:9094:9092", "127.0.0.1:9294:9292"]
    volumes: ["agent-3:/var/lib/firn"]

  minio:
    image: ${MINIO_IMAGE:-quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z}
    working_dir: /data
    # To MinIO, a folder at the top of its drive is a bucket.
    entrypoint: [sh, -c, "mkdir -p firn && exec minio server --quiet --address :9000 ."]
    environment:
      MINIO_ROOT_USER: firn-local
      MINIO_ROOT_PASSWORD: firn-local-secret
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 2s
      retries: 30
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["minio:/data"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/firn.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/firn.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/firn.yml:ro
      - ../monitoring/dashboard.json:/etc/grafana/dashboards/firn.json:ro

networks:
  default: { name: firn }

volumes:
  agent-1:
  agent-2:
  agent-3:
  minio:
