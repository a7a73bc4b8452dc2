# Gives the ID of a target to a new process while the worker is stopped, and prints what the worker
# then does to it. It runs as init of a PID namespace, where the next ID can be chosen.
[ $$ = 1 ] || exit 8
await() { until "$@"; do sleep 0.01; done; }
has_two_lines() { [ "$(wc -l <"$1")" = 2 ]; }
patch_memory=' r-xp 00000000 00:00 0 $'

mkfifo old new
hotpatchd --socket socket 2>daemon.log &
daemon=$!
./victim <old >old.out &
victim=$!
exec 3>old
echo 'start f 1' >&3
await [ -S socket ]
await has_two_lines old.out

hotpatchctl redirect $victim f g --timeout 200 3>&- &
client=$!
await grep -q "$patch_memory" /proc/$victim/maps
# Stop the worker between two attempts, when it traces no thread.
worker=$(cat /proc/$daemon/task/$daemon/children)
until kill -STOP $worker; ! grep -q 'TracerPid:.[1-9]' /proc/$victim/task/*/status; do
    kill -CONT $worker
done

kill -KILL $victim
wait $victim
echo $((victim - 1)) >/proc/sys/kernel/ns_last_pid
./victim <new >new.out &
[ $! = $victim ] || exit 9
exec 4>new

kill -CONT $worker
wait $client
echo "exit $?"
grep -c "$patch_memory" /proc/$victim/maps
echo f >&4
await has_two_lines new.out
echo "f gives $(tail -n 1 new.out)"
