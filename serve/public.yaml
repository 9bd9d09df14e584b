# lrmt for everyone, within rate limits, behind a reverse proxy on the head that adds HTTPS:
#   serve deploy serve/public.yaml
# Holders of a key in LRMT_API_KEY, set where Ray is started on every node, have no rate limits.
proxy_location: HeadOnly
http_options:
  host: 127.0.0.1
  port: 5000
logging_config:
  enable_access_log: false
applications:
  - name: lrmt
    route_prefix: /
    import_path: lrmt.serving.gateway:build
    args:
      runs: [s3://YOUR_BUCKET/runs/auto]
      public: true
      requests_per_minute: 60
      characters_per_minute: 30000
      max_characters: 5000
      min_replicas: 2  # so that one can die without a pause
      max_replicas: 8
      cpus: 4
      threads: 4
