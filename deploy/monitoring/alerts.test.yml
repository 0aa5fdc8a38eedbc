# Run with `promtool test rules`. In each case shard 0 is at fault and shard 1 is not.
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
