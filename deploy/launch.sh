#!/usr/bin/env bash
# Launches the node from the workspace UQ_WORKSPACE, with the exported model UQ_MODEL.
# UQ_LAUNCH may name another launch file. The arguments go to it, and may override the backend.
set -e
. "${UQ_WORKSPACE:?}/install/setup.bash"
exec ros2 launch uq_perception "${UQ_LAUNCH:-perception.launch.py}" \
  "model:=${UQ_MODEL:?}" backend:=tensorrt "$@"
