PYTHON ?= python3
# The interpreter of the sourced ROS, which is the one that `ros2 run` uses.
ROS_PYTHON ?= $(or $(shell ros2=$$(command -v ros2) && sed -n '1s/^\x23! *//p' "$$ros2"),$(PYTHON))

SOURCED := $(and $(ROS_DISTRO),$(AMENT_PREFIX_PATH))
PIP := .venv/bin/python -m pip install --quiet --no-compile -c requirements/constraints.txt
READY := .venv/ready-$(if $(SOURCED),$(ROS_DISTRO),wheels)

# Each loads torch and the model, so more would ask for too much memory. ARGS="-n 0" runs serially.
WORKERS := -n logical --maxprocesses 4 --dist worksteal

# Through the environment, so that the shell never parses a path.
override INPUT := $(value INPUT)
override KITTI := $(value KITTI)
override MUAD := $(value MUAD)
override MODEL := $(value MODEL)
export INPUT KITTI MUAD MODEL

.PHONY: demo test replay-test gpu venv vehicle

demo: $(READY)
	.venv/bin/python -m uq_perception demo $${INPUT:+"$$INPUT"} $(ARGS)

# A sourced ROS brings pytest plug-ins that need an older pytest.
test: $(READY)
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 .venv/bin/python -m pytest -p xdist $(WORKERS) $(ARGS)

replay-test: $(READY)
	.venv/bin/python scripts/replay_test.py $${KITTI:+--kitti "$$KITTI"} $${MUAD:+--muad "$$MUAD"} $(ARGS)

# With an exported model it needs only what `make vehicle` has installed, and no torch.
ifeq ($(MODEL),)
gpu: $(READY)
	.venv/bin/python scripts/install_vehicle.py --gpu-trial
	.venv/bin/python scripts/gpu_report.py $(ARGS)
else
gpu:
	UQ_MODEL=$$MODEL $(ROS_PYTHON) scripts/gpu_report.py $(ARGS)
endif

venv: $(READY)

vehicle:
	$(ROS_PYTHON) scripts/install_vehicle.py $(ARGS)

$(READY): $(wildcard requirements/*.txt) setup.py
	@echo "Setting up .venv; the first time takes a few minutes."
	$(if $(wildcard .venv/ready-*),$(if $(wildcard $@),,rm -r .venv))
	test -d .venv || $(if $(SOURCED),$(ROS_PYTHON) -m venv --system-site-packages,$(PYTHON) -m venv) .venv
	$(PIP) -r requirements/dev.txt $(if $(SOURCED),,-r requirements/ros_wheels.txt)
	$(PIP) --no-deps -r requirements/no_deps.txt
	$(PIP) --no-deps --no-build-isolation --use-pep517 --editable .
	@# pip would compile on one core, and also what is never imported: minutes more. Some of
	@# torch's files are for a later Python, and fail.
	.venv/bin/python -m compileall -qq -j0 -x '/tests/|/transformers/models/' .venv/lib || true
	touch $@
