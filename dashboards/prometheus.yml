# start.py puts targets.json and ray-token beside a copy of this file.
global:
  scrape_interval: 10s

scrape_configs:
  - job_name: ray
    authorization:
      credentials_file: ray-token
    file_sd_configs:
      - files: [targets.json]  # Ray lists its nodes here as they come and go
        refresh_interval: 10s
