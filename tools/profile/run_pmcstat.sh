#!/bin/sh
# Runs on a FreeBSD host, as: sh -c THIS sh MARK COMMAND SECONDS PERIOD DEPTH ARGUMENT...
#
# Starts pmcstat with the arguments, and with COMMAND unless that is empty, for SECONDS unless that is. Prints what the command does, and
# then, each after a line with MARK: the errors of both, the command's status if it has ended, pmcstat's statistics, and the call graphs.
# freebsd.c takes these apart.
mark=$1
command=$2
seconds=$3
period=$4
depth=$5
shift 5
PATH=$PATH:/usr/sbin:/sbin
command -v pmcstat >/dev/null || exit 127
folder=$(mktemp -d /tmp/tscript.XXXXXXXX) || exit
trap 'rm -rf "$folder"' EXIT
parts='errors status statistics graphs'
for part in $parts; do
    : >"$folder/$part"
done

finish() {
    for part in $parts; do
        printf '%s\n' "$mark"
        cat "$folder/$part"
    done
    exit "$1"
}

# The kernel would raise a shorter period, and the samples would be weighed wrongly.
least=$(sysctl -n kern.hwpmc.mincount 2>/dev/null) || least=0
if [ "$period" -lt "$least" ]; then
    echo "the period must be at least $least, which is this host's kern.hwpmc.mincount" >"$folder/errors"
    finish 1
fi

# pmcstat does not pass on its command's status, so a shell in between notes it.
# shellcheck disable=SC2016 # for that shell
[ -z "$command" ] ||
    set -- "$@" /bin/sh -c '/bin/sh -c "echo \$\$ >$1/pid; $2" & wait $! 2>/dev/null; echo $? >"$1/ended"' sh "$folder" "$command"

ending=
trap 'ending=yes' HUP INT TERM PIPE
# What the command leaves running must not keep the connection open.
pmcstat -O "$folder/log" -n "$period" "$@" >"$folder/output" 2>"$folder/errors" &
child=$!
if [ "$seconds" ]; then
    sleep "$seconds" >/dev/null 2>&1 &
    timer=$!
fi
# pmcstat closes its log on SIGINT. It takes that from a kqueue, so one that comes before it has started is lost.
while kill -0 "$child" 2>/dev/null; do
    [ -z "$seconds" ] || kill -0 "$timer" 2>/dev/null || ending=yes
    [ -z "$ending" ] || kill -INT "$child" 2>/dev/null
    sleep 0.1
done
wait "$child"
status=$?
[ -z "$seconds" ] || kill "$timer" 2>/dev/null
# A command that still runs is ended, as DTrace would. That is no failure of its own, so its status is taken first.
cat "$folder/ended" >"$folder/status" 2>/dev/null || [ ! -s "$folder/pid" ] || kill "$(cat "$folder/pid")" 2>/dev/null

[ "$status" != 0 ] || pmcstat -R "$folder/log" -z "$depth" -G "$folder/graphs" >"$folder/statistics" 2>>"$folder/errors" || status=$?
cat "$folder/output"
finish "$status"
