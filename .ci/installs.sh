# `predict` and `mine` with an exported model, from a wheel and from git, in a new venv elsewhere.
set -euo pipefail
. .ci/common.sh
root=$PWD
WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT

git clone --quiet . "$WORK/clone"
.venv/bin/pip wheel --quiet --no-deps --wheel-dir "$WORK" "$WORK/clone"
.venv/bin/python - "$WORK/frame.png" <<'PYTHON'
import sys, cv2
from uq_perception.tools.demo.street import open_street
cv2.imwrite(sys.argv[1], next(iter(open_street(1))).rgb[..., ::-1])
PYTHON
cd "$WORK"
new_venv user python3 "git+file://$root"
for source in git wheel; do
  [ "$source" = git ] || user/bin/pip install --quiet --force-reinstall --no-deps "$WORK"/*.whl
  rm -rf out mined
  offline user/bin/uq-perception mine frame.png --fov 81.6 --model "$UQ_MODEL" --out mined
  test "$(wc -l < mined/frames.csv)" = 2
  offline user/bin/uq-perception predict frame.png --fov 81.6 --model "$UQ_MODEL" --out out
  user/bin/python - <<'PYTHON'
import numpy
from uq_perception.model.folder import WEIGHTS, ModelFolder
ModelFolder().file(WEIGHTS)
assert 5 < numpy.load("out/000000_frame.npz")["depth"][-1, 400] < 8
PYTHON
done
