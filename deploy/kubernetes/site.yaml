apiVersion: v1
kind: ConfigMap
metadata: {name: passerby}
data:
  passerby.toml: |
    kafka = "kafka:9092"
    model_store = "/models/versions"
    retention_days = 30

    [[cameras]]
    name = "east door"
    url = "rtsp://viewer@camera-1.example/stream"
    password_env = "CAMERA_PASSWORD"
---
# The trainer writes model files here, and every node reads them.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: passerby-models}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 2Gi}}
