"""TensorFlow Lite models, as TensorFlow Lite Micro runs them."""
