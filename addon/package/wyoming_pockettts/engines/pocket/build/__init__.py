"""Builds ONNX graphs from the weights. It runs in a child process, whose memory comes back."""
