# Lets navigation through only while the camera is trusted:
#   ros2 run twist_mux twist_mux --ros-args --params-file twist_mux.yaml -r cmd_vel_out:=cmd_vel
# A lock mutes commands, and sends no zero speed. So the base must stop by itself when commands
# cease, as diff_drive_controller does after its cmd_vel_timeout.
twist_mux:
  ros__parameters:
    topics:
      # Remap the last stage of Nav2 to publish here.
      navigation:
        topic: cmd_vel_navigation
        timeout: 0.5
        priority: 10
      # Above the lock, so that a person can still drive while the node calibrates.
      joystick:
        topic: cmd_vel_joystick
        timeout: 0.5
        priority: 100
    locks:
      # A rig needs one for each camera, such as /uq_perception/front/stop.
      camera:
        topic: /uq_perception/stop
        # Silence locks too, which covers a node that has died or not started.
        timeout: 0.5
        priority: 50
