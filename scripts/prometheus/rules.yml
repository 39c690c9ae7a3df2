# Scrape the nodes that should share their policies as one job.
groups:
  - name: weir
    rules:
      - record: weir_decisions_total
        expr: |
          sum without (key, filename) (
            label_replace(
              label_replace(
                redis_script_values{key=~"weir/(allowed|refused|shadowed)/.+"},
                "outcome", "$1", "key", "weir/(.+)/.+"),
              "name", "$1", "key", "weir/.+/(.+)"))

      - record: weir_refusals_total
        expr: |
          sum without (key, filename) (
            label_replace(
              label_replace(
                redis_script_values{key=~"weir/refused_as_.+"},
                "reason", "$1", "key", "weir/refused_as_(.+)/.+"),
              "name", "$1", "key", "weir/.+/(.+)"))

      - record: weir_units_total
        expr: |
          sum without (key, filename) (
            label_replace(redis_script_values{key=~"weir/units/.+"}, "name", "$1", "key", "weir/.+/(.+)"))

      - alert: WeirRefusalRate
        expr: |
          sum by (job, name) (rate(weir_decisions_total{outcome="refused"}[5m]))
            / (sum by (job, name) (rate(weir_decisions_total[5m])) > 1) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} refuses {{ $value | humanizePercentage }} of its calls. CL.TOP shows whose."

      # Administrators' commands may be slow, and each scrape runs one of them.
      - alert: WeirSlowCommands
        expr: |
          sum by (job, instance, cmd) (rate(redis_commands_duration_seconds_total{cmd=~"cl\\..+", cmd!~"cl\\.(stats|top|share|policy.*)"}[5m]))
            / sum by (job, instance, cmd) (rate(redis_commands_total{cmd=~"cl\\..+"}[5m])) > 0.0005
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cmd }} takes {{ $value | humanizeDuration }} on {{ $labels.instance }}."

      - alert: WeirMemoryGrowth
        expr: |
          predict_linear(redis_memory_used_bytes[1h], 4 * 3600) > (redis_memory_max_bytes > 0)
            or (redis_memory_used_bytes > 2 * redis_memory_used_bytes offset 1h + 100e6)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} will reach maxmemory within 4 hours, or has doubled its memory in one."

      - alert: WeirPolicyDrift
        expr: |
          max by (job) (redis_script_values{key="weir/policy_digest"})
            != min by (job) (redis_script_values{key="weir/policy_digest"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The nodes of {{ $labels.job }} have different policies. Compare their CL.POLICY LIST."
