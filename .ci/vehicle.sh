# The runtime and the node on JetPack 6's stack, with no torch.
set -euo pipefail
. .ci/common.sh

python=$WORK/vehicle/bin/python
"$python" -c 'import cv2, numpy; assert (numpy.__version__, cv2.__version__) == ("1.21.5", "4.5.4")'
offline "$python" -m pytest -q -p no:cacheprovider test/geometry test/inference test/perception test/messages test/data test/node test/cli test/mining \
  -k 'not muad and not ranges_are_scaled'
