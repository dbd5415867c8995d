# The node's outputs and lifecycle on Kilted, whose Fast DDS is a major version on.
set -euo pipefail
. .ci/common.sh

export ROS_DISTRO=kilted UQ_MAY_SKIP="autoware tf vision_msgs $NO_DATA"
offline "$WORK/kilted/bin/python" -m pytest -q -p no:cacheprovider test/ros/test_{lifecycle,outputs,stop}.py
