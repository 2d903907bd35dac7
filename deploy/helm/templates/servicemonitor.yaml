{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{ merge (include "resdec.labels" . | fromYaml) .Values.serviceMonitor.labels | toJson }}
spec:
  selector:
    matchLabels: {{- include "resdec.selector" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ quote .Values.serviceMonitor.interval }}
      authorization:
        credentials:
          name: {{ quote .Values.apiKey.secretName }}
          key: {{ quote .Values.apiKey.secretKey }}
      # The job that deploy/prometheus/alerts.yml watches.
      relabelings:
        - {action: replace, targetLabel: job, replacement: resdec}
{{- end }}
