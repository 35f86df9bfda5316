# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a worker that stays down is reported, and one that restarts is not
    interval: 1m
    input_series:
      - { series: 'up{job="streamnb", instance="bad"}', values: 0x60 }
      - { series: 'up{job="streamnb", instance="good"}', values: 1x58 0 0 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="StreamnbDown", alertstate="firing"})
        eval_time: 1h
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: a long wait is reported, and catching up is not
    interval: 1m
    input_series:
      - { series: 'streamnb_ready{job="streamnb", instance="bad"}', values: 0x60 }
      - { series: 'streamnb_ready{job="streamnb", instance="good"}', values: 1x50 0x10 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="StreamnbNotReady", alertstate="firing"})
        eval_time: 1h
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: a growing lag is reported, and a shrinking one is not
    interval: 1m
    input_series:
      - { series: 'streamnb_lag{job="streamnb", instance="bad"}', values: 0+1000x60 }
      - { series: 'streamnb_lag{job="streamnb", instance="good"}', values: 900000-1000x60 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="StreamnbFallingBehind", alertstate="firing"})
        eval_time: 1h
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: a store that stays away is reported, and a hiccup is not
    interval: 1m
    input_series:
      - { series: 'streamnb_snapshot_failing{job="streamnb", instance="bad"}', values: 1x60 }
      - { series: 'streamnb_snapshot_failing{job="streamnb", instance="good"}', values: 0x58 1 1 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="StreamnbSnapshotsFailing", alertstate="firing"})
        eval_time: 1h
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: a worker that makes only dead letters is reported, and a few among many are not
    interval: 1m
    input_series:
      - { series: 'streamnb_dead_letters_total{job="streamnb", instance="bad", cause="malformed"}', values: 0+5x60 }
      - { series: 'streamnb_learned_total{job="streamnb", instance="bad"}', values: 0x60 }
      - { series: 'streamnb_abstentions_total{job="streamnb", instance="bad"}', values: 0x60 }
      - { series: 'streamnb_ready{job="streamnb", instance="bad"}', values: 1x60 }
      - { series: 'streamnb_dead_letters_total{job="streamnb", instance="good", cause="malformed"}', values: 0+5x60 }
      - { series: 'streamnb_learned_total{job="streamnb", instance="good"}', values: 0x60 }
      - { series: 'streamnb_abstentions_total{job="streamnb", instance="good"}', values: 0x60 }
      - { series: 'streamnb_ready{job="streamnb", instance="good"}', values: 1x60 }
      - { series: 'streamnb_predictions_total{job="streamnb", instance="good", label="ham"}', values: 0+1000x60 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="StreamnbDeadLetters", alertstate="firing"})
        eval_time: 1h
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: steady aborts are reported, and one rebalance is not
    interval: 1m
    input_series:
      - { series: 'streamnb_transactions_total{job="streamnb", instance="bad", outcome="aborted"}', values: 0+2x60 }
      - { series: 'streamnb_transactions_total{job="streamnb", instance="good", outcome="aborted"}', values: 0x45 2x15 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="StreamnbTransactionsAborting", alertstate="firing"})
        eval_time: 1h
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]

  - name: a large share of abstentions is reported, unless there are few answers
    interval: 1m
    input_series:
      - { series: 'streamnb_ready{instance="untrained"}', values: 1x60 }
      - { series: 'streamnb_abstentions_total{instance="untrained"}', values: 0+100x60 }
      - { series: 'streamnb_ready{instance="unsure"}', values: 1x60 }
      - { series: 'streamnb_abstentions_total{instance="unsure"}', values: 0+30x60 }
      - { series: 'streamnb_predictions_total{instance="unsure", label="ham"}', values: 0+70x60 }
      - { series: 'streamnb_ready{instance="good"}', values: 1x60 }
      - { series: 'streamnb_abstentions_total{instance="good"}', values: 0+10x60 }
      - { series: 'streamnb_predictions_total{instance="good", label="ham"}', values: 0+90x60 }
      - { series: 'streamnb_ready{instance="quiet"}', values: 1x60 }
      - { series: 'streamnb_abstentions_total{instance="quiet"}', values: 0+1x60 }
      - { series: 'streamnb_ready{instance="idle"}', values: 1x60 }
      - { series: 'streamnb_abstentions_total{instance="idle"}', values: 0x60 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="StreamnbAbstaining", alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - { labels: '{instance="untrained"}', value: 1 }
          - { labels: '{instance="unsure"}', value: 1 }

  - name: a fall is reported if enough labels are behind it, and an estimate's only where nothing is served
    interval: 1m
    input_series:
      - { series: 'streamnb_accuracy_ratio{instance="served", basis="served"}', values: 0.95x25 0.6x35 }
      - { series: 'streamnb_scored_events{instance="served", basis="served"}', values: 1000x60 }
      - { series: 'streamnb_accuracy_ratio{instance="served", basis="estimated"}', values: 0.95x25 0.6x35 }
      - { series: 'streamnb_scored_events{instance="served", basis="estimated"}', values: 1000x60 }
      - { series: 'streamnb_accuracy_ratio{instance="few", basis="served"}', values: 0.95x25 0.6x35 }
      - { series: 'streamnb_scored_events{instance="few", basis="served"}', values: 20x60 }
      - { series: 'streamnb_scored_events{instance="no-served", basis="served"}', values: 0x60 }
      - { series: 'streamnb_accuracy_ratio{instance="no-served", basis="estimated"}', values: 0.95x25 0.6x35 }
      - { series: 'streamnb_scored_events{instance="no-served", basis="estimated"}', values: 1000x60 }
      - { series: 'streamnb_accuracy_ratio{instance="steady", basis="served"}', values: 0.9x60 }
      - { series: 'streamnb_scored_events{instance="steady", basis="served"}', values: 20x60 }
      - { series: 'streamnb_accuracy_ratio{instance="steady", basis="estimated"}', values: 0.95x25 0.6x35 }
      - { series: 'streamnb_scored_events{instance="steady", basis="estimated"}', values: 1000x60 }
    promql_expr_test:
      - expr: count by (instance, basis) (ALERTS{alertname="StreamnbAccuracyFell", alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - { labels: '{instance="served", basis="served"}', value: 1 }
          - { labels: '{instance="no-served", basis="estimated"}', value: 1 }

  - name: a served precision that is low or has fallen is reported, but not an estimate or one from few labels
    interval: 1m
    input_series:
      - { series: 'streamnb_precision_ratio{label="low", basis="served"}', values: 0.29x60 }
      - { series: 'streamnb_precision_events{label="low", basis="served"}', values: 80x60 }
      - { series: 'streamnb_precision_ratio{label="fell", basis="served"}', values: 0.95x25 0.6x35 }
      - { series: 'streamnb_precision_events{label="fell", basis="served"}', values: 80x60 }
      - { series: 'streamnb_precision_ratio{label="steady", basis="served"}', values: 0.6x60 }
      - { series: 'streamnb_precision_events{label="steady", basis="served"}', values: 80x60 }
      - { series: 'streamnb_precision_ratio{label="few", basis="served"}', values: 0.1x60 }
      - { series: 'streamnb_precision_events{label="few", basis="served"}', values: 10x60 }
      - { series: 'streamnb_precision_ratio{label="steady", basis="estimated"}', values: 0.1x60 }
      - { series: 'streamnb_precision_events{label="steady", basis="estimated"}', values: 80x60 }
    promql_expr_test:
      - expr: count by (label) (ALERTS{alertname="StreamnbPrecisionLow", alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - { labels: '{label="low"}', value: 1 }
          - { labels: '{label="fell"}', value: 1 }

  - name: a served recall that is low or has fallen is reported, but not an estimate or one from few labels
    interval: 1m
    input_series:
      - { series: 'streamnb_recall_ratio{label="low", basis="served"}', values: 0.29x60 }
      - { series: 'streamnb_recall_events{label="low", basis="served"}', values: 80x60 }
      - { series: 'streamnb_recall_ratio{label="fell", basis="served"}', values: 0.95x25 0.6x35 }
      - { series: 'streamnb_recall_events{label="fell", basis="served"}', values: 80x60 }
      - { series: 'streamnb_recall_ratio{label="steady", basis="served"}', values: 0.6x60 }
      - { series: 'streamnb_recall_events{label="steady", basis="served"}', values: 80x60 }
      - { series: 'streamnb_recall_ratio{label="few", basis="served"}', values: 0.1x60 }
      - { series: 'streamnb_recall_events{label="few", basis="served"}', values: 10x60 }
      - { series: 'streamnb_recall_ratio{label="steady", basis="estimated"}', values: 0.1x60 }
      - { series: 'streamnb_recall_events{label="steady", basis="estimated"}', values: 80x60 }
    promql_expr_test:
      - expr: count by (label) (ALERTS{alertname="StreamnbRecallLow", alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - { labels: '{label="low"}', value: 1 }
          - { labels: '{label="fell"}', value: 1 }
