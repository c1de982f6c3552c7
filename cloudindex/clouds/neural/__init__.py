"""The patch tokens of DINOv2-small as a cloud, computed in ONNX Runtime."""
