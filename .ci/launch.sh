# `colcon build` and `colcon test` under the real launch_ros on Jazzy and on Humble, with no torch
# and no network; then our messages against the real cv_bridge and sensor_msgs_py.
set -euo pipefail
. .ci/common.sh

for distro in jazzy humble; do (
  export ROS_DISTRO=$distro PYTHONPATH=$ROS_COPIES/$distro/rclpy AMENT_PREFIX_PATH=$ROS_COPIES/$distro
  export LD_LIBRARY_PATH=$ROS_COPIES/$distro/lib:$(pyenv prefix 3.12)/lib PATH=$WORK/launch/bin:$PATH
  export COLCON_LOG_PATH=$WORK/log PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
  rm -rf "${WORK:?}/$distro"
  places=(--paths . --build-base "$WORK/$distro/build" --install-base "$WORK/$distro/install")
  export UQ_MAY_SKIP="tensorrt autoware cv_bridge no_vision_msgs $NO_DATA"
  # `make test` has run all of the node's tests on Jazzy, but without vision_msgs and TF.
  node_tests=(test/system/launching test/ros test/tools/replay)
  [ "$distro" = humble ] || node_tests=(test/system/launching/test_launch.py test/ros/test_planner.py)
  colcon build "${places[@]}" --event-handlers console_direct-
  offline colcon test "${places[@]}" --return-code-on-test-failure --event-handlers console_direct+ \
    --pytest-args -q --durations 5 test/io/messages "${node_tests[@]}" -k 'not 5000 and not kitti and not muad'
) done

UQ_MAY_SKIP="" offline "$WORK/bridge/bin/python" -m pytest -q -p no:cacheprovider test/io/messages/test_ros_libraries.py
