#!/bin/busybox sh
# The first process of the machine that scripts/test-cgroup starts. It delegates cgroups, and runs wasmhost in them.
/bin/busybox --install -s /bin
export PATH=/tools:/bin WASMHOST_HOME=/home/state WASMHOST_ISOLATION=required WASMHOST_COMPILE_TIME=20m
mount -t proc none /proc
mount -t sysfs none /sys
mount -t devtmpfs none /dev
mount -t cgroup2 -o nsdelegate none /sys/fs/cgroup
top=/sys/fs/cgroup passed=0 failed=0
echo +memory +pids >$top/cgroup.subtree_control
chown 1000:1000 /home /work
echo

# By their paths, or the shell would run its own.
as_user="/tools/setpriv --reuid=1000 --regid=1000 --clear-groups"
container="/tools/unshare --map-root-user --cgroup --mount --pid --fork --mount-proc"
needs_one="wasmhost exec /probe.wasm --require cgroup -- print ran"

delegate() {
  mkdir -p "$top/$1"
  (cd "$top/$1" && chown 1000:1000 . cgroup.procs cgroup.threads cgroup.subtree_control)
}
# Runs a command in the cgroup $1, as the only process that this adds to it.
within() { sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$top/$1" $2 sh -c "$3"; }
# The name of a case, a pattern for what its command prints, and the command.
expect() {
  name=$1 pattern=$2 && shift 2
  printed=$("$@" 2>&1 | tr '\n' ' ')
  if echo "$printed" | grep -Eq "$pattern"; then
    passed=$((passed + 1)) && echo "ok: $name"
  else
    failed=$((failed + 1)) && echo "FAILED: $name: expected $pattern in: $printed"
  fi
}

delegate alone
expect "the command, alone in a delegated cgroup" '^ran$' within alone "$as_user" "exec $needs_one"
expect "it leaves that as it was" '^0 $' sh -c "cd $top/alone; (cat cgroup.subtree_control; find * -type d) | wc -w"
expect "so the next one can enter" '^ran$' within alone "$as_user" "exec $needs_one"

look_at_a_worker() {
  mkfifo /in /out
  within alone "$as_user" "exec wasmhost exec /probe.wasm -- print up ';' wait" </in >/out &
  exec 3>/in 4</out
  head -c 2 <&4
  for dir in "$top"/alone/wasmhost-[0-9]*; do
    echo " $(cat "/proc/$(cat "$dir/cgroup.procs")/cmdline" | tr -d '\0')" $(cat "$dir/memory.max" "$dir/memory.current")
  done
  exec 3>&-
  wait
}
expect "the worker is in a cgroup that caps and counts its memory" '^up wasmhost-session 3221225472 [1-9]' look_at_a_worker

delegate shared
expect "a shell that shares it is not moved" 'other than the wasmhost command; set WASMHOST_CGROUP=\..* 0::/shared $' \
  within shared "$as_user" "$needs_one; cat /proc/self/cgroup"
expect "the guest runs without, and the report says why" '^ran.*"missing": \{ *"cgroup": "[^"]*other than' \
  within shared "$as_user" "wasmhost exec /probe.wasm --report /home/r.json -- print ran; cat /home/r.json"
expect "the shell is moved when that is asked for" '^ranranran0::/shared/wasmhost-host $' \
  within shared "$as_user" "export WASMHOST_CGROUP=.; $needs_one; $needs_one; unset WASMHOST_CGROUP; $needs_one; cat /proc/self/cgroup"

delegate parent && delegate parent/main
expect "a parent that is named is used, and nothing is moved" '^ran0::/parent/main $' \
  within parent/main "$as_user" "WASMHOST_CGROUP=.. $needs_one; cat /proc/self/cgroup"
expect "a wrong name is a warning" '^ran.*warning: .*/absent cannot be used' \
  within parent/main "$as_user" "WASMHOST_CGROUP=/absent wasmhost exec /probe.wasm -- print ran"

embedded() {
  within embedder "$as_user" "$1 exec embed /probe.wasm /work print ran" >/dev/null
  $as_user sh -c "grep -h '\"kind\":\"isolation\"' \$(ls -d $WASMHOST_HOME/sessions/* | tail -n 1)/audit.jsonl"
}
delegate embedder
expect "a program that embeds wasmhost is not moved" '"cgroup":"[^"]*other than' embedded ""
expect "unless that is asked for" '"rlimits","cgroup"\]' embedded WASMHOST_CGROUP=.

mounting="mount -t tmpfs none $top && mount -t cgroup2 none $top"
delegate box && delegate box-with-shell && delegate box-read-only
# unshare stays behind as the parent, so it leaves before the container's process goes on.
in_a_container() {
  rm -f /home/up /home/go && $as_user mkfifo /home/up /home/go
  within "$1" "$as_user" "exec $container sh -c '$mounting; echo >/home/up; read line </home/go; $2'" &
  read -r _ </home/up
  pidof unshare >$top/cgroup.procs
  echo >/home/go
  wait
}
expect "a container's first process" '^ran$' in_a_container box "exec $needs_one"
expect "a container's shell" '^ranran$' in_a_container box-with-shell "export WASMHOST_CGROUP=.; $needs_one; $needs_one"
expect "a container that cannot write its cgroup" 'not delegated to this user \(Read-only file system\)' \
  in_a_container box-read-only "mount -o remount,bind,ro $top; exec $needs_one"

mkdir -p $top/roots
expect "a cgroup that is not delegated" '/roots is not delegated to this user' within roots "$as_user" "exec $needs_one"
delegate roots/child
expect "one that is, but without memory" 'memory controller is not delegated' within roots/child "$as_user" "exec $needs_one"

for tasks in 2 4 6; do
  echo $tasks >$top/alone/pids.max
  expect "a limit of $tasks tasks is named" "^error: the system allows . more threads" within alone "$as_user" "exec $needs_one"
done
echo 16 >$top/alone/pids.max
expect "a few more are enough" '^ran$' within alone "$as_user" "exec $needs_one"

cp -a /home/state /root-state && chown -R 0:0 /root-state
mkdir $top/a.service
expect "root keeps out of a unit of systemd's" 'Delegate=yes' within a.service "" "WASMHOST_HOME=/root-state exec $needs_one"
/tools/setfattr -n user.delegate -v 1 $top/a.service
expect "unless that is delegated" '^ran$' within a.service "" "WASMHOST_HOME=/root-state exec $needs_one"

echo "$passed passed, $failed failed"
reboot -f
