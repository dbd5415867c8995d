"""Install what rosdep cannot, for the interpreter that runs this file."""

import argparse
import ctypes
import ctypes.util
import os
import platform
import re
import subprocess
import sys
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

REQUIREMENTS = Path(__file__).parent.parent / "requirements"
FROM_ROSDEP = ("numpy", "cv2", "PIL", "scipy", "yaml", "tqdm")
BINDINGS = {12: "12.9.10", 13: "13.5.1"}  # by the CUDA version of the driver
OPEN_THE_GPU = """
import sys
from uq_perception.errors import PerceptionError
from uq_perception.inference.backends import cuda, tensorrt_build
try:
    name = cuda.gpu_name()
    tensorrt_build.open_runtime()
except PerceptionError as error:
    sys.exit(str(error))
print(f"TensorRT has opened {name}.")
"""


def pip_succeeds(*arguments: str) -> bool:
    where = ["--user"] if sys.prefix == sys.base_prefix else []
    command = [sys.executable, "-m", "pip", "install", "--no-deps", *where, *arguments]
    # Ubuntu 24.04 guards even the user's own site-packages.
    return not subprocess.call(command, env=os.environ | {"PIP_BREAK_SYSTEM_PACKAGES": "1"})


def pip_install(*arguments: str) -> None:
    if not pip_succeeds(*arguments):
        sys.exit("pip failed")


def installed(name: str) -> tuple[int, ...]:
    """Returns a package's version, or () where it is missing."""
    try:
        return tuple(map(int, re.findall(r"\d+", version(name))))
    except PackageNotFoundError:
        return ()


def cuda_major() -> int:
    """That the driver supports; 0 without one."""
    driver = ctypes.c_int(0)
    if library := ctypes.util.find_library("cuda"):
        ctypes.CDLL(library).cuDriverGetVersion(ctypes.byref(driver))
    return driver.value // 1000


def has_tensorrt() -> bool:
    return bool(find_spec("tensorrt") or find_spec("tensorrt_rtx"))


def install_bindings(major: int) -> None:
    """Those that torch brings may be too new for the driver, and then find no GPU."""
    if installed("cuda-bindings")[:1] != (major,):
        pinned = BINDINGS.get(major, f"{major}.*")
        pip_install(f"cuda-bindings=={pinned}", "cuda-pathfinder==1.*")


def install_onnx() -> None:
    """It mends the graphs of older model folders. These releases suit Ubuntu 22.04's NumPy."""
    if not installed("onnx"):
        pip_install("onnx==1.17.0" if sys.version_info < (3, 13) else "onnx==1.20.0")
    if installed("protobuf") < (3, 20, 2):
        pip_install("protobuf==3.20.3")  # the last that loads code made for the system's


def for_vehicle(cuda_of_target: int | None) -> None:
    """With `cuda_of_target`, it installs for another machine, and so does not open the GPU."""
    if missing := [name for name in FROM_ROSDEP if not find_spec(name)]:
        sys.exit(f"{sys.executable} lacks {', '.join(missing)}: run `rosdep install` first")
    pip_install("-r", f"{REQUIREMENTS}/vehicle.txt", "-c", f"{REQUIREMENTS}/constraints.txt")
    install_onnx()
    if not (major := cuda_of_target or cuda_major()):
        print("No NVIDIA driver found: the node will run on the CPU.")
        return
    install_bindings(major)
    if not cuda_of_target:  # in a new process, which sees what was just installed
        sys.exit(subprocess.call([sys.executable, "-c", OPEN_THE_GPU], cwd=REQUIREMENTS.parent))


def for_gpu_trial() -> None:
    """What `make gpu` adds to .venv. It stops here without a GPU, as its tests would only skip."""
    if not (major := cuda_major()):
        sys.exit("make gpu: no NVIDIA driver found")
    install_bindings(major)
    if not has_tensorrt():
        if platform.machine() != "x86_64":
            sys.exit("make gpu: on a Jetson, install nvidia-jetpack and give MODEL=FOLDER")
        # TensorRT-RTX does not support data-centre GPUs, nor this network on Turing.
        for name in ("tensorrt", "tensorrt-rtx"):
            if pip_succeeds(*(f"{name}-cu{major}{part}" for part in ("", "-libs", "-bindings"))):
                return
        sys.exit("make gpu: neither tensorrt nor tensorrt-rtx could be installed")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu-trial", action="store_true", help="add what `make gpu` needs")
    parser.add_argument("--cuda", type=int, help="the major version, in a container's build")
    arguments = parser.parse_args()
    for_gpu_trial() if arguments.gpu_trial else for_vehicle(arguments.cuda)
