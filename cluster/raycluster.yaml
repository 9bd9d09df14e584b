# A CPU head and up to four pods of 8 H100s, for KubeRay 1.6 or later. Replace each YOUR_... value.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: lrmt
spec:
  rayVersion: 2.61.0
  authOptions:
    mode: token  # KubeRay keeps it in the Secret `lrmt`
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
            envFrom: &credentials
              - secretRef: {name: lrmt-credentials, optional: true}  # for the bucket, and HF_TOKEN
            resources:
              requests: &head {cpu: "12", memory: 48Gi}
              limits: *head
            volumeMounts:
              - {name: ray-logs, mountPath: /tmp/ray}
              - {name: node-types, mountPath: /root/ray_bootstrap_config.yaml, subPath: node-types.yaml}
          - name: dashboards
            image: *image
            command: [dashboards/start.py]
            env:
              - name: RAY_AUTH_TOKEN
                valueFrom:
                  secretKeyRef: {name: lrmt, key: auth_token}
            resources:
              requests: {cpu: 500m, memory: 2Gi}
            volumeMounts:
              - {name: ray-logs, mountPath: /tmp/ray}
        volumes:
          - {name: ray-logs, emptyDir: {}}
          - {name: node-types, configMap: {name: lrmt-node-types}}
  workerGroupSpecs:
    - groupName: h100
      replicas: 0
      minReplicas: 0
      maxReplicas: 4  # also in the ConfigMap below
      rayStartParams: {}
      template:
        spec:
          nodeSelector:
            YOUR_LABEL: YOUR_H100_NODES  # on GKE, cloud.google.com/gke-accelerator: nvidia-h100-80gb
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: worker
              image: *image
              envFrom: *credentials
              resources:
                requests: &worker {cpu: "96", memory: 900Gi, nvidia.com/gpu: "8"}
                limits: *worker
---
# Ray does not tell a job which workers its autoscaler could start, so lrmt reads them from this file.
apiVersion: v1
kind: ConfigMap
metadata:
  name: lrmt-node-types
data:
  node-types.yaml: |
    max_workers: 4
    available_node_types:
      h100:
        max_workers: 4
        resources: {CPU: 96, GPU: 8, "accelerator_type:H100": 1}
