"""An optional kernel in C for processors with AVX2. Without it, the ONNX graphs do all the work."""
