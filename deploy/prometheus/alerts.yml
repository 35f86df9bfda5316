groups:
  - name: streamnb
    rules:
      # Pods that are found by their prometheus.io annotations share a job, such as kubernetes-pods, with all others.
      # They are known by their labels instead.
      - alert: StreamnbDown
        expr: >-
          (up{job=~".*streamnb.*"} or up{app_kubernetes_io_name="streamnb"}) == 0
          or absent(
            up{job=~".*streamnb.*", app_kubernetes_io_component!="join"}
            or up{app_kubernetes_io_name="streamnb", app_kubernetes_io_component="worker"}
          )
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: A worker or a join does not answer. If it has exited, its last log line gives the cause and the remedy.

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

      - alert: StreamnbAbstaining
        expr: >-
          increase(streamnb_abstentions_total[30m]) / (
            increase(streamnb_abstentions_total[30m]) + (
              sum without (label) (increase(streamnb_predictions_total[30m])) or 0 * streamnb_ready
            ) >= 50
          ) > 0.2
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: More than one answer in five is an abstention. The model is untrained, or unsure of today's events.

      - alert: StreamnbAccuracyFell
        expr: >-
          streamnb_accuracy_ratio < avg_over_time(streamnb_accuracy_ratio[1d]) - 0.05 and streamnb_scored_events >= 200
          unless (
            streamnb_scored_events{basis="estimated"} and ignoring (basis) streamnb_scored_events{basis="served"} > 0
          )
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: >-
            The {{ $labels.basis }} accuracy is five points below the day's average. Look for drift, or for bad labels
            to roll back.

      # The floor of 0.5 suits no class in particular. Give those that matter a rule of their own, with label="...".
      - alert: StreamnbPrecisionLow
        expr: >-
          (
            streamnb_precision_ratio{basis="served"} < 0.5
            or streamnb_precision_ratio{basis="served"} < avg_over_time(streamnb_precision_ratio{basis="served"}[7d]) - 0.1
          ) and streamnb_precision_events >= 50
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the answers "{{ $labels.label }}" were right. Look for drift, or raise
            the class's threshold.

      - alert: StreamnbRecallLow
        expr: >-
          (
            streamnb_recall_ratio{basis="served"} < 0.5
            or streamnb_recall_ratio{basis="served"} < avg_over_time(streamnb_recall_ratio{basis="served"}[7d]) - 0.1
          ) and streamnb_recall_events >= 50
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the events labelled "{{ $labels.label }}" were found. The status page
            shows what the others were taken for.
