# One replica follows all of its config's cameras. For more cameras, copy this with another config.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: passerby-ingest}
spec:
  serviceName: passerby-ingest
  replicas: 1
  selector: {matchLabels: {app: passerby-ingest}}
  template:
    metadata: {labels: {app: passerby-ingest}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # they would add PASSERBY_* variables, which are taken for settings
      terminationGracePeriodSeconds: 60
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: ingest
          image: passerby
          args: [ingest, --metrics-port, "9101"]
          env:
            - {name: PASSERBY_CONFIG, value: /etc/passerby/passerby.toml}
            - {name: PASSERBY_THREADS, value: "2"}
          envFrom: [{secretRef: {name: passerby}}]
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          ports: [{name: http, containerPort: 9101}]
          startupProbe: {httpGet: {path: /metrics, port: http}, periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 120}
          livenessProbe: {httpGet: {path: /metrics, port: http}, periodSeconds: 20, timeoutSeconds: 10}
          readinessProbe: {httpGet: {path: /metrics, port: http}, periodSeconds: 5, timeoutSeconds: 5}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/passerby}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: passerby}}
        - {name: scratch, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 10Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: passerby-ingest, labels: {app: passerby-ingest}}
spec:
  selector: {app: passerby-ingest}
  ports: [{name: http, port: 9101}]
