# Merge into your Nav2 parameters. Nav2's own defaults (LaserScan, 2.5 m of range and a maximum
# obstacle height of 0) would discard every point of a camera.
local_costmap:
  local_costmap:
    ros__parameters:
      plugins: [camera_layer, inflation_layer]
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
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
