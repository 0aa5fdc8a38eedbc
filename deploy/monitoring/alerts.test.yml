# Run with `promtool test rules`. Shard 0 and the instance `cache` are at fault; the others are not.
rule_files: [alerts.yml]
tests:
  - name: a full shard matters only if it cannot evict
    interval: 1m
    input_series:
      - {series: 'slotcache_memory_used_bytes{instance="cache", shard="0"}', values: 90x10}
      - {series: 'slotcache_memory_used_bytes{instance="cache", shard="1"}', values: 99x10}
      - {series: 'slotcache_memory_limit_bytes{instance="cache", shard="0"}', values: 100x10}
      - {series: 'slotcache_memory_limit_bytes{instance="cache", shard="1"}', values: 100x10}
      - {series: 'slotcache_keys{instance="cache", shard="0"}', values: 50x10}
      - {series: 'slotcache_keys{instance="cache", shard="1"}', values: 50x10}
      - {series: 'slotcache_evictable_keys{instance="cache", shard="0"}', values: 0x10}
      - {series: 'slotcache_evictable_keys{instance="cache", shard="1"}', values: 50x10}
    alert_rule_test:
      - alertname: SlotcacheShardNearlyFull
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: cache, shard: "0"}
            exp_annotations:
              summary: Shard 0 of cache is 90% full and has little or nothing that it may evict

  - name: shards that lend are full only together
    interval: 1m
    input_series:
      - {series: 'slotcache_lends{instance="cache", shard="0"}', values: 1x20}
      - {series: 'slotcache_lends{instance="cache", shard="1"}', values: 1x20}
      - {series: 'slotcache_memory_used_bytes{instance="cache", shard="0"}', values: 120x20}
      - {series: 'slotcache_memory_used_bytes{instance="cache", shard="1"}', values: 10x10 60x9}
      - {series: 'slotcache_memory_limit_bytes{instance="cache", shard="0"}', values: 120x20}
      - {series: 'slotcache_memory_limit_bytes{instance="cache", shard="1"}', values: 80x20}
      - {series: 'slotcache_keys{instance="cache", shard="0"}', values: 50x20}
      - {series: 'slotcache_evictable_keys{instance="cache", shard="0"}', values: 0x20}
    alert_rule_test:
      - {alertname: SlotcacheShardNearlyFull, eval_time: 10m}
      - {alertname: SlotcacheNearlyFull, eval_time: 10m}
      - alertname: SlotcacheNearlyFull
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: cache}
            exp_annotations:
              summary: cache is 90% full and has little or nothing that it may evict

  - name: one refusal is enough
    interval: 1m
    input_series:
      - {series: 'slotcache_oom_rejections_total{instance="cache", shard="0"}', values: 0 0 0 1 1}
      - {series: 'slotcache_oom_rejections_total{instance="cache", shard="1"}', values: 7x4}
    alert_rule_test:
      - alertname: SlotcacheRefusingWrites
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, instance: cache, shard: "0"}
            exp_annotations:
              summary: Shard 0 of cache has refused writes for lack of memory

  - name: the hit ratio is the whole server's
    interval: 1m
    input_series:
      - {series: 'slotcache_keyspace_hits_total{instance="cache", shard="0"}', values: 0+9000x30 270000+6000x40}
      - {series: 'slotcache_keyspace_hits_total{instance="cache", shard="1"}', values: 0+9000x71}
      - {series: 'slotcache_keyspace_misses_total{instance="cache", shard="0"}', values: 0+2000x30 60000+4000x40}
      - {series: 'slotcache_keyspace_misses_total{instance="cache", shard="1"}', values: 0x71}
    alert_rule_test:
      - {alertname: SlotcacheLowHitRatio, eval_time: 30m, exp_alerts: []}
      - alertname: SlotcacheLowHitRatio
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, instance: cache}
            exp_annotations:
              summary: The hit ratio of cache is 78.95%

  - name: steady evictions are normal
    interval: 1m
    input_series:
      - {series: 'slotcache_evicted_keys_total{instance="cache", shard="0"}', values: 0+6000x100 630000+30000x25}
      - {series: 'slotcache_evicted_keys_total{instance="cache", shard="1"}', values: 0+60000x126}
    alert_rule_test:
      - alertname: SlotcacheEvictionsRising
        eval_time: 125m
        exp_alerts:
          - exp_labels: {severity: warning, instance: cache, shard: "0"}
            exp_annotations:
              summary: Shard 0 of cache evicts 500 keys a second, over twice its earlier rate
              description: SHARD PREFIXES 0 shows which keys fill it, and which are evicted.

  - name: a brief lag is normal
    interval: 1m
    input_series:
      - {series: 'slotcache_expiry_lag_seconds{instance="cache", shard="0"}', values: 8x10}
      - {series: 'slotcache_expiry_lag_seconds{instance="cache", shard="1"}', values: 0x8 8 8}
    alert_rule_test:
      - alertname: SlotcacheExpiryLagging
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: cache, shard: "0"}
            exp_annotations:
              summary: Shard 0 of cache is 8s behind in removing expired keys

  - name: a prefix shard is not compared
    interval: 1m
    input_series:
      - {series: 'slotcache_shard_commands_total{instance="cache", shard="0"}', values: 0+600000x30}
      - {series: 'slotcache_shard_commands_total{instance="cache", shard="1"}', values: 0+120000x30}
      - {series: 'slotcache_shard_commands_total{instance="cache", shard="2"}', values: 0+9000000x30}
      - {series: 'slotcache_slots{instance="cache", shard="0"}', values: 8192x30}
      - {series: 'slotcache_slots{instance="cache", shard="1"}', values: 8192x30}
      - {series: 'slotcache_slots{instance="cache", shard="2"}', values: 0x30}
    alert_rule_test:
      - alertname: SlotcacheUnevenShards
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: cache, shard: "0"}
            exp_annotations:
              summary: Shard 0 of cache is 5 times as busy as the quietest one
              description: SHARD HOTKEYS 0 names its busiest keys and hash tags.

  - name: a server that is down is known under any job
    interval: 1m
    input_series:
      - {series: 'up{job="caches", instance="cache"}', values: 1 1 0x8}
      - {series: 'slotcache_uptime_seconds{job="caches", instance="cache"}', values: 1 61 stale}
      - {series: 'up{job="slotcache", instance="cache"}', values: 0x10}
      - {series: 'up{job="slotcache", instance="well"}', values: 1x10}
      - {series: 'up{job="web", instance="other"}', values: 0x10}
    alert_rule_test:
      - alertname: SlotcacheDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, instance: cache, job: caches}
            exp_annotations:
              summary: cache is down, or one of its shards is stuck
          - exp_labels: {severity: critical, instance: cache, job: slotcache}
            exp_annotations:
              summary: cache is down, or one of its shards is stuck

  - name: a link that comes back at once is normal
    interval: 1m
    input_series:
      - {series: 'slotcache_master_link_up{instance="cache"}', values: 1x40 0x40}
      - {series: 'slotcache_master_link_up{instance="well"}', values: 1x43 0 1x30}
      - {series: 'slotcache_replicas{instance="cache"}', values: 2x40 1x60}
      - {series: 'slotcache_replicas{instance="well"}', values: 1x43 0 1x60}
    alert_rule_test:
      - alertname: SlotcacheMasterLinkDown
        eval_time: 44m
        exp_alerts:
          - exp_labels: {severity: critical, instance: cache}
            exp_annotations:
              summary: cache is not following its master
      - alertname: SlotcacheReplicaLost
        eval_time: 44m
        exp_alerts:
          - exp_labels: {severity: warning, instance: cache}
            exp_annotations:
              summary: cache has lost a replica, and has 1 left
      - {alertname: SlotcacheReplicaLost, eval_time: 90m}

  - name: a replica may trail by what was just written
    interval: 1m
    input_series:
      - {series: 'slotcache_replication_offset_bytes{instance="cache"}', values: 0+6000000x10}
      - {series: 'slotcache_replica_lag_bytes{instance="cache", replica="slow:1"}', values: 9000000x10}
      - {series: 'slotcache_replica_lag_seconds{instance="cache", replica="slow:1"}', values: 0x10}
      - {series: 'slotcache_replica_lag_bytes{instance="cache", replica="silent:1"}', values: 0x10}
      - {series: 'slotcache_replica_lag_seconds{instance="cache", replica="silent:1"}', values: 30x10}
      - {series: 'slotcache_replica_lag_bytes{instance="cache", replica="well:1"}', values: 100000x10}
      - {series: 'slotcache_replica_lag_seconds{instance="cache", replica="well:1"}', values: 1x10}
    alert_rule_test:
      - alertname: SlotcacheReplicaLagging
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: cache, replica: "silent:1"}
            exp_annotations:
              summary: The replica silent:1 has fallen behind cache
          - exp_labels: {severity: warning, instance: cache, replica: "slow:1"}
            exp_annotations:
              summary: The replica slow:1 has fallen behind cache

  - name: a failing disk
    interval: 1m
    input_series:
      - {series: 'slotcache_disk_failing{instance="cache"}', values: 0 0 1x5}
      - {series: 'slotcache_disk_failing{instance="well"}', values: 0 1 0x5}
    alert_rule_test:
      - alertname: SlotcacheDiskFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: cache}
            exp_annotations:
              summary: cache cannot write its snapshot or its append-only file

  - name: clients and memory near their limits
    interval: 1m
    input_series:
      - {series: 'slotcache_clients{instance="cache"}', values: 85x10}
      - {series: 'slotcache_max_clients{instance="cache"}', values: 100x10}
      - {series: 'slotcache_clients{instance="well"}', values: 75x10}
      - {series: 'slotcache_max_clients{instance="well"}', values: 100x10}
      - {series: 'slotcache_client_memory_bytes{instance="cache"}', values: 85x10}
      - {series: 'slotcache_client_memory_limit_bytes{instance="cache"}', values: 100x10}
      - {series: 'slotcache_client_memory_bytes{instance="well"}', values: 75x10}
      - {series: 'slotcache_client_memory_limit_bytes{instance="well"}', values: 100x10}
      - {series: 'slotcache_resident_memory_bytes{instance="cache"}', values: 95x10}
      - {series: 'slotcache_system_memory_bytes{instance="cache"}', values: 100x10}
      - {series: 'slotcache_resident_memory_bytes{instance="well"}', values: 85x10}
      - {series: 'slotcache_system_memory_bytes{instance="well"}', values: 100x10}
    alert_rule_test:
      - alertname: SlotcacheClientsNearLimit
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: cache}
            exp_annotations:
              summary: cache has 85% of the clients that it may
      - alertname: SlotcacheClientMemoryNearLimit
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: cache}
            exp_annotations:
              summary: The clients of cache hold 85% of the memory that they may
      - alertname: SlotcacheResidentMemoryNearLimit
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, instance: cache}
            exp_annotations:
              summary: cache takes 95% of the system's memory
