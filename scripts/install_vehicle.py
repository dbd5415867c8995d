"""Install what rosdep cannot, for the interpreter that runs this file."""

import ctypes
import ctypes.util
import os
import platform
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

REQUIREMENTS = Path(__file__).parent.parent / "requirements"
FROM_ROSDEP = ("numpy", "cv2", "PIL", "scipy", "yaml", "tqdm")


def pip_install(*arguments: str) -> None:
    where = ["--user"] if sys.prefix == sys.base_prefix else []
    command = [sys.executable, "-m", "pip", "install", "--no-deps", *where, *arguments]
    # Ubuntu 24.04 guards even the user's own site-packages.
    if subprocess.call(command, env=os.environ | {"PIP_BREAK_SYSTEM_PACKAGES": "1"}):
        sys.exit("pip failed")


def cuda_major() -> int:
    """That the driver supports; 0 without one."""
    version = ctypes.c_int(0)
    if library := ctypes.util.find_library("cuda"):
        ctypes.CDLL(library).cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000


def has_tensorrt() -> bool:
    return bool(find_spec("tensorrt") or find_spec("tensorrt_rtx"))


def install_bindings(major: int) -> None:
    pip_install(f"cuda-bindings=={major}.*", "cuda-pathfinder==1.*")


def for_vehicle() -> None:
    if missing := [name for name in FROM_ROSDEP if not find_spec(name)]:
        sys.exit(f"{sys.executable} lacks {', '.join(missing)}: run `rosdep install` first")
    pip_install("-r", f"{REQUIREMENTS}/vehicle.txt", "-c", f"{REQUIREMENTS}/constraints.txt")
    if not (major := cuda_major()):
        print("No NVIDIA driver found: the node will run on the CPU.")
        return
    install_bindings(major)
    if not has_tensorrt():
        print("TensorRT is not installed: see docs/deployment.md.")


def for_gpu_trial() -> None:
    """What `make gpu` adds to .venv. It stops here without a GPU, as its tests would only skip."""
    if not (major := cuda_major()):
        sys.exit("make gpu: no NVIDIA driver found")
    if not (find_spec("cuda") and find_spec("cuda.bindings")):
        install_bindings(major)
    if not has_tensorrt():
        if platform.machine() != "x86_64":
            sys.exit("make gpu: source ROS 2 first, so that .venv sees JetPack's TensorRT")
        pip_install(*(f"tensorrt-rtx-cu{major}{part}" for part in ("", "-libs", "-bindings")))


if __name__ == "__main__":
    for_gpu_trial() if sys.argv[1:] == ["--gpu-trial"] else for_vehicle()
