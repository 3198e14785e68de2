global:
  scrape_interval: 5s
  evaluation_interval: 5s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: lakesink
    file_sd_configs:
      - files: [workers.yml]
