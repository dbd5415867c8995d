# What Xuanlong Yu's thesis reports for BTS, a net that learnt from KITTI's 23,000 training frames.
eigen:
  d1: 0.955
  d2: 0.993
  d3: 0.998
  abs_rel: 0.060
  sq_rel: 0.249
  rmse_m: 2.798
  rmse_log: 0.096
  log10: 0.027
  # SLURP's own table has sums over 20 steps, of 1.68 and 4.36.
  ause_rmse: 0.084
  ause_rel: 0.218
  error_auroc: 0.895

# From severity 0 to 5, for the Laplace head on a shared encoder. These are not normalised.
severities:
  AUSE-REL: [0.013, 0.018, 0.022, 0.031, 0.051, 0.066]
  AUSE-RMSE: [0.205, 0.332, 0.464, 0.749, 1.430, 2.157]
  AURG-REL: [0.023, 0.032, 0.039, 0.049, 0.056, 0.061]
  AURG-RMSE: [1.869, 2.365, 2.777, 3.289, 3.767, 4.098]
  AUROC: [0.895]

# For DIDO on a shared encoder.
sky:
  AUROC: [0.999, 0.999, 0.999, 0.997, 0.995, 0.990]
  AUPR: [0.990, 0.989, 0.988, 0.981, 0.972, 0.961]
  Sky-All: [0.018, 0.018, 0.018, 0.020, 0.022, 0.026]

rooms:
  AUROC: [0.984]
  AUPR: [0.994]
