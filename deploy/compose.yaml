# From the repository's root: docker compose -f deploy/compose.yaml up --build --detach
name: uq_perception
services:
  node:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        TARGET: ${TARGET:-jetson}
    command:
      - image:=${IMAGE:-/camera/image}
      - odometry:=${ODOMETRY:-odometry}
      - params_file:=/perception.yaml
    runtime: nvidia
    # DDS finds the vehicle's other nodes on the host's network, and takes their frames through its
    # shared memory. That works only between processes of one user.
    network_mode: host
    ipc: host
    user: ${ROS_USER:-1000:1000}
    group_add: [video]
    environment:
      NVIDIA_VISIBLE_DEVICES: all
      ROS_DOMAIN_ID: ${ROS_DOMAIN_ID:-0}
      ROS_LOCALHOST_ONLY: ${ROS_LOCALHOST_ONLY:-0}
    volumes:
      - cache:/cache  # keeps the engine, and a self_calibration_file that is put there
      - ${PARAMS_FILE:-../config/perception.yaml}:/perception.yaml:ro
    init: true
    stop_signal: SIGINT
    restart: unless-stopped
volumes:
  cache:
