# Merge into your Nav2 parameters, and put your rig's namespace before /obstacles. docs/navigation.md has the reasons.
local_costmap:
  local_costmap:
    ros__parameters:
      plugins: [stereo_layer, inflation_layer]
      stereo_layer:
        plugin: nav2_costmap_2d::VoxelLayer
        origin_z: -0.1
        z_resolution: 0.1
        z_voxels: 16
        max_obstacle_height: 1.5
        observation_sources: stereo_marks stereo_clears
        stereo_marks:
          topic: /obstacles
          data_type: PointCloud2
          marking: true
          clearing: false
          min_obstacle_height: 0.1
          max_obstacle_height: 1.5
          obstacle_max_range: 3.0
          expected_update_rate: 0.5  # seconds; the costmap is not current while the rig is blind
        # Rays end at measured points, the floor's too. Space without a trusted point behind it stays as it was.
        stereo_clears:
          topic: /obstacles/trusted
          data_type: PointCloud2
          marking: false
          clearing: true
          min_obstacle_height: -0.1
          max_obstacle_height: 3.0
          raytrace_max_range: 3.5
          expected_update_rate: 0.5
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer

collision_monitor:
  ros__parameters:
    source_timeout: 0.5  # from Jazzy on, the robot stops when the cloud is this old
    polygons: [approach]
    approach:
      type: polygon
      action_type: approach
      footprint_topic: /local_costmap/published_footprint
      time_before_collision: 1.5
      min_points: 3  # Humble calls it max_points
    observation_sources: [stereo]
    stereo:
      type: pointcloud
      topic: /obstacles
      min_height: 0.1
      max_height: 1.5
