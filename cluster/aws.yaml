# A CPU head and up to four spot nodes of 8 H100s. aws-setup.sh fills in each YOUR_... value.
cluster_name: lrmt
max_workers: 4
upscaling_speed: 4
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: YOUR_REGION
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: YOUR_REGISTRY/lrmt:0.2.0
  container_name: lrmt
  run_options: [--ulimit nofile=65536:65536]
  worker_run_options: [--gpus all]

head_node_type: head
available_node_types:
  head:
    # It runs the driver, reads and tokenises the corpora, and scores.
    resources: {CPU: 16}
    node_config:
      InstanceType: m6i.4xlarge
      ImageId: YOUR_AMI
      # Without a group of ours, Ray makes one that opens SSH to every address.
      SecurityGroupIds: [YOUR_SECURITY_GROUP]
      IamInstanceProfile: {Name: lrmt-head}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 300, VolumeType: gp3}}
  h100:
    min_workers: 0
    max_workers: 4
    # lrmt plans from these while no worker runs.
    resources: {CPU: 192, GPU: 8, "accelerator_type:H100": 1}
    node_config:
      InstanceType: p5.48xlarge
      ImageId: YOUR_AMI
      SecurityGroupIds: [YOUR_SECURITY_GROUP]
      IamInstanceProfile: {Name: lrmt-worker}
      InstanceMarketOptions: {MarketType: spot}  # remove for on-demand nodes
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 500, VolumeType: gp3, Throughput: 750, Iops: 3000}}

initialization_commands:
  - aws ecr get-login-password --region YOUR_REGION | docker login --username AWS --password-stdin YOUR_REGISTRY
setup_commands: []
head_setup_commands:
  - pip install boto3

head_start_ray_commands:
  - ray stop
  - >-
    cd /opt/lrmt && ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
  - setsid --fork /opt/lrmt/dashboards/start.py >/tmp/dashboards.log 2>&1
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
