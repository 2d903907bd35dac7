groups:
  - name: resdec
    rules:
      - alert: ResDecServerDown
        # On Kubernetes, a pod that is gone or cannot be scheduled is no target at all.
        expr: up{job="resdec"} == 0 or absent(up{job="resdec"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The server has not answered Prometheus for five minutes.

      - alert: ResDecPluginMissing
        expr: up{job="resdec"} == 1 unless on (job, instance) resdec_build_info
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The server runs without the plugin, so it ignores the decoding field.

      - alert: ResDecRequestsRejected
        expr: |
          sum by (job, instance) (rate(resdec_requests_rejected_total[10m]))
            > 0.05 * sum by (job, instance) (rate(resdec_requests_total[10m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than one request is rejected for every 20 answered. The dashboard shows why.

      - alert: ResDecChangesNothing
        expr: |
          increase(resdec_tokens_guided_total[30m]) > 5000
            and increase(resdec_tokens_changed_total[30m]) == 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.method }} has changed none of thousands of tokens. Check its parameters, and that it applies to these requests."

      - alert: ResDecStepUnfused
        expr: min by (job, instance) (resdec_step_fused) == 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: The step is exact but slower than it could be. The start-up log says why.

      - alert: ResDecMoreClaimsFlagged
        # The last hour against the day before it, on enough claims to tell.
        expr: |
          sum by (job) (increase(resdec_verify_claims_flagged_total[1h]))
              / sum by (job) (increase(resdec_verify_claims_checked_total[1h]))
            > 0.02 + 1.5 * sum by (job) (increase(resdec_verify_claims_flagged_total[1d] offset 1h))
              / sum by (job) (increase(resdec_verify_claims_checked_total[1d] offset 1h))
          and sum by (job) (increase(resdec_verify_claims_checked_total[1h])) > 500
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The share of flagged claims has risen by over half. Check for a new model, prompt or kind of picture.
