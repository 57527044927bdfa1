# shellcheck shell=dash disable=SC2016
# Lays a guest out as Android is, and measures stand-ins for apps in it. `step` and `await` come first.
chmod 755 / /job /job/app
mkdir -p /etc /system/bin /data/system /data/local/tmp /data/misc/trace
echo 'shell:x:2000:2000::/none:/bin/sh' >/etc/passwd
touch /system/bin/setprop
cp run_as /bin/run-as; chmod 4755 /bin/run-as
printf '%s\n' 'com.example.app 10001 1 /data/data/com.example.app' 'com.example.shop 10002 0 /data/data/com.example.shop' \
  'com.example.app2 10003 1 /data/data/com.example.app2' >/data/system/packages.list
chmod 600 /data/system/packages.list
while read -r _ user _ folder; do mkdir -p "$folder"; chown "$user:$user" "$folder"; chmod 700 "$folder"; done </data/system/packages.list
# An app can pass through this folder and read perfcore, but can neither write here nor run it.
cp perfcore /data/local/tmp; cd /data/local/tmp || exit
chown -R 2000:2000 .; chmod 771 .; chmod 744 perfcore; chmod 1733 /data/misc/trace
setting() { echo "$2" >"/proc/sys/kernel/$1"; }
# Emulated interrupts are slow, and the kernel would lower the rate for that.
setting perf_event_max_sample_rate 1000; setting perf_cpu_time_max_percent 0; setting perf_event_paranoid 1

home=/data/data/com.example.app
# Reading the kernel's names would take most of the time.
record='./perfcore record -e cpu-clock:u -f 1000'
shell() { step "$1" su shell -c "$2"; }
in_background() { su shell -c "exec $2" >>"$1" 2>&1 & job=$!; }
finish() { wait $job; echo "status $?" >>"$1"; }
start() { /job/app "$@" & await "[ -s $3/perf-$!.map ]"; }
json() { ./perfcore report --json --no-children --sort sym -i "$1.data" >"$1.json" 2>>"$1"; }
has_samples() { sleep 1; ./perfcore report -i "$1.data" --stdio 2>/dev/null | grep -q JIT; }
list_home() { find $home -mindepth 1 ! -name 'perf-*.map'; }

shell unknown "$record --app com.example.none"
step root_unknown ./perfcore stat --app com.example.none
shell release "$record --app com.example.shop"
chmod 700 perfcore; shell unreadable "$record --app com.example.app"; chmod 744 perfcore

echo old >kept.data; chown 2000 kept.data
in_background kept "$record --app com.example.app -o kept.data"
await 'grep -q waiting kept'; kill $job; finish kept

in_background waited "$record --app com.example.app -o waited.data"
await 'grep -q waiting waited'
start 10003 com.example.app2 /data/data/com.example.app2
start 10001 com.example.app $home; main=$!
await 'has_samples waited'
start 10001 com.example.app:sync $home
kill -INT $job; finish waited

start 99000 com.example.app:isolated /data/misc/trace
shell timed "$record --app com.example.app --duration 2 -o timed.data"
shell piped "$record --app com.example.app -o - -- sleep 2 | cat >piped.data"
shell one "$record --app com.example.app -p $main --duration 2 -o one.data"
shell waits "$record --app com.example.app --trace-offcpu --duration 2 -o waits.data && ./perfcore evlist -i waits.data"
step root sh -c "$record -N --app com.example.app --duration 2 -o root.data"
shell counted "./perfcore stat --app com.example.app -e task-clock sh -c 'id -u; exit 7'"
shell to_file 'for _ in 1 2; do ./perfcore stat --app com.example.app --csv -e task-clock --duration 0.5 --append -o counts; done'
shell stored './perfcore stat record --app com.example.app -e task-clock --duration 0.5 -o counts.data --quiet && ./perfcore stat report -i counts.data'
shell profile './perfcore profile --app com.example.app -e cpu-clock:u -g -f 500 --duration 2 --flamegraph flames.svg'

for signal in TERM KILL; do
  in_background $signal "$record --app com.example.app -o $signal.data"
  await "has_samples $signal"; list_home >>left; kill -$signal $job; finish $signal
  await "grep -q 'Captured and wrote' $signal"
done
shell program "$record -N -o program.data /job/app 2000 program /data/local/tmp 30"

shell other "$record -p 1"
shell tracepoint './perfcore stat -e sched:sched_switch true'
shell limits 'ulimit -l 0; ./perfcore record -N -e cpu-clock -o limits.data -a true;
  ./perfcore record -N -e cpu-clock:u -f 2000 -m 16M -o limits.data true'
setting kptr_restrict 2; shell hidden './perfcore record -N -e cpu-clock -f 100 -o limits.data true'
umount /sys/kernel/tracing; step unmounted ./perfcore stat -e sched:sched_switch true
setting perf_event_paranoid 3; shell hardened "$record --app com.example.app -o kept.data"

list_home >>left; find . -name '.perfcore*' >>left
killall app; rm $home/*.map /data/misc/trace/* ./*.map
for name in waited timed piped one root TERM KILL program; do json $name; done
stat -c %u timed.data >owner
cp ./* /job
