groups:
  - name: streamnb
    rules:
      - alert: StreamnbDown
        expr: up{job=~".*streamnb.*"} == 0 or absent(up{job=~".*streamnb.*"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: A worker does not answer. If it has exited, its last log line gives the cause and the remedy.

      - alert: StreamnbNotReady
        expr: streamnb_ready == 0
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: A worker is not serving. Its /readyz says what it is waiting for.

      - alert: StreamnbFallingBehind
        expr: streamnb_lag > 10000 and deriv(streamnb_lag[10m]) >= 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A worker is far behind and not catching up. More replicas help on the unlabelled side only.

      - alert: StreamnbSnapshotsFailing
        expr: streamnb_snapshot_failing == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Snapshots are not being stored. Mend the store before Kafka's retention passes the last one.

      - alert: StreamnbDeadLetters
        expr: >-
          sum without (cause) (rate(streamnb_dead_letters_total[10m])) > 0.01 * (
            rate(streamnb_learned_total[10m]) + rate(streamnb_abstentions_total[10m]) + (
              sum without (label) (rate(streamnb_predictions_total[10m])) or 0 * streamnb_ready
            )
          )
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: More than one event in a hundred cannot be used. The dead letters give the causes.

      - alert: StreamnbTransactionsAborting
        expr: increase(streamnb_transactions_total{outcome="aborted"}[10m]) > 5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Transactions keep aborting. Nothing is lost, but predictions are late. Look at the brokers.

      - alert: StreamnbAccuracyFell
        expr: streamnb_accuracy_ratio < avg_over_time(streamnb_accuracy_ratio[1d]) - 0.05 and streamnb_scored_events >= 200
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Accuracy is five points below the day's average. Look for drift, or for bad labels to roll back.
