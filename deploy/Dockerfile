# The node with an exported model, which must lie in uq_model/ at the repository's root.
# TARGET is jetson, for JetPack 6.1 and 6.2, or desktop. Both have ROS 2 Humble and CUDA 12.
# ROS's repository keeps only the newest version of a package, so none can be pinned.
# hadolint global ignore=DL3008
ARG TARGET=jetson

FROM nvcr.io/nvidia/l4t-jetpack:r36.4.0 AS jetson
ARG DEBIAN_FRONTEND=noninteractive
ADD --chmod=644 https://raw.githubusercontent.com/ros/rosdistro/master/ros.key /usr/share/keyrings/ros.gpg
RUN echo "deb [signed-by=/usr/share/keyrings/ros.gpg] http://packages.ros.org/ros2/ubuntu jammy main" \
        > /etc/apt/sources.list.d/ros2.list \
    && apt-get update \
    && apt-get install -y --no-install-recommends \
        make python3-colcon-common-extensions python3-rosdep ros-humble-ros-base \
    && rm -rf /var/lib/apt/lists/* \
    && rosdep init

FROM ros:humble-ros-base AS desktop
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-pip \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m pip install --no-cache-dir "tensorrt-cu12==10.13.*"

FROM ${TARGET}
SHELL ["/bin/bash", "-c"]
# `make vehicle` installs into the user's site, which is here the same for any user.
ENV PYTHONUSERBASE=/opt/python NVIDIA_DRIVER_CAPABILITIES=compute,utility
WORKDIR /opt/workspace
COPY . src/uq_perception
RUN . /opt/ros/humble/setup.bash \
    && apt-get update \
    && rosdep update --rosdistro humble \
    && DEBIAN_FRONTEND=noninteractive rosdep install -y --from-paths src --ignore-src \
        --dependency-types exec --skip-keys rviz2 \
    && rm -rf /var/lib/apt/lists/* \
    && PIP_NO_CACHE_DIR=1 make -C src/uq_perception vehicle ARGS="--cuda 12" \
    && colcon build --packages-select uq_perception \
    && test -f src/uq_perception/uq_model/manifest.json \
    && chmod -R a+rX src \
    && install -d -m 1777 /cache
ENV HOME=/cache UQ_WORKSPACE=/opt/workspace UQ_MODEL=/opt/workspace/src/uq_perception/uq_model
ENTRYPOINT ["src/uq_perception/deploy/launch.sh"]
