# `predict` and `mine` from a git URL and from a wheel, in a new venv elsewhere.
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
unset PYTHONPATH

predict() {
  rm -rf out
  offline user/bin/uq-perception predict frame.png --fov 81.6 --out out "$@"
  user/bin/python - <<'PYTHON'
import sys, numpy
from uq_perception.model.folder import WEIGHTS, ModelFolder
assert ModelFolder().file(WEIGHTS).is_relative_to(sys.prefix)
assert 5 < numpy.load("out/000000_frame.npz")["depth"][-1, 400] < 8
PYTHON
}
packages_of() { "$1/bin/python" -c 'import site; print(site.getsitepackages()[0])'; }

step "from git, with no extras and an exported model"
new_venv user "$root/.venv/bin/python" "git+file://$root"
offline user/bin/uq-perception mine frame.png --fov 81.6 --model "$UQ_MODEL" --out mined
test "$(wc -l < mined/frames.csv)" = 2
predict --model "$UQ_MODEL"

# The default weights need the [train] extra, whose packages .venv lends. The cache starts empty,
# so the first run exports them. The second finds that graph, if its own manifest is the same.
step "from git, with the default weights"
packages_of "$root/.venv" > "$(packages_of user)/train.pth"
export UQ_CACHE=$WORK/cache
predict

step "from a wheel, with the default weights"
user/bin/pip install --quiet --force-reinstall --no-deps "$WORK"/*.whl
predict
