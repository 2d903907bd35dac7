# For `promtool test rules`. In each case, the server "sick" must fire and "well" must not.
rule_files: [../../deploy/prometheus/alerts.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="resdec", instance="sick"}', values: "1 0x10"}
      - {series: 'up{job="resdec", instance="well"}', values: "1 0 0 0 1x10"}
      - {series: 'up{job="another", instance="well"}', values: "0x10"}
    alert_rule_test:
      - {alertname: ResDecServerDown, eval_time: 4m, exp_alerts: []}
      - alertname: ResDecServerDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: resdec, instance: sick}
            exp_annotations:
              summary: The server has not answered Prometheus for five minutes.

  - interval: 1m
    input_series:
      - {series: 'up{job="resdec", instance="sick"}', values: "1 stale"}
    alert_rule_test:
      - alertname: ResDecServerDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: resdec}
            exp_annotations:
              summary: The server has not answered Prometheus for five minutes.

  - interval: 1m
    input_series:
      - {series: 'up{job="resdec", instance="sick"}', values: "1x10"}
      - {series: 'up{job="resdec", instance="well"}', values: "1x10"}
      - {series: 'up{job="resdec", instance="down"}', values: "0x10"}
      - {series: 'resdec_build_info{job="resdec", instance="well", version="1"}', values: "1x10"}
    alert_rule_test:
      - alertname: ResDecPluginMissing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: resdec, instance: sick}
            exp_annotations:
              summary: The server runs without the plugin, so it ignores the decoding field.

  - interval: 1m
    input_series:
      - {series: 'resdec_requests_total{instance="sick", method="resdec"}', values: "0+100x30"}
      - {series: 'resdec_requests_rejected_total{instance="sick", reason="a"}', values: "0+3x30"}
      - {series: 'resdec_requests_rejected_total{instance="sick", reason="b"}', values: "0+3x30"}
      - {series: 'resdec_requests_total{instance="well", method="resdec"}', values: "0+100x30"}
      - {series: 'resdec_requests_rejected_total{instance="well", reason="a"}', values: "0+4x30"}
      - {series: 'resdec_requests_total{instance="idle", method="resdec"}', values: "0x30"}
      - {series: 'resdec_requests_rejected_total{instance="idle", reason="a"}', values: "0x30"}
    alert_rule_test:
      - alertname: ResDecRequestsRejected
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: sick}
            exp_annotations:
              summary: More than one request is rejected for every 20 answered. The dashboard shows why.

  - interval: 1m
    input_series:
      - {series: 'resdec_tokens_guided_total{instance="sick", method="resdec"}', values: "0+500x30"}
      - {series: 'resdec_tokens_changed_total{instance="sick", method="resdec"}', values: "7x30"}
      - {series: 'resdec_tokens_guided_total{instance="well", method="resdec"}', values: "0+500x30"}
      - {series: 'resdec_tokens_changed_total{instance="well", method="resdec"}', values: "0+1x30"}
      - {series: 'resdec_tokens_guided_total{instance="well", method="grounded"}', values: "0+9x30"}
      - {series: 'resdec_tokens_changed_total{instance="well", method="grounded"}', values: "0x30"}
    alert_rule_test:
      - alertname: ResDecChangesNothing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: sick, method: resdec}
            exp_annotations:
              summary: resdec has changed none of thousands of tokens. Check its parameters, and that it applies to these requests.

  - interval: 1m
    input_series:
      - {series: 'resdec_step_fused{instance="sick", method="resdec"}', values: "0x20"}
      - {series: 'resdec_step_fused{instance="sick", method="grounded"}', values: "0x20"}
      - {series: 'resdec_step_fused{instance="well", method="resdec"}', values: "1x20"}
    alert_rule_test:
      - alertname: ResDecStepUnfused
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: info, instance: sick}
            exp_annotations:
              summary: The step is exact but slower than it could be. The start-up log says why.

  - interval: 1m
    input_series:
      - {series: 'resdec_verify_claims_checked_total{job="sick"}', values: "0+20x300"}
      - {series: 'resdec_verify_claims_flagged_total{job="sick"}', values: "0+2x220 446+6x79"}
      - {series: 'resdec_verify_claims_checked_total{job="well"}', values: "0+20x300"}
      - {series: 'resdec_verify_claims_flagged_total{job="well"}', values: "0+6x300"}
      - {series: 'resdec_verify_claims_checked_total{job="quiet"}', values: "0+2x300"}
      - {series: 'resdec_verify_claims_flagged_total{job="quiet"}', values: "0x220 1+1x79"}
    alert_rule_test:
      - {alertname: ResDecMoreClaimsFlagged, eval_time: 220m, exp_alerts: []}
      - alertname: ResDecMoreClaimsFlagged
        eval_time: 280m
        exp_alerts:
          - exp_labels: {severity: warning, job: sick}
            exp_annotations:
              summary: The share of flagged claims has risen by over half. Check for a new model, prompt or kind of picture.
