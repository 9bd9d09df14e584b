# A CPU head and up to four spot nodes of 8 H100s. gcp-setup.sh fills in each YOUR_... value.
cluster_name: lrmt
max_workers: 4
upscaling_speed: 4
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: gcp
  project_id: YOUR_PROJECT
  region: YOUR_REGION
  availability_zone: YOUR_ZONE
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: YOUR_REGISTRY/YOUR_PROJECT/lrmt/lrmt:0.2.0
  container_name: lrmt
  run_options: [--ulimit nofile=65536:65536]
  worker_run_options: [--gpus all]

head_node_type: head
available_node_types:
  head:
    # It runs the driver, reads and tokenises the corpora, and scores.
    resources: {CPU: 16}
    node_config:
      machineType: n2-standard-16
      disks: &disks
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: "500"
            diskType: zones/YOUR_ZONE/diskTypes/pd-balanced
            sourceImage: projects/deeplearning-platform-release/global/images/family/common-cu129-ubuntu-2204-nvidia-580
      # A network of ours, since a project's default one opens SSH to every address.
      networkInterfaces: &network
        - subnetwork: projects/YOUR_PROJECT/regions/YOUR_REGION/subnetworks/lrmt
          nicType: GVNIC
          accessConfigs: [{name: External NAT, type: ONE_TO_ONE_NAT}]
  h100:
    min_workers: 0
    max_workers: 4
    # lrmt plans from these while no worker runs.
    resources: {CPU: 208, GPU: 8, "accelerator_type:H100": 1}
    node_config:
      machineType: a3-highgpu-8g
      disks: *disks
      networkInterfaces: *network
      scheduling:
        onHostMaintenance: TERMINATE
        provisioningModel: SPOT  # remove these two lines for on-demand nodes
        instanceTerminationAction: DELETE
      serviceAccounts:
        - email: lrmt-worker@YOUR_PROJECT.iam.gserviceaccount.com
          scopes: [https://www.googleapis.com/auth/cloud-platform]

initialization_commands:
  - command -v docker || (sudo apt-get update && sudo apt-get install -y docker.io nvidia-container-toolkit)
  - sudo usermod -aG docker ubuntu
  - gcloud auth configure-docker --quiet YOUR_REGISTRY
setup_commands: []
head_setup_commands:
  - pip install google-api-python-client cryptography

head_start_ray_commands:
  - ray stop
  - >-
    cd /opt/lrmt && ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
  - setsid --fork /opt/lrmt/dashboards/start.py >/tmp/dashboards.log 2>&1
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
