"""One calibration, in each form that users hold."""

CLEAN = """image_width: 640
image_height: 480
camera_matrix: {rows: 3, cols: 3, data: [440, 0, 305, 0, 437, 243, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.36, 0.11, 1e-3, 0, 0]}
projection_matrix: {rows: 3, cols: 4, data: [393, 0, 322, 0, 0, 393, 241, 0, 0, 0, 1, 0]}
"""
ECHOED = """header: {frame_id: camera}
height: 480
width: 640
distortion_model: "plumb_bob"
D: [-0.36, 0.11, 0.001, 0.0, 0.0]
K: [440.0, 0.0, 305.0, 0.0, 437.0, 243.0, 0.0, 0.0, 1.0]
P: [393.0, 0.0, 322.0, 0.0, 0.0, 393.0, 241.0, 0.0, 0.0, 0.0, 1.0, 0.0]
binning_x: 0
roi: {x_offset: 0, y_offset: 0, height: 0, width: 0, do_rectify: False}
---
"""
INI = """# oST version 5.0 parameters
[image]
width
640
height
480
[stereo/left]
camera matrix
440.0 0 305
0 437 243
0 0 1
distortion
-0.36 0.11 0.001 0 0
rectification
1 0 0
0 1 0
0 0 1
projection
393 0 322 0
0 393 241 0
0 0 1 0
"""
KALIBR = """cam0:
  cam_overlaps: []
  camera_model: pinhole
  distortion_coeffs: [-0.36, 0.11, 0.001, 0.0]
  distortion_model: radtan
  intrinsics: [440, 437, 305, 243]
  resolution: [640, 480]
  rostopic: /stereo/left/image
"""
