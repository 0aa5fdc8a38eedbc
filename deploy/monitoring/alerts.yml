# Prometheus alert rules for slotcache's metrics-port. docs/operations.md says what to do about each.
groups:
  - name: slotcache
    rules:
      # A target is taken for a server by its job's name, or by what it has served in the last day.
      - alert: SlotcacheDown
        expr: |
          up{job="slotcache"} == 0
            or (up == 0 and on (job, instance) max_over_time(slotcache_uptime_seconds[1d]))
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} is down, or one of its shards is stuck"

      - alert: SlotcacheMasterLinkDown
        expr: slotcache_master_link_up == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} is not following its master"

      - alert: SlotcacheReplicaLost
        expr: slotcache_replicas < min_over_time(slotcache_replicas[10m] offset 30m)
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has lost a replica, and has {{ $value }} left"

      # It is silent, or has yet to acknowledge what was written a minute ago.
      - alert: SlotcacheReplicaLagging
        expr: |
          slotcache_replica_lag_seconds > 10
            or slotcache_replica_lag_bytes > ignoring (replica) group_left ()
              (slotcache_replication_offset_bytes - slotcache_replication_offset_bytes offset 1m + 65536)
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: The replica {{ $labels.replica }} has fallen behind {{ $labels.instance }}

      - alert: SlotcacheDiskFailing
        expr: slotcache_disk_failing == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot write its snapshot or its append-only file"

      - alert: SlotcacheClientsNearLimit
        expr: slotcache_clients / slotcache_max_clients > 0.8
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanizePercentage }} of the clients that it may"

      - alert: SlotcacheClientMemoryNearLimit
        expr: slotcache_client_memory_bytes / slotcache_client_memory_limit_bytes > 0.8
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            The clients of {{ $labels.instance }} hold {{ $value | humanizePercentage }} of the
            memory that they may

      - alert: SlotcacheResidentMemoryNearLimit
        expr: slotcache_resident_memory_bytes / slotcache_system_memory_bytes > 0.9
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} takes {{ $value | humanizePercentage }} of the system's memory"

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
          description: SHARD PREFIXES {{ $labels.shard }} shows which keys fill it, and which are evicted.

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
          description: SHARD HOTKEYS {{ $labels.shard }} names its busiest keys and hash tags.
