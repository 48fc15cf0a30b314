# Set the image, the broker in site.yaml and the cameras there, make the secret, then: kubectl apply -k .
#   kubectl create secret generic passerby --from-literal=CAMERA_PASSWORD=...
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [site.yaml, ingest.yaml, train.yaml, serve.yaml, refine.yaml]
images:
  - {name: passerby, newName: registry.example/passerby, newTag: "0.3.0"}
# For GPUs, name an image built with VARIANT=cuda above, and take the marks off these lines:
#patches:
#  - {path: gpu.patch, target: {kind: StatefulSet, name: passerby-(ingest|train)}}
