apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "resdec.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  progressDeadlineSeconds: {{ add .Values.startupSeconds 600 }}
  strategy:
    rollingUpdate: {{ toJson .Values.rollingUpdate }}
  selector:
    matchLabels: {{- include "resdec.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "resdec.labels" . | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      # A Service named vllm would set VLLM_PORT, which vLLM reads as its own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 30 }}
      securityContext:
        runAsNonRoot: true
        fsGroup: 0
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key := list "runtimeClassName" "nodeSelector" "tolerations" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: server
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - {{ quote .Values.model }}
            - --tensor-parallel-size={{ int .Values.tensorParallelSize }}
            - --shutdown-timeout={{ int .Values.drainSeconds }}
            {{- with .Values.allowedMediaDomains }}
            - --allowed-media-domains
            {{- range . }}
            - {{ quote . }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ include "resdec.text" . }}
            {{- end }}
          env:
            - name: VLLM_API_KEY
              valueFrom:
                secretKeyRef:
                  name: {{ quote .Values.apiKey.secretName }}
                  key: {{ quote .Values.apiKey.secretKey }}
            - name: RESDEC_GUARD
              value: "on"
            - name: RESDEC_OPEN_ROUTES
              value: {{ prepend (.Values.resdec.openRoutes | default list) "/health" | join "," | quote }}
            {{- range $name, $value := omit .Values.resdec "openRoutes" }}
            {{- if not (kindIs "invalid" $value) }}
            - name: RESDEC_{{ snakecase $name | upper }}
              value: {{ include "resdec.text" $value }}
            {{- end }}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: {{ div .Values.startupSeconds 10 }}
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          {{- $resources := deepCopy (.Values.resources | default dict) }}
          {{- with .Values.gpuResource }}
          {{- $resources = merge $resources (dict "limits" (dict . $.Values.tensorParallelSize)) }}
          {{- end }}
          resources: {{ toJson $resources }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /home/vllm/.cache}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: cache
          {{- with .Values.cacheClaim }}
          persistentVolumeClaim: {claimName: {{ quote . }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: {{ quote .Values.sharedMemory }}}
