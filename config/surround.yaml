# Six cameras, for surround.launch.py. Copy this file and pass it as params_file:=...
/**:
  ros__parameters:
    cameras: [front, front_left, front_right, rear_left, rear_right, rear]

    # Any parameter of perception.yaml. All cameras take these values...
    model: fast
    output_scale: 0.5

    # ...unless they have their own. With TF, one `base_frame` above replaces all these mounts.
    front: {camera_height: 1.5, camera_pitch: 0.0, output_scale: 1.0}
    front_left: {camera_height: 1.5, camera_pitch: 0.0}
    front_right: {camera_height: 1.5, camera_pitch: 0.0}
    rear_left: {camera_height: 1.55, camera_pitch: 0.0}
    rear_right: {camera_height: 1.55, camera_pitch: 0.0}
    rear: {camera_height: 1.55, camera_pitch: 2.0}
