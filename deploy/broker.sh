#!/bin/sh
# Runs nats-server in the folder that `superagent credentials` wrote, and has it read its users
# again when `superagent runner add` or `revoke` has changed them.
set -eu

loaded=$(cksum users.conf)
while sleep 1 && kill -0 $$ 2>/dev/null; do
  current=$(cksum users.conf) || continue
  [ "$current" = "$loaded" ] || kill -HUP $$
  loaded=$current
done &
exec nats-server --config nats.conf
