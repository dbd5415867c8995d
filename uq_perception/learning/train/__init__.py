"""Training, calibration and ONNX export."""
