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

  - name: a fall is reported, unless few labels are behind it
    interval: 1m
    input_series:
      - { series: 'streamnb_accuracy_ratio{job="streamnb", instance="bad"}', values: 0.95x25 0.6x35 }
      - { series: 'streamnb_scored_events{job="streamnb", instance="bad"}', values: 1000x60 }
      - { series: 'streamnb_accuracy_ratio{job="streamnb", instance="good"}', values: 0.95x25 0.6x35 }
      - { series: 'streamnb_scored_events{job="streamnb", instance="good"}', values: 20x60 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="StreamnbAccuracyFell", alertstate="firing"})
        eval_time: 1h
        exp_samples: [{ labels: '{instance="bad"}', value: 1 }]
