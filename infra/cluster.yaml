# For Ray's cluster launcher, on AWS: an on-demand head, and spot workers.
# Change the region and the image, and give both node types a role that can write your bucket.
cluster_name: glowkit
max_workers: 20
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: YOUR_REGISTRY/glowkit:latest # built from infra/Dockerfile
  container_name: glowkit

head_node_type: head
available_node_types:
  head:
    # It offers no cores, so that no Blender job can starve the driver.
    resources: { CPU: 0 }
    node_config:
      InstanceType: m6i.2xlarge
      BlockDeviceMappings:
        - { DeviceName: /dev/sda1, Ebs: { VolumeSize: 200 } }
  cpu:
    min_workers: 1
    max_workers: 20
    resources: {}
    node_config:
      InstanceType: m6a.8xlarge # 32 cores, with 4 GB each
      InstanceMarketOptions: { MarketType: spot }
      BlockDeviceMappings:
        - { DeviceName: /dev/sda1, Ebs: { VolumeSize: 200 } }
  gpu:
    # Raise this, and set render.device=gpu and workers.render, to render on GPUs.
    max_workers: 0
    resources: {}
    node_config:
      InstanceType: g5.2xlarge
      InstanceMarketOptions: { MarketType: spot }
      BlockDeviceMappings:
        - { DeviceName: /dev/sda1, Ebs: { VolumeSize: 200 } }

# The image has everything.
setup_commands: []
head_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
