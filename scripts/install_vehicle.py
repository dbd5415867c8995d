"""Install what rosdep cannot, for the interpreter that runs this file."""

import ctypes
import ctypes.util
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

REQUIREMENTS = Path(__file__).parent.parent / "requirements"
FROM_ROSDEP = ("numpy", "cv2", "PIL", "yaml", "tqdm")


def pip_install(*arguments: str) -> None:
    where = ["--user"] if sys.prefix == sys.base_prefix else []
    command = [sys.executable, "-m", "pip", "install", "--no-deps", *where, *arguments]
    # Ubuntu 24.04 guards even the user's own site-packages.
    if subprocess.call(command, env=os.environ | {"PIP_BREAK_SYSTEM_PACKAGES": "1"}):
        sys.exit("make vehicle: pip failed")


def cuda_major() -> int:
    """That the driver supports; 0 without one."""
    version = ctypes.c_int(0)
    if library := ctypes.util.find_library("cuda"):
        ctypes.CDLL(library).cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000


if __name__ == "__main__":
    if missing := [name for name in FROM_ROSDEP if not find_spec(name)]:
        sys.exit(f"{sys.executable} lacks {', '.join(missing)}: run `rosdep install` first")
    pip_install("-r", f"{REQUIREMENTS}/vehicle.txt", "-c", f"{REQUIREMENTS}/constraints.txt")
    if not (major := cuda_major()):
        print("No NVIDIA driver found: the node will run on the CPU.")
        sys.exit()
    pip_install(f"cuda-bindings=={major}.*", "cuda-pathfinder==1.*")
    if not (find_spec("tensorrt") or find_spec("tensorrt_rtx")):
        print("TensorRT is not installed: see docs/deployment.md.")
