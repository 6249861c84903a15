# Prometheus for compose.yaml. It finds every instance of a service by its name.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: rekap
    authorization:
      credentials_file: /tmp/token
    dns_sd_configs:
      - names: [perekam, perekap, sink, joiner, check]
        type: A
        port: 7080
