"""The parts of `OnnxEvaluator`, which gives simplifying what it needs to know of ONNX."""
