apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "resdec.labels" . | nindent 4 }}
spec:
  type: ClusterIP
  selector: {{- include "resdec.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8000, targetPort: http}
