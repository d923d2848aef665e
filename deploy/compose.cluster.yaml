# Three broker nodes: the log outlasts the loss of any one.
# In .env: COMPOSE_FILE=compose.yaml:compose.cluster.yaml

x-on-three: &on-three
  environment:
    SUPERAGENT_BROKER_URL: tls://broker:4222,tls://broker-2:4222,tls://broker-3:4222
    SUPERAGENT_BROKER_REPLICAS: "3"

services:
  broker-2:
    extends: {file: compose.yaml, service: broker}
    environment: {NATS_NAME: broker-2}
    volumes: ["log-2:/data"]
    ports: !override ["${BROKER_HOST:-127.0.0.1}:8423:4222"]

  broker-3:
    extends: {file: compose.yaml, service: broker}
    environment: {NATS_NAME: broker-3}
    volumes: ["log-3:/data"]
    ports: !override ["${BROKER_HOST:-127.0.0.1}:8424:4222"]

  upkeep:
    <<: *on-three
    depends_on:
      broker-2: {condition: service_started}
      broker-3: {condition: service_started}

  ingest: *on-three
  router: *on-three
  dispatcher: *on-three
  executor: *on-three
  runner: *on-three
  courier: *on-three
  watchdog: *on-three
  projector: *on-three
  panel: *on-three
  operator: *on-three

volumes:
  log-2:
  log-3:
