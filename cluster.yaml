# An AWS cluster of spot GPU workers that scale to zero. Run `ray up cluster.yaml` in this folder.
# This file has been validated against Ray's schema and never booted. Read docs/cluster.md first: it bills by the hour.
cluster_name: study
auth_mode: token
max_workers: 4
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false  # `ray down` destroys the head and its store: fetch first
auth: {ssh_user: ubuntu}

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it keeps the ledger and trains nothing
    node_config:
      InstanceType: m6i.xlarge
      # The one edit. This prints the id of AWS's Ubuntu image with NVIDIA's driver:
      #   aws ssm get-parameter --region us-west-2 --query Parameter.Value --output text \
      #     --name /aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      ImageId: &image FILL-IN
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 300, VolumeType: gp3}}]
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g5.xlarge
      ImageId: *image
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 120, VolumeType: gp3}}]

initialization_commands:
  - sudo add-apt-repository -y ppa:deadsnakes/ppa  # Ubuntu 24.04 has no Python 3.14 of its own
  - sudo apt-get -o DPkg::Lock::Timeout=600 update -q && sudo apt-get -o DPkg::Lock::Timeout=600 install -qy python3.14-venv

file_mounts:
  ~/robust-study/src/study: study
  ~/robust-study/src/search_spaces: search_spaces
  ~/robust-study/src/trainables: trainables
  ~/robust-study/src/tools: tools
  ~/robust-study/src/pyproject.toml: pyproject.toml
  ~/robust-study/src/constraints.txt: constraints.txt
  ~/robust-study/src/README.md: README.md
rsync_exclude: ["**/__pycache__"]
setup_commands: [bash ~/robust-study/src/tools/set-up-node]
head_setup_commands: []
head_start_ray_commands:
  - . ~/robust-study/activate && python -m study.cluster.mlflow_server
  - . ~/robust-study/activate && ray stop
  - . ~/robust-study/activate && ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - . ~/robust-study/activate && ray stop
  - . ~/robust-study/activate && ray start --address=$RAY_HEAD_IP:6379
