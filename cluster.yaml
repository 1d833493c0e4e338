# A head with two V100s and up to eight CPU workers on Google Cloud. See docs/cluster.md.
# Fill in project_id, and run `ray up cluster.yaml` from this directory. `ray down` stops billing.
cluster_name: tubetalk
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: gcp
  project_id: FILL-IN-YOUR-PROJECT
  region: us-central1
  availability_zone: us-central1-a
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: learner
available_node_types:
  learner:
    max_workers: 0
    resources: {CPU: 16, GPU: 2}
    node_config:
      machineType: n1-standard-16
      guestAccelerators:
        - {acceleratorType: nvidia-tesla-v100, acceleratorCount: 2}
      scheduling: {onHostMaintenance: TERMINATE}
      disks:
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 200
            sourceImage: &image projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-amd64
  synth:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8}
    node_config:
      machineType: n2d-highcpu-8
      # By default a preempted VM is only stopped. `ray down` would miss it, and its disk is billed.
      scheduling:
        provisioningModel: SPOT
        instanceTerminationAction: DELETE
        automaticRestart: false
        onHostMaintenance: TERMINATE
      disks:
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams: {diskSizeGb: 30, sourceImage: *image}

# Listed individually, because Ray reads every file of a mounted directory, even excluded ones.
file_mounts:
  ~/tubetalk/actors: actors
  ~/tubetalk/learner: learner
  ~/tubetalk/trm: trm
  ~/tubetalk/tubetalk: tubetalk
  ~/tubetalk/driver.py: driver.py
  ~/tubetalk/pyproject.toml: pyproject.toml
  ~/tubetalk/README.md: README.md
  ~/.ray/prometheus.yml: prometheus.yml
cluster_synced_files: [~/.ray/auth_token]
rsync_exclude: ["**/__pycache__"]
rsync_filter: []

initialization_commands:
  - cloud-init status --wait || true
setup_commands:
  # Unattended upgrades may hold the dpkg lock during any of the apt-get commands below.
  - echo 'DPkg::Lock::Timeout "600";' | sudo tee /etc/apt/apt.conf.d/90-lock-timeout
  - sudo apt-get update -q
  - sudo apt-get install -qy python3-venv
  - test -x ~/tubetalk-env/bin/pip || python3 -m venv ~/tubetalk-env
  - grep -q tubetalk-env ~/.bashrc || echo 'export PATH=~/tubetalk-env/bin:$PATH' >> ~/.bashrc
head_setup_commands:
  # 580 is the last driver, and cu126 the last torch build, that supports the V100.
  # The image's kernel changes over time, so Ubuntu's prebuilt module is tried before a DKMS build.
  - >-
    nvidia-smi || sudo apt-get install -qy nvidia-utils-580-server
    nvidia-headless-no-dkms-580-server linux-modules-nvidia-580-server-$(uname -r)
    || sudo apt-get install -qy nvidia-utils-580-server
    nvidia-headless-580-server linux-headers-$(uname -r)
  - sudo modprobe nvidia && nvidia-smi
  - pip install -q torch==2.13.0 --index-url https://download.pytorch.org/whl/cu126
  - pip install -q -e "$HOME/tubetalk[gcp,align,teachers]" "ray[default]==2.61.0"
  - python -c "from learner.training.device_check import check_cuda; check_cuda()"
  # Running workers would keep the previous code.
  - python -c "from actors.ray_internals import terminate_worker_nodes; terminate_worker_nodes()"
  - test -d ~/corpora/ljspeech || tubetalk download ljspeech --out ~/corpora
  # Masked first, or the package starts a Prometheus of its own on every address.
  - sudo systemctl mask prometheus && sudo apt-get install -qy --no-install-recommends prometheus
  # Training does not need Grafana, so a failed download does not fail the set-up.
  - >-
    test -d ~/grafana || (mkdir -p ~/grafana.partial &&
    curl -fsSL --retry 3 https://dl.grafana.com/oss/release/grafana-11.6.0.linux-amd64.tar.gz
    | tar -xz --strip-components=1 -C ~/grafana.partial && mv ~/grafana.partial ~/grafana)
    || echo "Grafana was not installed, so the dashboard will show no graphs."
worker_setup_commands:
  - pip install -q torch==2.13.0 --index-url https://download.pytorch.org/whl/cpu
  - pip install -q -e ~/tubetalk "ray[default]==2.61.0"

head_start_ray_commands:
  - ray stop
  - pkill -x prometheus; pkill -x grafana; ray get-auth-token --generate > /dev/null
  - >-
    ulimit -n 65536;
    RAY_AUTH_MODE=token TUBETALK_DATA=~/corpora/ljspeech
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
  - >-
    setsid -f prometheus --web.listen-address=127.0.0.1:9090 --storage.tsdb.path=$HOME/prometheus
    --config.file=$HOME/.ray/prometheus.yml
    > ~/prometheus.log 2>&1 < /dev/null
  - >-
    GF_SERVER_HTTP_ADDR=127.0.0.1 GF_ANALYTICS_REPORTING_ENABLED=false
    GF_ANALYTICS_CHECK_FOR_UPDATES=false GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES=false
    setsid -f ~/grafana/bin/grafana server --homepath ~/grafana
    --config /tmp/ray/session_latest/metrics/grafana/grafana.ini > ~/grafana.log 2>&1 < /dev/null
    || true
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379
