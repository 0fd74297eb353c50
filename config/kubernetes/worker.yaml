# The workers. Keep --processes equal to the cores that a pod asks for.
apiVersion: apps/v1
kind: Deployment
metadata: {name: tpf-worker}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: tpf, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tpf, app.kubernetes.io/component: worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      automountServiceAccountToken: false
      # Kubernetes would turn the Service's name into variables that begin with TPF_.
      enableServiceLinks: false
      # TPF_DRAIN_SECONDS, and time to hand work back.
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tpf
          image: tpf
          args: [serve, pipeline.yaml, --roles, "worker", --host, 0.0.0.0, --processes, "1"]
          env:
            - {name: TPF_PUBLIC_URL, value: "http://tpf:8080"}
          envFrom:
            - secretRef: {name: tpf}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /health/live, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /health/live, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /health/ready, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
