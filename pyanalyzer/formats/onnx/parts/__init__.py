"""Write a graph that works in parts as standard ONNX."""
