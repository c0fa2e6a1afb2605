"""Box labels as users have them: NWPU, DOTA, YOLO, Pascal VOC, COCO, vector files and label rasters."""
