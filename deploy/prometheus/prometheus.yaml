global:
  scrape_interval: 15s

rule_files: [rules.yaml]

scrape_configs:
  # One target a machine: all its ranks share the port.
  - job_name: torchmem
    static_configs:
      - targets: ["host.docker.internal:21400"]
