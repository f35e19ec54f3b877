# For Prometheus on the machine that runs warrend up. All processes of an installation
# share one job, named warren or warren/SOMETHING; see docs/guides/monitoring.md.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: warren
    static_configs:
      - targets: ["127.0.0.1:9901"]
        labels: {component: server}
      # warren-agent --metrics-listen 9903
      # - targets: ["127.0.0.1:9903"]
      #   labels: {component: agent}
