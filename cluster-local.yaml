# Machines that you already have. Fill in the addresses and the login, then run `ray up cluster-local.yaml` in this
# folder. Each needs Linux, rsync, and python3.14, at the same patch release on all. See docs/cluster.md.
cluster_name: study-local
auth_mode: token

provider:
  type: local
  head_ip: FILL-IN
  worker_ips: [FILL-IN]
auth: {ssh_user: FILL-IN, ssh_private_key: ~/.ssh/id_ed25519}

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
  # Under the newer autoscaler, workers of this provider never join.
  - . ~/robust-study/activate && RAY_enable_autoscaler_v2=0 ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - . ~/robust-study/activate && ray stop
  - . ~/robust-study/activate && ray start --address=$RAY_HEAD_IP:6379
