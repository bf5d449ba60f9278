"""One-hop ONNX and int8 TFLite files."""
