global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: firn
    static_configs:
      - targets: ["agent-1:9292", "agent-2:9292", "agent-3:9292"]
