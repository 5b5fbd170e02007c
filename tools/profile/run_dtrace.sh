#!/bin/sh
# Runs on a FreeBSD host, as: sh -c THIS sh MARK COMMAND ARGUMENT...
#
# Starts dtrace with the arguments, and with COMMAND unless that is empty. Prints what the command does, a line with MARK, the
# errors of both, another such line, and the profile. freebsd.c takes these apart.
mark=$1
command=$2
shift 2
PATH=$PATH:/usr/sbin
command -v dtrace >/dev/null || exit 127
folder=$(mktemp -d /tmp/tscript.XXXXXXXX) || exit
trap 'rm -rf "$folder"' EXIT
: >"$folder/profile"

# dtrace splits its command at spaces, and knows no other syntax. It names functions best with no shell in between.
case $command in
'') ;;
*[!A-Za-z0-9_./:,+@%\ -]*)
    printf '%s\n' "$command" >"$folder/command"
    set -- "$@" -c "/bin/sh $folder/command"
    ;;
*) set -- "$@" -c "$command" ;;
esac

dtrace -o "$folder/profile" "$@" 2>"$folder/errors" &
child=$!
# On this signal dtrace prints what it has, and ends. The signal also cuts a wait short.
trap 'interrupted=yes; kill -TERM "$child" 2>/dev/null' HUP INT TERM PIPE
interrupted=yes
while [ "$interrupted" ]; do
    interrupted=
    wait "$child"
    status=$?
    kill -0 "$child" 2>/dev/null || break
done

for part in errors profile; do
    printf '%s\n' "$mark"
    cat "$folder/$part"
done
exit "$status"
