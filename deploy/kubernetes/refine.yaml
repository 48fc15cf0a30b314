apiVersion: batch/v1
kind: CronJob
metadata: {name: passerby-refine}
spec:
  schedule: "*/15 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false  # they would add PASSERBY_* variables, which are taken for settings
          terminationGracePeriodSeconds: 60
          securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
          containers:
            - name: refine
              image: passerby
              args: [refine]
              env:
                - {name: PASSERBY_CONFIG, value: /etc/passerby/passerby.toml}
                - {name: PASSERBY_THREADS, value: "2"}
              envFrom: [{secretRef: {name: passerby}}]
              resources:
                requests: {cpu: "2", memory: 2Gi}
                limits: {cpu: "2", memory: 4Gi}
              securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
              volumeMounts:
                - {name: data, mountPath: /data}
                - {name: config, mountPath: /etc/passerby}
                - {name: scratch, mountPath: /tmp}
                - {name: models, mountPath: /models}
          volumes:
            - {name: config, configMap: {name: passerby}}
            - {name: scratch, emptyDir: {}}
            - {name: models, persistentVolumeClaim: {claimName: passerby-models}}
            - {name: data, persistentVolumeClaim: {claimName: passerby-refine}}
---
# Its cache of embeddings, so that a run embeds only what is new.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: passerby-refine}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 100Gi}}
