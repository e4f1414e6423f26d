# Prometheus rules for the metrics that feedmill pushes to PUSHGATEWAY_URL.
# The thresholds suit a daily feed. docs/operations.md lists the metrics.
groups:
  - name: feedmill
    rules:
      # Also catches what pushes nothing: a schedule that never fires, a killed pod, a broken spec.
      - alert: FeedStale
        expr: time() - feedmill_last_success_timestamp_seconds > 26 * 3600
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.feed }} last loaded {{ $value | humanizeDuration }} ago"
          description: "Run `feedmill status {{ $labels.feed }}`."

      # Exit 75 is retried, so give the Job time to succeed.
      - alert: FeedFailed
        expr: feedmill_last_run_exit_code != 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.feed }} failed with exit {{ $value }}"
          description: "`feedmill status {{ $labels.feed }}` shows the cause and the cure."

      - alert: FeedRejectsRecords
        expr: >
          feedmill_last_success_records{outcome="rejected"}
          / ignoring (outcome) feedmill_last_success_records{outcome="read"} > 0.005
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.feed }} rejected {{ $value | humanizePercentage }} of its records"
          description: "Run `feedmill rejects {{ $labels.feed }}`."

      - alert: FeedSlow
        expr: feedmill_last_run_duration_seconds > 3600
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.feed }} took {{ $value | humanizeDuration }}"

      # A Pushgateway that restarts without persistence forgets every feed, which silences FeedStale.
      - alert: FeedMetricsMissing
        expr: absent(feedmill_last_success_timestamp_seconds)
        for: 26h
        labels: { severity: warning }
        annotations:
          summary: No feed has reported a successful run
