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
      # This holds for your other layers too. A finer one works, and costs more time.
      resolution: 0.2
      camera_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        # Nav2 tests heights in the odometry's frame, so any real limit would fail on a hill. The
        # node has already chosen by its own obstacle_min_height and obstacle_max_height.
        min_obstacle_height: -10000.0
        max_obstacle_height: 10000.0
        observation_sources: camera_obstacles camera_free_space
        camera_obstacles:
          topic: /uq_perception/obstacles
          data_type: PointCloud2
          marking: true
          clearing: false
          min_obstacle_height: -10000.0
          max_obstacle_height: 10000.0
          obstacle_max_range: 25.0
          # The costmap stops being current when this topic is silent for this many seconds, as it
          # is while the camera is blind or frozen.
          expected_update_rate: 1.0
        camera_free_space:
          topic: /uq_perception/free_space
          data_type: PointCloud2
          marking: false
          clearing: true
          min_obstacle_height: -10000.0
          max_obstacle_height: 10000.0
          # Rays also clear the road under the picture. What is too low to show there stays
          # marked, as the node remembers it.
          raytrace_min_range: 0.0
          raytrace_max_range: 25.0
