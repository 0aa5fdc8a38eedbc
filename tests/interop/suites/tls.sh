#!/usr/bin/env bash
# redis-cli and redis-benchmark over TLS, with and without client certificates.
set -euo pipefail

# certify NAME [ISSUER]: a key and a certificate, self-signed if there is no issuer.
certify() {
    local signing=()
    if (($# > 1)); then
        signing=(-CA "$2.crt" -CAkey "$2.key" -addext "basicConstraints=CA:FALSE")
    fi
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj "/CN=$1" \
        -keyout "$1.key" -out "$1.crt" "${signing[@]}" 2>/dev/null
}
certify ca
certify other-ca
certify server ca
certify client ca
certify renewed other-ca
certify stranger other-ca

# The runner starts its ports ten apart, and uses the first three.
port=$((STANDALONE_PORT + 5))
"$SLOTCACHE" --shards 2 --port 0 --tls-port "$port" --tls-cert-file server.crt \
    --tls-key-file server.key --tls-ca-cert-file ca.crt --save "" 2>server.log &
server=$!
trap 'kill "$server"; wait' EXIT
until grep --quiet --no-messages 'is ready on' server.log; do
    kill -0 "$server"
    sleep 0.05
done

anonymous=(-p "$port" --tls --cacert ca.crt)
known=("${anonymous[@]}" --cert client.crt --key client.key)
answers() { [[ $(redis-cli "$@" ping 2>&1) == PONG ]]; }
refuses() { ! answers "$@"; }

answers "${known[@]}"
refuses "${anonymous[@]}"
refuses "${anonymous[@]}" --cert stranger.crt --key stranger.key
refuses -p "$port"

head -c 8000000 /dev/urandom >value
redis-cli "${known[@]}" -x set large <value >/dev/null
redis-cli "${known[@]}" -D "" --raw get large | cmp - value
redis-benchmark "${known[@]}" -t incr -n 8000 -c 5 -P 100 -q >/dev/null
(($(redis-cli "${known[@]}" get counter:__rand_int__) >= 8000))

[[ $(redis-cli "${known[@]}" config set tls-key-file client.key) == *"CONFIG SET failed"* ]]
answers "${known[@]}"
redis-cli "${known[@]}" config set tls-auth-clients optional tls-cert-file renewed.crt \
    tls-key-file renewed.key >/dev/null
refuses "${anonymous[@]}"
answers -p "$port" --tls --cacert other-ca.crt
