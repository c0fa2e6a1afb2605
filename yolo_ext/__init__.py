"""Small-object detection: ESF-MNet inside stock Ultralytics."""
