name: ROS 2

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  colcon:
    strategy:
      fail-fast: false
      matrix:
        distro: [humble, jazzy]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    container:
      image: ros:${{ matrix.distro }}-ros-base
      options: --shm-size 2g
    defaults:
      run:
        shell: bash
    env:
      PIP_BREAK_SYSTEM_PACKAGES: "1"
      # Any other skip fails.
      UQ_MAY_SKIP: autoware data muad no_vision_msgs tensorrt torch
    steps:
      - uses: actions/checkout@v4
        with:
          path: src/uq_perception
          persist-credentials: false
      - name: Install as on a vehicle
        run: |
          . "/opt/ros/$ROS_DISTRO/setup.bash"
          apt-get update
          rosdep update --rosdistro "$ROS_DISTRO"
          rosdep install -y --from-paths src --ignore-src --skip-keys rviz2
          make -C src/uq_perception vehicle
          python3 -m pip install --user pytest==7.4.4
      - name: Build, and test with launch_pytest
        run: |
          . "/opt/ros/$ROS_DISTRO/setup.bash"
          colcon build --packages-select uq_perception
          colcon test --return-code-on-test-failure --event-handlers console_direct+ \
            --pytest-args test/io/messages test/ros test/system/launching
