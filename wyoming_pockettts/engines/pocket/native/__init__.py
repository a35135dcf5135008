"""An optional kernel in C. Without it, the ONNX graphs do all the work."""
