# A site has one trainer.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: passerby-train}
spec:
  serviceName: passerby-train
  replicas: 1
  selector: {matchLabels: {app: passerby-train}}
  template:
    metadata: {labels: {app: passerby-train}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # they would add PASSERBY_* variables, which are taken for settings
      terminationGracePeriodSeconds: 60
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: train
          image: passerby
          args: [train, --metrics-port, "9102"]
          env:
            - {name: PASSERBY_CONFIG, value: /etc/passerby/passerby.toml}
            - {name: PASSERBY_THREADS, value: "2"}
          envFrom: [{secretRef: {name: passerby}}]
          resources:
            requests: {cpu: "2", memory: 3Gi}
            limits: {cpu: "2", memory: 6Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          ports: [{name: http, containerPort: 9102}]
          startupProbe: {httpGet: {path: /metrics, port: http}, periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 120}
          livenessProbe: {httpGet: {path: /metrics, port: http}, periodSeconds: 20, timeoutSeconds: 10}
          readinessProbe: {httpGet: {path: /metrics, port: http}, periodSeconds: 5, timeoutSeconds: 5}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/passerby}
            - {name: scratch, mountPath: /tmp}
            - {name: models, mountPath: /models}
      volumes:
        - {name: config, configMap: {name: passerby}}
        - {name: scratch, emptyDir: {}}
        - {name: models, persistentVolumeClaim: {claimName: passerby-models}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 10Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: passerby-train, labels: {app: passerby-train}}
spec:
  selector: {app: passerby-train}
  ports: [{name: http, port: 9102}]
