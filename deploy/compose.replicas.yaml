# Two of each service that work passes through.
# In .env: COMPOSE_FILE=compose.yaml:compose.replicas.yaml

services:
  # These share the work.
  executor: {scale: 2}
  runner: {scale: 2}
  ingest: {scale: 2, ports: !reset []}

  # These race for each decision, and the log takes the first.
  router: {scale: 2}
  dispatcher: {scale: 2}
  courier: {scale: 2}

  # Replicas cannot share a published port, so this takes it over from ingest.
  hooks:
    image: caddy:2-alpine
    command: caddy run --config /etc/caddy/Caddyfile
    volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro"]
    ports: ["${INGEST_HOST:-127.0.0.1}:8421:8421"]
    read_only: true
    tmpfs: [/data, /config]
    cap_drop: [ALL]
    cap_add: [NET_BIND_SERVICE]  # The image's program does not start without it.
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    logging: {driver: local}
    depends_on:
      ingest: {condition: service_healthy}
    healthcheck:
      test: [CMD-SHELL, "wget -q -Y off -O /dev/null http://127.0.0.1:8421/healthz"]
      interval: 5s
