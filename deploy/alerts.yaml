# Prometheus rules, for a scrape job named lacuna. docs/operations.md says what to do about each.
groups:
  - name: lacuna
    rules:
      - alert: LacunaDown
        expr: up{job="lacuna"} == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} does not answer"}
      # A target that discovery has dropped has no series at all.
      - alert: LacunaGone
        expr: max_over_time(up{job="lacuna"}[6h]) unless on (namespace, instance) up{job="lacuna"}
        for: 5m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} is no longer among the targets"}
      - alert: LacunaNoTarget
        expr: absent(up{job="lacuna"})
        for: 5m
        labels: {severity: page}
        annotations: {summary: "The job lacuna has no target, so no other alert can fire"}
      - alert: LacunaNoLeader
        expr: lacuna_cluster_has_leader == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} knows of no leader, and answers no call"}
      - alert: LacunaMemberDown
        expr: lacuna_cluster_member_up == 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Member {{ $labels.member }} does not answer the leader, or does not keep up"}
      - alert: LacunaMemberBehind
        expr: lacuna_cluster_member_lag_entries > 100000 or lacuna_cluster_member_votes == 0
        for: 30m
        labels: {severity: ticket}
        annotations: {summary: "Member {{ $labels.member }} is far behind, or has no vote yet"}
      - alert: LacunaMemberHoldsErasureUp
        expr: lacuna_cluster_member_held_up_erasures > 0
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "Erasures wait for member {{ $labels.member }}"}
      - alert: LacunaCannotWrite
        expr: lacuna_tenant_writable == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "Tenant {{ $labels.tenant }} takes no appends"}
      - alert: LacunaDamage
        expr: lacuna_verification_findings > 0
        labels: {severity: page}
        annotations: {summary: "Verification of tenant {{ $labels.tenant }} has {{ $value }} findings"}
      - alert: LacunaErasureIncomplete
        expr: lacuna_incomplete_erasures > 0
        for: 30m
        labels: {severity: page}
        annotations: {summary: "Tenant {{ $labels.tenant }} has had an incomplete erasure for 30 minutes"}
      - alert: LacunaOwedAndFree
        expr: lacuna_owed_free > 0 or lacuna_owed_unsure == 1
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: "Erasures of tenant {{ $labels.tenant }} owe something that is free to go, or it cannot be told"}
      - alert: LacunaErasureUnconfirmed
        expr: lacuna_consumer_oldest_unconfirmed_seconds > 3600 or lacuna_consumer_restore_unconfirmed == 1
        for: 30m
        labels: {severity: ticket}
        annotations: {summary: "Consumer {{ $labels.consumer }} of tenant {{ $labels.tenant }} has not confirmed an erasure or a restore"}
      - alert: LacunaMayBeCopy
        expr: lacuna_trouble{kind="may_be_copy"} == 1
        labels: {severity: page}
        annotations: {summary: "The folder of tenant {{ $labels.tenant }} may be a copy, and writes to no store until it is adopted"}
      - alert: LacunaUnreadNames
        expr: lacuna_trouble{kind="unread_names"} == 1
        labels: {severity: page}
        annotations: {summary: "Tenant {{ $labels.tenant }} has names that cannot be read"}
      - alert: LacunaRootKey
        expr: lacuna_trouble{kind=~"root_key|root_shared"} == 1
        for: 5m
        labels: {severity: page}
        annotations: {summary: "The root key of tenant {{ $labels.tenant }} needs attention before the daemon is restarted"}
      - alert: LacunaRotationOverdue
        expr: lacuna_trouble{kind="rotation_overdue"} == 1
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "Tenant {{ $labels.tenant }} is overdue for a rotation, so earlier copies of its keys open what was erased"}
      - alert: LacunaAccessLogUnwritable
        expr: lacuna_trouble{kind="access_log"} == 1
        for: 1m
        labels: {severity: page}
        annotations: {summary: "The access log of tenant {{ $labels.tenant }} cannot be written, so officers cannot read"}
      - alert: LacunaClockAhead
        expr: lacuna_trouble{kind="clock_ahead"} == 1
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "The recorded time of tenant {{ $labels.tenant }} is ahead of the clock"}
      - alert: LacunaTrouble
        expr: lacuna_trouble{kind!~"access_log|may_be_copy|unread_names|root_key|root_shared|rotation_overdue|clock_ahead|over_quota|members"} == 1
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.instance }} {{ $labels.tenant }} has had the trouble {{ $labels.kind }} for 15 minutes"}
      - alert: LacunaDiskLow
        expr: lacuna_disk_free_bytes <= 0.1 * lacuna_disk_size_bytes
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "Under a tenth of the disk of the {{ $labels.folder }} folder is free"}
      - alert: LacunaQuotaLow
        expr: lacuna_tenant_disk_bytes >= 0.9 * lacuna_tenant_disk_quota_bytes
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "Tenant {{ $labels.tenant }} has under a tenth of its disk quota left"}
      - alert: LacunaOverQuota
        expr: lacuna_trouble{kind="over_quota"} == 1
        for: 1m
        labels: {severity: page}
        annotations: {summary: "Tenant {{ $labels.tenant }} has used its disk quota, and takes no appends"}
      - alert: LacunaWitnessSilent
        expr: lacuna_witness_lag_entries > 0 and time() - lacuna_witness_timestamp_seconds > 3600
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.witness }} has not cosigned tenant {{ $labels.tenant }} for an hour"}
      # Two periods of the schedule, or a day where snapshots are taken on demand.
      - alert: LacunaNoSnapshot
        expr: lacuna_snapshot_lag_seconds > (2 * (lacuna_snapshot_period_seconds > 0) or lacuna_snapshot_period_seconds + 86400)
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "Tenant {{ $labels.tenant }} has entries that should be in a snapshot by now"}
      - alert: LacunaNotVerified
        expr: lacuna_tenant_open == 1 unless time() - lacuna_verification_timestamp_seconds < 86400 * 2
        for: 5d
        labels: {severity: ticket}
        annotations: {summary: "No deep verification of tenant {{ $labels.tenant }} has ended for days"}
      - alert: LacunaShedding
        expr: sum without (method) (rate(lacuna_calls_total{code="ResourceExhausted"}[5m])) > 0
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.instance }} keeps refusing calls for want of room"}
      # A series begins at 1 with its first failure, which increase() does not see. After a quick restart it may even stay at 1.
      - alert: LacunaFailing
        expr: |
          sum without (method) (
            increase(lacuna_calls_total{code=~"Internal|DataLoss"}[15m]) > 0
            or lacuna_calls_total{code=~"Internal|DataLoss"} unless lacuna_calls_total offset 15m
            or lacuna_calls_total{code=~"Internal|DataLoss"} and ignoring (method, code) time() - process_start_time_seconds < 900
          )
        labels: {severity: ticket}
        annotations: {summary: "Calls to {{ $labels.instance }} end in {{ $labels.code }}"}
      - alert: LacunaCertificateExpiring
        expr: lacuna_tls_expiry_timestamp_seconds - time() < 86400 * 7
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: "The certificate of {{ $labels.instance }} expires within a week"}
      # A token that was made for a few days is meant to expire.
      - alert: LacunaTokenExpiring
        expr: |
          lacuna_token_expiry_timestamp_seconds - time() < 86400 * 7
          and lacuna_token_expiry_timestamp_seconds - lacuna_token_created_timestamp_seconds > 86400 * 14
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: "Token {{ $labels.token }} of tenant {{ $labels.tenant }} expires within a week, or has expired"}
