# Copy this file to ~/.ray, beside auth_token. The config that Ray generates sends no token, so
# its scrapes are rejected.
global:
  scrape_interval: 10s
scrape_configs:
  - job_name: ray
    authorization:
      credentials_file: auth_token
    file_sd_configs:
      - files: [/tmp/ray/prom_metrics_service_discovery.json]
