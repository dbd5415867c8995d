# Every parameter of the node, at its default. Copy this file and pass it as params_file:=...
/**:
  ros__parameters:
    # A folder written by `uq-perception export` or `fit`, or `fast`. Empty: the default model,
    # which is prepared on the first start and needs torch and a network for that.
    model: ""
    # auto, tensorrt, cpu or torch. Only auto ever falls back to another.
    backend: auto

    # raw subscribes to `image`; compressed to `image/compressed`.
    image_transport: raw
    # true: the image is rectified, and camera_info's P describes it.
    # false: it is raw, and the node rectifies it with K, D and R.
    rectified: true
    # A calibration file (a path or a file:// URL) to use in place of the camera_info topic.
    camera_info_url: ""
    # An image of the input's size, white where the vehicle itself is in view.
    bonnet_mask: ""

    # The mount. Depth is only as good as these. With no height and no speed, a frame is trusted
    # only once cars or people have given the scale.
    # Metres from the road up to the camera; 0 if unknown.
    camera_height: 0.0
    # Degrees, positive looking down; .nan if unknown.
    camera_pitch: .nan
    # Degrees, positive with the camera's right side down; .nan if unknown.
    camera_roll: .nan
    # Or take all three from TF: a frame whose z = 0 is the road, such as base_footprint.
    base_frame: ""
    # Without TF: the camera's place in base_frame, for the scan and the grid. Metres ahead and to
    # the left, and degrees to the left. Once the yaw is set, TF is not asked for the mount either.
    camera_x: 0.0
    camera_y: 0.0
    camera_yaw: .nan
    # The node measures its mount while driving, and keeps it in this file.
    self_calibration_file: ""

    # The clouds' fields. xyzrgb: with colour and uncertainty. xyzirc: Autoware's PointXYZIRC.
    point_type: xyzrgb
    # Of the depth topic. 32FC1: metres. 16UC1: millimetres, and 0 for sky or past 65.5 m.
    depth_encoding: 32FC1

    # Probability that the truth lies between depth_lower and depth_upper: 0.5 to 0.99.
    confidence: 0.9
    # Size of the outputs relative to the input: 0.05 to 1.
    output_scale: 1.0
    # A frame is not trusted, and ~/stop goes true, this many seconds after its stamp.
    max_frame_age: 1.0
    # true: a flat pavement or verge counts as free space, as the road does.
    roadside_is_free: false
    # What counts as an obstacle: metres above the road, and out to what range.
    obstacle_min_height: 0.25
    obstacle_max_height: 3.0
    obstacle_range: 40.0
    # Seconds for which a low obstacle that has passed under the picture's edge is still published.
    blind_zone_memory: 30.0
    # false leaves the node unconfigured, for a lifecycle manager. The node makes no bond, so Nav2's
    # needs to be one of its own, with bond_timeout: 0.0.
    autostart: true
