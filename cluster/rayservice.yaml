# A translation service on a CPU head and up to four GPU pods, for KubeRay 1.6 or later.
# Replace each YOUR_... value, and make the key first:
#   kubectl create secret generic lrmt-api-key --from-literal=LRMT_API_KEY="$(openssl rand -hex 24)"
# It answers at lrmt-service-serve-svc:8000. To swap in a better run, change `runs` and apply this again.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: lrmt-service
spec:
  # Serve listens on all of each pod's addresses here, so lrmt does not start without the key.
  serveConfigV2: |
    logging_config:
      enable_access_log: false
    applications:
      - name: lrmt
        route_prefix: /
        import_path: lrmt.serving.gateway:build
        args:
          runs: [s3://YOUR_BUCKET/runs/auto]
          gateways: 2
          gpus: 1  # of each neural or prompted replica; a swap needs one spare for each model
          max_replicas: 3
          batch_size: 64
  rayClusterConfig:
    rayVersion: 2.61.0
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 300
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: head
              image: &image YOUR_REGISTRY/lrmt:0.2.0
              envFrom: &secrets
                - secretRef: {name: lrmt-api-key}
                - secretRef: {name: lrmt-credentials, optional: true}  # for the bucket, and HF_TOKEN
              env: &low-latency  # as `lrmt serve` sets them
                - {name: RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD, value: "0"}
                - {name: RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP, value: "0"}
                - {name: RAY_SERVE_USE_GRPC_BY_DEFAULT, value: "1"}
                - {name: RAY_SERVE_METRICS_EXPORT_INTERVAL_MS, value: "2000"}
                - {name: RAY_worker_niceness, value: "0"}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - {name: serve, containerPort: 8000}
              resources:
                requests: &head {cpu: "4", memory: 16Gi}
                limits: *head
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                envFrom: *secrets
                env: *low-latency
                resources:
                  requests: &worker {cpu: "8", memory: 64Gi, nvidia.com/gpu: "1"}
                  limits: *worker
