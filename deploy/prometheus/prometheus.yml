global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

# The dashboards and alerts go by these job names.
scrape_configs:
  - job_name: passerby-ingest
    static_configs: [{targets: ["ingest:9101"]}]
  - job_name: passerby-train
    static_configs: [{targets: ["train:9102"]}]
  - job_name: passerby-serve
    static_configs: [{targets: ["serve:8420"]}]
