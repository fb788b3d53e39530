"""The built-in inference functions for ONNX operators."""
