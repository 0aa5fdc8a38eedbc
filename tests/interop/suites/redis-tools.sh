#!/usr/bin/env bash
# redis-cli and redis-benchmark.
set -euo pipefail

# expect TEXT COMMAND...: the command succeeds and prints the text.
expect() {
    local output
    if ! output=$("${@:2}" 2>&1) || [[ $output != *"$1"* ]]; then
        printf '%s\ndid not succeed with "%s":\n%s\n' "${*:2}" "$1" "$output" >&2
        exit 1
    fi
}

# begin COMMAND...: starts a command that never ends by itself.
begin() {
    : >output
    stdbuf --output=0 "$@" >>output 2>&1 &
    trap 'kill $!' EXIT
}

# await PATTERN: that command prints a line that matches.
await() {
    local deadline=$((SECONDS + 60))
    until grep --quiet --extended-regexp "$1" output; do
        if ((SECONDS > deadline)) || ! kill -0 $!; then
            printf 'nothing matches "%s" in:\n%s\n' "$1" "$(<output)" >&2
            exit 1
        fi
        sleep 0.02
    done
}

# finish PATTERN: awaits it, and ends the command.
finish() {
    await "$1"
    kill $!
    wait $! || true
    trap - EXIT
}

cli=(redis-cli -p "$STANDALONE_PORT")
expect OK "${cli[@]}" config set maxmemory 8mb maxmemory-policy allkeys-lfu
expect "requests per second" redis-benchmark -p "$STANDALONE_PORT" -t set -n 20000 -d 1024 -r 100000 -q
keys=$("${cli[@]}" dbsize)
((keys > 1000 && keys < 8192))
(($("${cli[@]}" --scan | wc -l) == keys))
for mode in --bigkeys --memkeys --hotkeys; do
    expect "Sampled $keys keys" "${cli[@]}" "$mode"
done
expect OK "${cli[@]}" config set maxmemory-policy allkeys-adaptive
hot=$("${cli[@]}" randomkey)
"${cli[@]}" -r 2000 get "$hot" >/dev/null
"${cli[@]}" --hotkeys | grep "^hot key found" | sed -n 1p | grep -F "$hot"
expect "Keys sampled: $keys" "${cli[@]}" --keystats
begin "${cli[@]}" --stat
finish "^$keys +[0-9.]+M +1 +0 +[0-9]+"
expect "errors: 0, replies: 2" "${cli[@]}" --pipe <<<$'SET a 1\nINCR a'
expect "key seconds [NX|XX|GT|LT]" "${cli[@]}" help expire
expect '"2",NULL' "${cli[@]}" --csv mget a none
expect '{"maxmemory-policy":"allkeys-adaptive"}' "${cli[@]}" --json config get maxmemory-policy
expect $'3\n4' "${cli[@]}" -r 2 incr a
echo "return redis.call('incrby', KEYS[1], ARGV[1])" >script.lua
expect 14 "${cli[@]}" --eval script.lua a , 10

for mode in --latency --latency-history; do
    begin "${cli[@]}" "$mode" --no-raw -i 0.1
    finish 'avg: [0-9.]+ \([0-9]+ samples\)'
done
begin "${cli[@]}" --latency-dist -i 0.1
finish 'From 0 to 100%'
begin "${cli[@]}" --lru-test 1000
finish 'Gets/sec \| Hits: [1-9]'

begin "${cli[@]}" monitor
await OK
expect OK "${cli[@]}" set watched 1
finish '"set" "watched" "1"'
begin "${cli[@]}" subscribe news
await news
expect 1 "${cli[@]}" publish news hello
finish hello

expect one "${cli[@]}" function load $'#!lua name=one\nredis.register_function("f", function() end)'
keys=$("${cli[@]}" dbsize)
expect "Transfer finished with success" "${cli[@]}" --rdb all.rdb
expect "[info] $keys keys read" redis-check-rdb all.rdb
expect "Transfer finished with success" "${cli[@]}" --functions-rdb functions.rdb
expect "[info] 0 keys read" redis-check-rdb functions.rdb
grep --quiet 'name=one' functions.rdb
begin "${cli[@]}" --replica
await 'done after [0-9]{1,3} bytes'
expect OK "${cli[@]}" set copied 1
finish '"(set|SET)","copied","1"'

node=127.0.0.1:$CLUSTER_PORT
expect OK redis-cli -c -p "$CLUSTER_PORT" set a redirected
expect redirected redis-cli -p $((CLUSTER_PORT + 2)) get a
expect "All 16384 slots covered" redis-cli --cluster check "$node"
expect "1 keys in 3 masters" redis-cli --cluster info "$node"
expect "127.0.0.1:$((CLUSTER_PORT + 2)): 1" redis-cli --cluster call "$node" dbsize
expect "Cluster has 3 master nodes" \
    redis-benchmark --cluster -p "$CLUSTER_PORT" -t set,get -n 5000 -r 1000 -q
for offset in 0 1 2; do
    (($(redis-cli -p $((CLUSTER_PORT + offset)) dbsize) > 1))
done
