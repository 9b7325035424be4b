#!/bin/sh
# Runs its arguments under muster. Every flag of `muster run` is a variable here:
# MUSTER_LOGDIR, MUSTER_JOIN, MUSTER_INDEX, MUSTER_GRACE and so on.
#
#   MUSTER_BIN    the binary; by default muster beside this script, else on PATH
#   MUSTER_SETUP  a file to source first, such as an environment's activate script
set -e

muster=${MUSTER_BIN:-}
setup=${MUSTER_SETUP:-}
unset MUSTER_BIN MUSTER_SETUP

if [ -z "$muster" ]; then
  case $0 in
    */*) muster=${0%/*}/muster ;;
    *) muster=./muster ;;
  esac
  [ -f "$muster" ] || muster=muster
fi
if ! command -v "$muster" >/dev/null; then
  printf 'entrypoint.sh: cannot find %s. Set MUSTER_BIN to the binary.\n' "$muster" >&2
  exit 125
fi

if [ -n "$setup" ]; then
  if [ ! -r "$setup" ]; then
    printf 'entrypoint.sh: cannot read %s. Correct MUSTER_SETUP, or unset it.\n' "$setup" >&2
    exit 125
  fi
  # Without a slash, "." would search PATH.
  case $setup in */*) ;; *) setup=./$setup ;; esac
  # shellcheck source=/dev/null
  . "$setup"
fi

# No shell stays behind to swallow the scheduler's signals.
exec "$muster" run -- "$@"
