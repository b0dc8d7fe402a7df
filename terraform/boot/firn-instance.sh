#!/bin/bash
# Looks after the Firn agent of an EC2 instance.
#
#   firn-instance install       fetches the program and the secrets, and starts the agent
#   firn-instance watch         answers the group's hooks and spot notices
#   firn-instance cli ARGS...   runs firn as admin of this cluster
set -euo pipefail

root=${INSTANCE_ROOT:-}
etc=$root/etc/firn
firn=$root/usr/bin/firn
metadata_url=${AWS_EC2_METADATA_SERVICE_ENDPOINT:-http://169.254.169.254}
# shellcheck source=/dev/null
source "$etc/instance.env"
export AWS_REGION AWS_PAGER=

fetch() { curl --silent --fail --noproxy '*' --max-time 5 "$@"; }

metadata() {
  local token
  token=$(fetch -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' "$metadata_url/latest/api/token") &&
    fetch -H "X-aws-ec2-metadata-token: $token" "$metadata_url/latest/meta-data/$1"
}

# A new role or route can take a while to work.
retry() {
  for _ in {1..30}; do
    "$@" && return
    sleep 4
  done
  echo "gave up on: $*" >&2
  return 1
}

secret() {
  local value
  value=$(retry aws secretsmanager get-secret-value --secret-id "$1" --query SecretString --output text) || return
  if [[ $value == *\'* ]]; then
    echo "the secret $1 holds a single quote: store a value without one" >&2
    return 1
  fi
  echo "$value"
}

install_agent() {
  local zone fleet_secrets password
  retry aws s3 cp --only-show-errors "$BINARY_URL" "$firn.new"
  if ! sha256sum --check --status <<<"$BINARY_SHA256  $firn.new"; then
    echo "$BINARY_URL does not have the checksum $BINARY_SHA256: upload it again with terraform apply -replace" >&2
    return 1
  fi
  chmod 755 "$firn.new"
  mv "$firn.new" "$firn"

  address=$(retry metadata local-ipv4)
  zone=$(retry metadata placement/availability-zone-id)
  fleet_secrets=$(secret "$FLEET_SECRET_ID")
  password=$(secret "$ADMIN_SECRET_ID")
  umask 077
  # During a rotation, the fleet's secret has a second line.
  cat >"$etc/firn.env" <<END
AWS_REGION='$AWS_REGION'
FIRN_BUCKET='$BUCKET_URL'
FIRN_SET='$SETTINGS'
FIRN_RACK='$zone'
FIRN_LISTEN='$address:9092'
FIRN_PEER_LISTEN='$address:9192'
FIRN_HTTP_LISTEN='$address:9292'
FIRN_SECRET='$(sed -n 1p <<<"$fleet_secrets")'
FIRN_SECOND_SECRET='$(sed -n 2p <<<"$fleet_secrets")'
FIRN_ADMIN_PASSWORD='$password'
END
  systemctl daemon-reload
  systemctl enable --now firn.service firn-lifecycle.service
}

cli() (
  set -a
  # shellcheck source=/dev/null
  source "$etc/firn.env"
  FIRN_BOOTSTRAP=$FIRN_LISTEN exec "$firn" "$@"
)

probe() { fetch --output /dev/null "http://$address:9292/$1"; }

hook() { aws autoscaling "$1" --auto-scaling-group-name "$GROUP" --instance-id "$instance" --lifecycle-hook-name "${@:2}"; }

heartbeat() { hook record-lifecycle-action-heartbeat "$1" || true; }

release() { hook complete-lifecycle-action "$1" --lifecycle-action-result CONTINUE; }

no_refresh_running() {
  [[ $(aws autoscaling describe-instance-refreshes --auto-scaling-group-name "$GROUP" --no-paginate \
    --query 'length(InstanceRefreshes[?!EndTime])' --output text) == 0 ]]
}

# In a refresh, joining gets an old instance terminated, so every copy must be in sync first.
# At other times an ailing cluster needs this instance behind the load balancer at once.
try_join() {
  if probe readyz && { no_refresh_running || cli cluster wait --agents 3 --timeout 10s; }; then
    if release join; then
      touch "$etc/joined"
    fi
  elif probe healthz; then
    heartbeat join
  fi
}

# Succeeds once the disk may be thrown away: the agent has exited 0, or it never held a log.
drain() {
  systemctl stop firn.service || true
  [[ ! -d $root/var/lib/firn/logs ]] ||
    [[ $(systemctl show --value --property ExecMainCode firn.service) == 1 &&
      $(systemctl show --value --property ExecMainStatus firn.service) == 0 ]]
}

# Heartbeats keep the instance for as long as Auto Scaling allows, 25 hours.
leave() {
  until drain; do
    echo "the agent did not drain, so this instance stays: see journalctl -u firn" >&2
    heartbeat drain
    systemctl start firn.service
    retry probe readyz || true
  done
  retry release drain
}

watch_instance() {
  instance=$(retry metadata instance-id)
  address=$(retry metadata local-ipv4)
  until [[ $(metadata autoscaling/target-lifecycle-state) == Terminated ]]; do
    if metadata spot/instance-action >/dev/null; then
      drain || true
    elif [[ ! -e $etc/joined ]]; then
      try_join
    fi
    sleep 2
  done
  leave
}

case ${1:-} in
install) install_agent ;;
watch) watch_instance ;;
cli) cli "${@:2}" ;;
*)
  echo "usage: firn-instance install | watch | cli ARGS..." >&2
  exit 2
  ;;
esac
