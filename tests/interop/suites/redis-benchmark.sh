#!/usr/bin/env bash
# The default run of redis-benchmark, which stops at the first error reply.
set -euo pipefail

tests_run() {
    redis-benchmark -p "$1" -n 200 --csv "${@:2}" 2>&1 | cut -d, -f1
}

expected=$(tests_run "$REDIS_PORT")
[[ $expected == *XADD* ]]
plain=$(tests_run "$STANDALONE_PORT")
pipelined=$(tests_run "$STANDALONE_PORT" -3 -P 8 -r 1000)
diff <(echo "$expected") <(echo "$plain")
diff <(echo "$expected") <(echo "$pipelined")
