#!/usr/bin/env bash
# Installs pinned outside tools into $FIRN_TOOLS (default: .tools).
#
#   scripts/install-tools.sh              every tool
#   scripts/install-tools.sh minio kcat   only these
#
# A tool is one file, scripts/tools/NAME.sh, which installs into the empty
# folder $prefix and may call the functions below. It runs again only when it
# or a file beside it named NAME.* changes. Programs end up in $FIRN_TOOLS/bin.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
steps=$root/scripts/tools
mkdir -p "${FIRN_TOOLS:=$root/.tools}/bin"
tools=$(cd "$FIRN_TOOLS" && pwd)

# need PROGRAM stops with one line if an installer is missing.
need() {
  command -v "$1" >/dev/null && return
  echo "installing $name needs $1: install it, then run this again" >&2
  exit 1
}

# from_conda PACKAGE=VERSION... makes $prefix a conda-forge environment.
from_conda() {
  need micromamba
  rmdir "$prefix"
  micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$prefix" "$@"
}

# from_pypi PACKAGE==VERSION... makes $prefix a Python environment.
from_pypi() {
  need python3
  python3 -m venv "$prefix"
  "$prefix/bin/pip" install --quiet "$@"
}

# from_maven copies the jars that scripts/tools/NAME.xml depends on to $prefix/libs.
from_maven() {
  need java
  need mvn
  mvn --batch-mode --quiet --file "$steps/$name.xml" \
    org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
    -DincludeScope=runtime -DoutputDirectory="$prefix/libs"
}

# expose PROGRAM... links programs from $prefix/bin into $FIRN_TOOLS/bin.
expose() {
  for program in "$@"; do
    test -x "$prefix/bin/$program"
    ln -sf "$prefix/bin/$program" "$tools/bin/$program"
  done
}

install_tool() {
  local name=$1 prefix=$tools/$1 pin
  if [[ ! -f $steps/$name.sh ]]; then
    echo "no tool is named $name: see scripts/tools" >&2
    exit 1
  fi
  pin=$(cat "$steps/$name".* | cksum)
  if [[ -f $prefix/.installed && $(<"$prefix/.installed") == "$pin" ]]; then
    return
  fi
  echo "installing $name"
  rm -rf "$prefix"
  mkdir "$prefix"
  # shellcheck source=/dev/null
  (source "$steps/$name.sh")
  echo "$pin" >"$prefix/.installed"
}

if (($# == 0)); then
  for step in "$steps"/*.sh; do
    set -- "$@" "$(basename "$step" .sh)"
  done
fi
for tool in "$@"; do
  install_tool "$tool"
done
