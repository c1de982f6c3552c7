"""The patch tokens of DINOv2-small as a cloud, computed in ONNX Runtime."""

WEIGHTS_SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
