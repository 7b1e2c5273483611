#!/bin/bash
# usage: lttng.sh DEBIAN_ROOT PROGRAM
# Records a program into the working folder with a session daemon of its own. Fails if events are lost.
set -euo pipefail

# Root's daemon would be the system's. So root hides the system's sockets and becomes another user.
if [ "$(id -u)" = 0 ]; then
  exec unshare --map-root-user --mount --net sh -ec '
    mount -t tmpfs none /run
    mount -t tmpfs none /dev/shm
    exec unshare --map-user=1000 --map-group=1000 bash "$@"' sh "$0" "$@"
fi

usr=$1/usr
# A socket's path is at most 107 bytes long, which the working folder's may exceed.
LTTNG_HOME=$(mktemp -d /tmp/lttng.XXXXXX)
export LTTNG_HOME LTTNG_UST_ALLOW_BLOCKING=1 LTTNG_UST_REGISTER_TIMEOUT=60000
export LTTNG_SESSION_CONFIG_XSD_PATH=$usr/share/xml/lttng
export LTTNG_CONSUMERD64_BIN=$usr/lib/x86_64-linux-gnu/lttng/libexec/lttng-consumerd

"$usr/bin/lttng-sessiond" --no-kernel </dev/null >&2 &
daemon=$!
trap 'kill $daemon; wait $daemon || true; rm -rf "$LTTNG_HOME"' EXIT
control() { "$usr/bin/lttng" --no-sessiond "$@" </dev/null; }
until control list &>/dev/null; do
  kill -0 $daemon
  sleep 0.05
done

{
  control create bench --output="$PWD/lttng"
  control enable-channel --userspace --subbuf-size=1M --num-subbuf=4 --blocking-timeout=inf main
  control enable-event --userspace --channel=main 'hip:*'
  control add-context --userspace --channel=main --type=vtid
  control start
} >&2
"$2"
control stop >&2
if ! [[ $(control list bench) =~ Discarded\ events:\ +0 ]]; then
  echo "LTTng lost events" >&2
  exit 1
fi
