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

cli=(redis-cli -p "$STANDALONE_PORT")
expect OK "${cli[@]}" config set maxmemory 8mb maxmemory-policy allkeys-lfu
expect "requests per second" redis-benchmark -p "$STANDALONE_PORT" -t set -n 20000 -d 1024 -r 100000 -q
keys=$("${cli[@]}" dbsize)
((keys > 1000 && keys < 8192))
(($("${cli[@]}" --scan | wc -l) == keys))
for mode in --bigkeys --memkeys --hotkeys; do
    expect "Sampled $keys keys" "${cli[@]}" "$mode"
done
expect "errors: 0, replies: 2" "${cli[@]}" --pipe <<<$'SET a 1\nINCR a'
expect "key seconds [NX|XX|GT|LT]" "${cli[@]}" help expire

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
