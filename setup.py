from glob import glob
from xml.etree import ElementTree

from setuptools import find_packages, setup

NAME = "uq_perception"

setup(
    name=NAME,
    version=ElementTree.parse("package.xml").findtext("version"),
    description="Monocular metric depth with calibrated error bars, and sky and anomaly masks",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={
        NAME: [
            "*_model/*",
            "py.typed",
            "ros/*.xml",
            "tools/evaluate/report/*.yaml",
            "viz/templates/*",
        ]
    },
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", glob("launch/*.py")),
        (f"share/{NAME}/config", glob("config/*")),
    ],
    install_requires=[
        "av>=14.1",
        "jinja2>=3",
        "mcap>=1.1",
        "numpy>=1.21",
        "onnxruntime>=1.18",
        "onnxruntime!=1.21.*,!=1.22.*,!=1.23.*,!=1.24.*; platform_machine == 'aarch64'",
        "opencv-python-headless>=4.5",
        "pillow>=9",
        "pydantic>=2.7",
        "pyyaml>=5.4",
        "rosbags>=0.11.9,<0.12",
        "rosbags-image>=0.10.4,<0.11",
        "scipy>=1.8",
        "tqdm>=4.57",
    ],
    extras_require={
        "train": [
            "huggingface-hub",
            "onnx",
            "onnx-graphsurgeon>=0.6",
            "safetensors",
            "torch>=2.9,<2.14",
            "transformers>=5",
        ],
        "download": ["remotezip>=0.12"],
        "evaluate": ["imagecorruptions-imaug", "matplotlib", "scikit-learn"],
        "muad": ["OpenEXR>=3.3"],
        "ray": ["ray>=2.61"],
        "test": ["pytest"],
    },
    entry_points={
        "console_scripts": [
            f"uq-perception = {NAME}.cli.main:main",
            f"perception_node = {NAME}.ros.process:node_main",
            f"bag_player = {NAME}.tools.replay.player:player_main",
        ]
    },
    zip_safe=False,
)
