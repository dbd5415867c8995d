# The runtime and the node on JetPack 6's stack, with no torch.
set -euo pipefail
. .ci/common.sh

python=$WORK/vehicle/bin/python
"$python" -c 'import cv2, numpy; assert (numpy.__version__, cv2.__version__) == ("1.21.5", "4.5.4")'
# Of the node's tests, those that compute. launch.sh runs the others on Humble.
export UQ_MAY_SKIP="gpu autoware torch tensorrt evaluate download ray tf vision_msgs cv_bridge sensor_msgs_py $NO_DATA"
offline "$python" -m pytest -q -p no:cacheprovider --durations 5 test/{core,depth,odometry,geometry,model,inference,pipeline,objects,planning,io,cli,tools/mine} \
  test/ros/test_{outputs,cameras,odometry,planner}.py test/tools/replay/test_recordings.py \
  -k 'not muad'
