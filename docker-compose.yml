# docker compose up --build --wait
# cp config/csv-payments/inbox/payments.csv config/compose/inbox/
# The result appears in config/compose/outbox/. See docs/deploying.md.
name: tpf

x-tpf: &tpf
  build: .
  # Root only for the moment that as-owner needs to become the owner of the mounted folder.
  user: "0:0"
  entrypoint: [as-owner, /config/compose]
  cap_drop: [ALL]
  cap_add: [SETUID, SETGID, LEASE]
  security_opt: ["no-new-privileges:true"]
  read_only: true
  init: true
  restart: unless-stopped
  stop_grace_period: 35s
  logging: &logging
    driver: local
  volumes:
    - ./config/compose:/config/compose
    - ./config/csv-payments:/config/csv-payments:ro
    - postgres-socket:/run/postgresql
    - /tmp
  environment:
    TPF_DATABASE_URL: &database postgresql://tpf@/tpf?host=/run/postgresql
    TPF_PUBLIC_URL: http://api:8080
    PROVIDER_URL: http://provider:8000/payments
    PYTHONPATH: /config/csv-payments
  depends_on:
    postgres: {condition: service_healthy}

services:
  # It has no network, and so needs no password: only containers that mount its socket reach it.
  postgres:
    image: postgres:18
    command: [postgres, -c, listen_addresses=, -c, max_connections=300]
    network_mode: none
    environment:
      POSTGRES_USER: tpf
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - postgres:/var/lib/postgresql
      - postgres-socket:/run/postgresql
    shm_size: 256m
    restart: unless-stopped
    logging: *logging
    healthcheck:
      # The server that creates the database answers too, and is not process 1.
      test: ["CMD-SHELL", 'test "$$(head -n 1 "$$PGDATA/postmaster.pid")" = 1 && pg_isready -U tpf']
      interval: 2s
      retries: 60

  api:
    <<: *tpf
    command: tpf serve /config/compose/payments.yaml --roles api --host 0.0.0.0 --port 8080
    ports: ["127.0.0.1:${TPF_PORT:-8080}:8080"]

  poller:
    <<: *tpf
    command: tpf serve /config/compose/payments.yaml --roles poller --host 0.0.0.0 --port 8080

  worker:
    <<: *tpf
    command: >-
      tpf serve /config/compose/payments.yaml --roles worker --processes 1
      --host 0.0.0.0 --port 8080
    deploy: {replicas: 2}

  provider:
    <<: *tpf
    command: >-
      python /config/compose/provider.py --host 0.0.0.0 --port 8000 --ledger /var/tmp/provider.db
    environment: {PYTHONPATH: /config/csv-payments}
    volumes:
      - ./config/compose:/config/compose:ro
      - ./config/csv-payments:/config/csv-payments:ro
      - provider:/var/tmp
    depends_on: {}
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8000))"]
      interval: 10s

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./config/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    restart: unless-stopped
    logging: *logging
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 10s

  grafana:
    image: grafana/grafana:12.1.0
    profiles: [grafana]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboard.json
    volumes:
      - ./config/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./config/grafana/dashboard.json:/etc/grafana/dashboard.json:ro
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    restart: unless-stopped
    logging: *logging
    depends_on: [prometheus]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s

  # A local S3, and config/search-documents running on it. Its key is a placeholder and no secret.
  s3:
    image: chrislusf/seaweedfs:4.48
    profiles: [s3]
    command: >-
      server -dir=/data -s3 -ip=127.0.0.1 -s3.ip.bind=0.0.0.0 -master.telemetry=false
      -master.volumeSizeLimitMB=256 -volume.max=64
    environment: &s3-key
      AWS_ACCESS_KEY_ID: local
      AWS_SECRET_ACCESS_KEY: ${S3_KEY:-local}
    volumes: ["s3:/data"]
    ports: ["127.0.0.1:${S3_PORT:-8333}:8333"]
    restart: unless-stopped
    logging: *logging
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 2s
      retries: 60

  search-upload: &search
    <<: *tpf
    profiles: [s3]
    entrypoint: [as-owner, /config/search-documents]
    command: python /config/search-documents/upload.py
    restart: on-failure:5
    volumes:
      - ./config/search-documents:/config/search-documents:ro
      - postgres-socket:/run/postgresql
      - /tmp
    environment:
      TPF_DATABASE_URL: *database
      AWS_ENDPOINT_URL: http://s3:8333
      AWS_DEFAULT_REGION: us-east-1
      <<: *s3-key
    depends_on:
      s3: {condition: service_healthy}
    healthcheck: {disable: true}

  search:
    <<: *search
    command: tpf serve /config/search-documents/pipeline.yaml --host 0.0.0.0 --port 8080
    restart: unless-stopped
    ports: ["127.0.0.1:${SEARCH_PORT:-8081}:8080"]
    depends_on:
      postgres: {condition: service_healthy}
      search-upload: {condition: service_completed_successfully}
    healthcheck: {interval: 10s}

volumes:
  s3:
  postgres:
  postgres-socket:
  provider:
  prometheus:
