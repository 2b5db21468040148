#!/bin/bash
# Each `attempt` program does one thing, named by its arguments, and fails if the thing does.
case $1 in
read) cat "$2" ;;
write) echo changed > "$2" ;;
remove) rm -f "$2" ;;
rename) mv -T "$2" "$3" ;;
link) ln "$2" "$3" ;;
symlink) ln -s "$2" "$3" ;;
chmod) chmod 755 "$2" ;;
tcp) echo > "/dev/tcp/127.0.0.1/$2" ;;
unix) curl --silent --max-time 5 --http0.9 --unix-socket "$2" http://localhost/ ;;
signal) kill -TERM "$2" ;;
start) "${@:2}" ;;
esac
