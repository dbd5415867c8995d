# The runtime and the node on JetPack 6's stack, with no torch: Ubuntu 22.04's own versions.
set -euo pipefail
. .ci/common.sh

new_venv vehicle "$(python_of 3.10)" -r requirements/ros_wheels.txt numpy==1.21.5 \
  opencv-python-headless==4.5.4.60 pillow==9.0.1 scipy==1.8.0 pyyaml==6.0.1 tqdm==4.57.0 pytest==7.4.4
python=$WORK/vehicle/bin/python
make vehicle ROS_PYTHON="$python"
"$python" -c 'import cv2, numpy; assert (numpy.__version__, cv2.__version__) == ("1.21.5", "4.5.4")'
offline "$python" -m pytest -q -p no:cacheprovider test/geometry test/inference test/perception test/messages test/data test/node test/cli test/mining \
  -k 'not muad and not ranges_are_scaled'
