# Each replica holds the whole gallery, so any may answer.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: passerby-serve}
spec:
  serviceName: passerby-serve
  replicas: 2
  selector: {matchLabels: {app: passerby-serve}}
  template:
    metadata: {labels: {app: passerby-serve}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # they would add PASSERBY_* variables, which are taken for settings
      terminationGracePeriodSeconds: 60
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: serve
          image: passerby
          args: [serve]
          env:
            - {name: PASSERBY_CONFIG, value: /etc/passerby/passerby.toml}
            - {name: PASSERBY_THREADS, value: "2"}
          envFrom: [{secretRef: {name: passerby}}]
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 4Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          ports: [{name: http, containerPort: 8420}]
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 120}
          livenessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 20, timeoutSeconds: 10}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5, timeoutSeconds: 5}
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
        resources: {requests: {storage: 100Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: passerby-serve, labels: {app: passerby-serve}}
spec:
  selector: {app: passerby-serve}
  ports: [{name: http, port: 8420}]
