# lrmt on the loopback of a running Ray cluster:   serve deploy serve/local.yaml
# To swap in a better run, change `runs` and deploy again. docs/serving.md lists the other `args`.
proxy_location: HeadOnly
http_options:
  host: 127.0.0.1  # Serve's default is every address, which lrmt refuses without a key or `public`
  port: 5000
logging_config:
  enable_access_log: false
applications:
  - name: lrmt
    route_prefix: /
    import_path: lrmt.serving.gateway:build
    args:
      runs: [runs/auto]  # relative to where Ray was started; on several nodes, a shared path or a URI
