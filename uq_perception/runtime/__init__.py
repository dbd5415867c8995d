"""Camera geometry, model folders and inference. NumPy and OpenCV; torch only on demand."""
