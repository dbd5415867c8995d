# Shared by the scripts in this folder, which run from the repository's root.
WORK=$PWD/.ci/work
ROS_COPIES=$WORK/nvidia/isaacsim/exts/isaacsim.ros2.core
mkdir -p "$WORK"
# Most of what is installed is never imported, so Python compiles and caches only what is.
export PIP_COMPILE=0
unset PYTHONDONTWRITEBYTECODE
# Our CI keeps real frames here. Where there are none, the tests that need them skip.
export UQ_DATA=${UQ_DATA:-$PWD/../shared/data}
NO_DATA=$([ -d "$UQ_DATA" ] || echo data)

step() { printf '\n== %s (at %d s)\n' "$1" "$SECONDS"; }

# DDS multicasts, so whatever may start ROS runs where there is nothing but loopback.
offline() { HF_HUB_OFFLINE=1 unshare -n sh -c 'ip link set lo up && exec "$@"' sh "$@"; }

apt_install() {
  dpkg -s "$@" > /dev/null 2>&1 && return
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" > /dev/null
}

# python_of 3.10: that interpreter, from pyenv, whose builds have the shared libpython that ROS needs.
python_of() { echo "$(pyenv prefix "$1")/bin/python"; }

# new_venv NAME PYTHON PIP_ARGUMENTS...
new_venv() {
  "$2" -m venv --clear "$WORK/$1"
  "$WORK/$1/bin/pip" install --quiet "${@:3}"
}
