{{- define "resdec.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "resdec.labels" -}}
{{ include "resdec.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* A value as the server reads it. Helm would print 1000000 as 1e+06, and reads on as true. */}}
{{- define "resdec.text" -}}
{{- if kindIs "string" . }}{{ . | quote }}
{{- else if kindIs "bool" . }}{{ ternary "on" "off" . | quote }}
{{- else }}{{ toJson . | quote }}
{{- end }}
{{- end }}
