# Your own Linux machines, over ssh. See docs/cluster.md.
# Fill in the addresses and the user, and run `ray up cluster-lab.yaml` from this directory.
cluster_name: tubetalk-lab

provider:
  type: local
  head_ip: FILL-IN-THE-HEAD  # the machine with the GPUs, if there is one
  worker_ips: [FILL-IN-A-WORKER]

auth:
  ssh_user: FILL-IN-THE-USER
  # Ray copies this key to the head, so use a key that is authorized on these machines only.
  ssh_private_key: ~/.ssh/tubetalk-lab

# Listed individually, because Ray reads every file of a mounted directory, even excluded ones.
# The target is not ~/tubetalk, where the upload would overwrite a user's own clone.
file_mounts:
  ~/tubetalk-cluster/actors: actors
  ~/tubetalk-cluster/learner: learner
  ~/tubetalk-cluster/trm: trm
  ~/tubetalk-cluster/tubetalk: tubetalk
  ~/tubetalk-cluster/driver.py: driver.py
  ~/tubetalk-cluster/pyproject.toml: pyproject.toml
  ~/tubetalk-cluster/README.md: README.md
cluster_synced_files: [~/.ray/auth_token]
rsync_exclude: ["**/__pycache__"]
rsync_filter: []

initialization_commands: []
setup_commands:
  - test -x ~/tubetalk-env/bin/pip || python3 -m venv ~/tubetalk-env
  - grep -q tubetalk-env ~/.bashrc || echo 'export PATH=~/tubetalk-env/bin:$PATH' >> ~/.bashrc
  # The lock serializes machines that share a home directory.
  # For a V100, add to this line: --index-url https://download.pytorch.org/whl/cu126
  - flock ~/tubetalk-env/pip.lock pip install -q torch==2.13.0
  - flock ~/tubetalk-env/pip.lock pip install -q -e ~/tubetalk-cluster "ray[default]==2.61.0"
head_setup_commands:
  # The driver aligns and labels the corpus, for --guide transcripts and --guide ema.
  - flock ~/tubetalk-env/pip.lock pip install -q -e "$HOME/tubetalk-cluster[align,teachers]"
  # Running workers would keep the previous code. This makes the autoscaler set them up again.
  - python -c "from actors.ray_internals import terminate_worker_nodes; terminate_worker_nodes()"
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ray get-auth-token --generate > /dev/null
  # Ray's newer autoscaler counts the head as a worker, and leaves one machine out.
  - >-
    RAY_AUTH_MODE=token RAY_enable_autoscaler_v2=0
    ray start --head --port=6379 --dashboard-host=127.0.0.1
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  # By default Ray rejects a worker whose Python differs from the head's in its patch version.
  - >-
    RAY_AUTH_MODE=token RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL=minor
    ray start --address=$RAY_HEAD_IP:6379
