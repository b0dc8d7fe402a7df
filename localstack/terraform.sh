#!/usr/bin/env bash
# Runs Terraform against a local AWS emulator, on a copy of terraform/ with a state of its own.
#
#   localstack/terraform.sh bucket apply
#   localstack/terraform.sh example apply
#
# EMULATOR_URL is LocalStack's or moto's address, TERRAFORM the program (terraform
# or tofu), and WORK_DIR the folder for the copy. Inputs are TF_VAR_ variables.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
terraform=${TERRAFORM:-terraform}
if [[ $# -lt 2 || ! $1 =~ ^(bucket|example)$ ]]; then
  echo "usage: $0 bucket|example COMMAND..." >&2
  exit 2
fi

# Nothing that could lead to a real account is inherited.
unset "${!AWS_@}"
export AWS_ENDPOINT_URL=${EMULATOR_URL:-http://127.0.0.1:4566}
export AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_EC2_METADATA_DISABLED=true
export AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null CHECKPOINT_DISABLE=1
export TF_VAR_bucket=${TF_VAR_bucket:-firn-local} TF_VAR_binary=${TF_VAR_binary:-$root/bin/firn}
export TF_VAR_require_tls=false TF_VAR_architecture=${TF_VAR_architecture:-$(go env GOARCH)}

work=${WORK_DIR:-$root/firn-data/terraform}/$1
mkdir -p "$work/$1"
rm -f "$work"/*.tf "$work/$1"/*.tf
cp -R "$root"/terraform/*.tf "$root/terraform/boot" "$work"
cp "$root/terraform/$1"/*.tf "$root/localstack/emulator_override.tf" "$work/$1"
cd "$work/$1"
[[ -f .terraform.lock.hcl ]] || "$terraform" init -input=false >&2
exec "$terraform" "${@:2}"
