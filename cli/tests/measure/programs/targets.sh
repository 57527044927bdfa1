# shellcheck shell=dash disable=SC2016
# Users, cgroups and a boot, which only a guest may have. `step` comes first.
echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent
mkdir -p /etc home; echo 'user:x:1000:1000::/none:/bin/sh' >/etc/passwd; chmod 755 / /job; chmod 777 home
for name in mine theirs inside outside; do cp work $name; done
# Reading the kernel's names would take most of the time.
record='/job/perfcore record -N -e cpu-clock:u -F 500'
record() { eval "$record" '"$@"'; }
names() { ./perfcore report --json --no-children --sort comm,sym -i "$1.data" >"$1.json"; }

step user record -u user -o user.data sh -c 'su user -c "exec ./mine spin 1500" & ./theirs spin 500; wait'
names user
echo 2 >/proc/sys/kernel/perf_event_paranoid
step own su user -c "$record -u user -o home/own.data ./mine spin 1500"
cp home/own.data .; names own
step foreign su user -c "$record -u 0 -o home/foreign.data true"

mount -t cgroup2 none /sys/fs/cgroup; mkdir /sys/fs/cgroup/web /sys/fs/cgroup/db
echo +pids >/sys/fs/cgroup/cgroup.subtree_control
enter='echo $$ >/sys/fs/cgroup/web/cgroup.procs; exec ./inside'
step cgroup record -G web -o cgroup.data sh -c "./outside spin 300; $enter spin 300"
names cgroup
step counted ./perfcore stat -x, -e faults,faults,faults -G web,db, sh -c "./outside fault 3000; $enter fault 2000"

mkdir -p /new/bin /new/sbin /new/proc /new/sys /new/dev /new/boot-profile
cp -a /bin/. perfcore /new/bin; cp work /new/bin/service; cp record-boot /new/sbin
cat >/new/sbin/init <<'INIT'
#!/bin/sh
touch /written 2>/dev/null || echo "process $$, read-only" >&2
service spin 500
killall perfcore; while pidof perfcore >/dev/null; do sleep 0.1; done
cat /boot-profile/log >&2; cat /boot-profile/perf.data
INIT
chmod +x /new/sbin/*; mount --bind /new /new; mount -o remount,ro,bind /new
unshare -m -p -f env -i /bin/chroot /new /sbin/record-boot >boot.data 2>boot
names boot
tail user own foreign cgroup counted boot
