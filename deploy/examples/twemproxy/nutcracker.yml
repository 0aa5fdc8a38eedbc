# twemproxy, spreading keys over two servers. Run one beside each program that uses the cache:
#
#     nutcracker --conf-file nutcracker.yml --stats-addr 127.0.0.1
cache:
  listen: 127.0.0.1:22121
  redis: true
  # The servers' requirepass. Clients give the proxy the same one.
  redis_auth: change this password
  # With ketama, a new server takes only its own share of the keys from the others.
  distribution: ketama
  hash: murmur
  hash_tag: "{}"
  # In milliseconds.
  timeout: 1000
  # A server that came back would have missed writes, so its keys fail while it is down.
  auto_eject_hosts: false
  # Address, weight and name. Keys follow the name, so a server can change its address.
  servers:
    - 192.0.2.1:6379:1 first
    - 192.0.2.2:6379:1 second
