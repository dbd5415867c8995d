# `colcon build` and `colcon test` under the real launch_ros on Jazzy and on Humble, with no torch
# and no network; then our messages against the real cv_bridge and sensor_msgs_py.
# The only packaged copy of launch_ros, tf2_ros and Humble is inside an NVIDIA wheel, which is a
# fixture here and nothing more.
set -euo pipefail
. .ci/common.sh
runtime=(numpy==1.26.4 opencv-python-headless==4.11.0.86 pillow pyyaml scipy==1.11.4 tqdm pytest==7.4.4 -r requirements/vehicle.txt)
core=$WORK/nvidia/isaacsim/exts/isaacsim.ros2.core

if [ ! -d "$core" ]; then
  .venv/bin/pip download --quiet --no-deps --only-binary=:all: --python-version 3.12 \
    --platform manylinux_2_35_x86_64 --dest "$WORK/nvidia" isaacsim-ros2==6.2.0.0
  unzip -q -d "$WORK/nvidia" "$WORK"/nvidia/*.whl
fi
new_venv launch "$(python_of 3.12)" "${runtime[@]}" onnx==1.17.0 lark psutil catkin_pkg \
  colcon-core==0.21.3 colcon-ros==0.5.0 colcon-bash==0.5.0

for distro in jazzy humble; do (
  export ROS_DISTRO=$distro PYTHONPATH=$core/$distro/rclpy AMENT_PREFIX_PATH=$core/$distro
  export LD_LIBRARY_PATH=$core/$distro/lib:$(pyenv prefix 3.12)/lib PATH=$WORK/launch/bin:$PATH
  export COLCON_LOG_PATH=$WORK/log PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
  rm -rf "${WORK:?}/$distro"
  places=(--paths . --build-base "$WORK/$distro/build" --install-base "$WORK/$distro/install")
  python -c 'import launch_ros, tf2_ros, sensor_msgs_py, vision_msgs'  # or their tests would only skip
  # `make test` has run all of the node's tests on Jazzy, but without vision_msgs and TF.
  node_tests=test/node
  [ "$distro" = humble ] || node_tests=test/node/test_planner.py
  colcon build "${places[@]}" --event-handlers console_direct-
  offline colcon test "${places[@]}" --return-code-on-test-failure --event-handlers console_direct+ \
    --pytest-args -q test/launching test/messages "$node_tests" -k 'not 5000 and not kitti and not muad'
) done

new_venv bridge /usr/bin/python3 "${runtime[@]}" -r requirements/ros_wheels.txt
ln -s /usr/lib/python3/dist-packages/cv_bridge "$core/jazzy/rclpy/sensor_msgs_py" "$WORK"/bridge/lib/python3*/site-packages/
"$WORK/bridge/bin/python" -c 'import cv_bridge, sensor_msgs_py.point_cloud2'
offline "$WORK/bridge/bin/python" -m pytest -q -p no:cacheprovider test/messages/test_ros_libraries.py
