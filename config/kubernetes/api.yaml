# The API and the poller. Any number of either may run.
apiVersion: apps/v1
kind: Deployment
metadata: {name: tpf-api}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: tpf, app.kubernetes.io/component: api}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tpf, app.kubernetes.io/component: api}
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
          args: [serve, pipeline.yaml, --roles, "api,poller", --host, 0.0.0.0]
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
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: tpf}
spec:
  selector: {app.kubernetes.io/name: tpf, app.kubernetes.io/component: api}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: tpf-api}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tpf, app.kubernetes.io/component: api}
