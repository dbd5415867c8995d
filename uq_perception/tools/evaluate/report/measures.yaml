# Every figure in a report: its key, its name on the page, and what it means.
d1: [Depth within 25 %, "The share of measured points whose depth is within a factor of 1.25 of the truth. Higher is better."]
d2: [Depth within 56 %, "As d1, for a factor of 1.25 squared."]
d3: [Depth within 95 %, "As d1, for a factor of 1.25 cubed."]
abs_rel: [Mean relative error, "The error over the true depth: 0.1 is 10 %. Lower is better."]
sq_rel: [Squared relative error, "The squared error over the true depth, in metres."]
rmse_m: [RMS error, "In metres. Far points weigh most."]
rmse_log: [RMS log error, "The same for the logarithm of depth, so that near and far weigh alike."]
log10: [Mean log error, "The mean size of the error in the base-10 logarithm of depth."]
silog: [Error of shape, "100 times the log error that is left once each frame's scale is taken out."]
median_scale: [Scale, "The typical depth over the truth. It should be 1; above that, things are nearer than stated."]
answered: [Answered, "The share of measured points that got a finite depth."]
coverage90: [Coverage, "The share of the truth inside the 90 % interval. Under 0.9, the model is too sure of itself."]
relative_width90: [Median width, "The 90 % interval's width over the depth. Narrower is better, while the coverage holds."]
mean_relative_width90: [Mean width, "The 90 % interval's width over the true depth. Narrower is better, while the coverage holds."]
uce_m2: [Calibration error, "How far the stated variance is from the squared error, in square metres. 0 is perfect."]
ause_rel: [Ranking of relative errors, "How far the error bar is from sorting the points by their real error. 0 is perfect."]
ause_rmse: [Ranking of errors in metres, "How far the error bar is from sorting the points by their error in metres. 0 is perfect."]
aurg_rel: [Gain on relative errors, "How much better than chance the error bar sorts the points. 0 is chance."]
aurg_rmse: [Gain on errors in metres, "The same for the error in metres."]
error_auroc: [Finding wrong points, "The chance that a point over 25 % off has a larger error bar than a good one. 0.5 is chance."]
objects: [Objects, "How many vehicles and people the node found that also had measured depth."]
object_median_error: [Error of an object's range, "The median, over the true range."]
object_coverage90: [Coverage of an object's range, "The share of objects whose true range is inside their 90 % interval."]
object_median_width90: [Width of an object's interval, "The median, over the range."]
sky_iou: [Sky, "The overlap of the sky mask with the labels, over their union. 1 is perfect."]
class_iou: [One class, "The overlap of a class with its labels, over their union. 1 is perfect."]
class_mean_iou: [Classes, "The mean over classes of their overlap with the labels. 1 is perfect."]
class_ece: [Calibration of class confidence, "The mean gap between the stated confidence and the share of right answers. 0 is perfect."]
anomaly_ap: [Finding anomalies, "The average precision of the anomaly score against the labels. 1 is perfect."]
anomaly_auroc: [Ranking of anomalies, "The chance that an anomalous pixel scores above a normal one. 0.5 is chance."]
anomaly_fpr95: [False anomalies, "The share of normal pixels flagged by a threshold that finds 95 % of the anomalous ones."]
anomaly_mask_recall: [Anomalies in the mask, "The share of labelled anomalous pixels that the mask flags."]
anomaly_share: [Flagged as anomalous, "The share of all pixels. On ordinary streets it should be near 0."]
novelty: [Novelty, "The frame's distance from the training data."]
epistemic: [Epistemic score, "DIDO's mean, from 0 where training gave evidence of depth to 1 where it gave none."]
unfamiliar: [Unfamiliar frames, "The share of frames that the model finds too strange to trust."]
trusted: [Trusted frames, "The share of frames in which the node found no fault."]

# The endings that a key may have, and what each adds to the name.
endings:
  _near: under 15 m
  _mid: 15 to 35 m
  _far: beyond 35 m
  _by_depth: with the depth in place of the error bar
  _by_row: with the image row in place of the error bar
  _by_flip: with a mirrored frame's disagreement in place of the error bar
