# Gives the stages an NVIDIA GPU:
#   docker compose -f compose.yaml -f compose.gpu.yaml up -d --build
x-gpu: &gpu
  build: {args: {VARIANT: cuda}}
  deploy: {resources: {reservations: {devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]}}}

services: {ingest: *gpu, train: *gpu, refine: *gpu, serve: *gpu}
