# Merge into your Nav2 parameters, and add camera_layer to your own `plugins`, before the inflation:
#   plugins: [voxel_layer, camera_layer, inflation_layer]
# That list is not set here, as it would replace yours. Nav2's defaults for a source (LaserScan,
# 2.5 m of range and a maximum obstacle height of 0) would discard every point of a camera.
local_costmap:
  local_costmap:
    ros__parameters:
      # The window is centred on the vehicle. In the 3 m one of Nav2's example, a car's camera sees
      # no road at all. Width and height must be whole numbers.
      rolling_window: true
      width: 54
      height: 54
      resolution: 0.2
      camera_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        max_obstacle_height: 4.0
        min_obstacle_height: -2.0
        observation_sources: camera_obstacles camera_free_space
        camera_obstacles:
          topic: /uq_perception/obstacles
          data_type: PointCloud2
          marking: true
          clearing: false
          # The node has removed the road. Anomalies lie on it, so nothing is too low.
          min_obstacle_height: -2.0
          max_obstacle_height: 4.0
          obstacle_max_range: 25.0
          # The costmap stops being current when this topic is silent for this many seconds, as it
          # is while the camera is blind or frozen.
          expected_update_rate: 1.0
        camera_free_space:
          topic: /uq_perception/free_space
          data_type: PointCloud2
          marking: false
          clearing: true
          min_obstacle_height: -2.0
          max_obstacle_height: 1.0
          # The road nearer than this is below the image, so it is never cleared. Set it to
          # camera height x fy / (image height - cy); this is KITTI's.
          raytrace_min_range: 5.9
          raytrace_max_range: 25.0
