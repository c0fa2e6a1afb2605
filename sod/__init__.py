"""Salient object detection with EGLANet."""
