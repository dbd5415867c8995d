# The form that camera_info_url and --camera-info take, as ROS's camera_calibration writes it.
# This is a rectified camera of KITTI's size and field of view.
image_width: 1242
image_height: 375
camera_name: example
camera_matrix: {rows: 3, cols: 3, data: [721.5, 0, 609.6, 0, 721.5, 172.9, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [0, 0, 0, 0, 0]}
rectification_matrix: {rows: 3, cols: 3, data: [1, 0, 0, 0, 1, 0, 0, 0, 1]}
projection_matrix: {rows: 3, cols: 4, data: [721.5, 0, 609.6, 0, 0, 721.5, 172.9, 0, 0, 0, 1, 0]}
