# Prometheus alert rules for slotcache's metrics-port. docs/operations.md says what to do about each.
groups:
  - name: slotcache
    rules:
      # Shards that lend are full only together.
      - alert: SlotcacheNearlyFull
        expr: |
          sum without (shard) (slotcache_memory_used_bytes and slotcache_lends == 1)
            / sum without (shard) (slotcache_memory_limit_bytes and slotcache_lends == 1) > 0.8
            and sum without (shard) (slotcache_evictable_keys and slotcache_lends == 1)
              < 0.1 * sum without (shard) (slotcache_keys and slotcache_lends == 1)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.instance }} is {{ $value | humanizePercentage }} full and has little or
            nothing that it may evict

      - alert: SlotcacheShardNearlyFull
        expr: |
          slotcache_memory_used_bytes / slotcache_memory_limit_bytes > 0.8
            and slotcache_evictable_keys < 0.1 * slotcache_keys
            unless slotcache_lends == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Shard {{ $labels.shard }} of {{ $labels.instance }} is {{ $value | humanizePercentage }}
            full and has little or nothing that it may evict

      - alert: SlotcacheRefusingWrites
        expr: increase(slotcache_oom_rejections_total[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: Shard {{ $labels.shard }} of {{ $labels.instance }} has refused writes for lack of memory

      # Under ten reads a second, the ratio is noise.
      - alert: SlotcacheLowHitRatio
        expr: |
          sum without (shard) (rate(slotcache_keyspace_hits_total[10m]))
            / (sum without (shard) (rate(slotcache_keyspace_hits_total[10m]) + rate(slotcache_keyspace_misses_total[10m])) > 10)
            < 0.85
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The hit ratio of {{ $labels.instance }} is {{ $value | humanizePercentage }}

      # A full cache always evicts, so the measure is the hour before.
      - alert: SlotcacheEvictionsRising
        expr: |
          rate(slotcache_evicted_keys_total[10m])
            > 2 * rate(slotcache_evicted_keys_total[1h] offset 30m) + 10
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            Shard {{ $labels.shard }} of {{ $labels.instance }} evicts {{ $value | humanize }} keys
            a second, over twice its earlier rate

      - alert: SlotcacheExpiryLagging
        expr: slotcache_expiry_lag_seconds > 5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Shard {{ $labels.shard }} of {{ $labels.instance }} is {{ $value | humanizeDuration }}
            behind in removing expired keys

      # Each shard's commands for each of its slots, against the quietest shard's. Prefix shards
      # have no slots, and are meant to differ.
      - alert: SlotcacheUnevenShards
        expr: |
          (rate(slotcache_shard_commands_total[10m]) > 1000) / (slotcache_slots > 0)
            / ignoring (shard) group_left
            min without (shard) (rate(slotcache_shard_commands_total[10m]) / (slotcache_slots > 0))
            > 3
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            Shard {{ $labels.shard }} of {{ $labels.instance }} is {{ $value | humanize }} times as
            busy as the quietest one
