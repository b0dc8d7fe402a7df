#!/usr/bin/env bash
# Runs three agents on MinIO, without Docker, until Ctrl-C. Arguments go to `firn dev`.
set -euo pipefail
# Jobs get process groups of their own, so Ctrl-C leaves MinIO up while the agents park in it.
set -m

root=$(cd "$(dirname "$0")/.." && pwd)
data=${LOCAL_DIR:-$root/firn-data/local}
address=127.0.0.1:${MINIO_PORT:-9000}
export AWS_ACCESS_KEY_ID=firn-local AWS_SECRET_ACCESS_KEY=firn-local-secret
unset AWS_SESSION_TOKEN

stop() {
  trap '' INT TERM HUP
  for process in ${firn:-} $minio; do
    kill "$process" 2>/dev/null && wait "$process" || true
  done
}

await_minio() {
  for _ in {1..600}; do
    sleep 0.1
    kill -0 "$minio" 2>/dev/null || break
    curl --silent --fail --noproxy '*' --max-time 1 "http://$address/minio/health/cluster" && return
  done
  cat "$data/minio.log" >&2
  echo "MinIO did not start on $address: if that port is taken, set MINIO_PORT" >&2
  return 1
}

# To MinIO, a folder at the top of its drive is a bucket.
mkdir -p "$data/minio/firn"
MINIO_ROOT_USER=$AWS_ACCESS_KEY_ID MINIO_ROOT_PASSWORD=$AWS_SECRET_ACCESS_KEY MINIO_UPDATE=off MINIO_BROWSER=off \
  "${MINIO:-minio}" server --quiet --address "$address" --certs-dir "$data/certs" "$data/minio" >"$data/minio.log" 2>&1 &
minio=$!
trap stop EXIT
trap 'exit 0' INT TERM HUP
await_minio

"${FIRN:-$root/bin/firn}" dev --agents 3 --data-dir "$data/agents" --bucket "minio://$address/firn/local?tls=false" "$@" &
firn=$!
wait "$firn"
