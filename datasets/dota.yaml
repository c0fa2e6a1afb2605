title: DOTA
task: yolo_ext
credit: Xia, Bai, Ding et al., CVPR 2018. Academic use only.
homepage: https://captain-whu.github.io/DOTA/
images: ["{split}/images"]
labels: "{split}/labelTxt"
# Version 1.0. Each label file states its own ground resolution.
classes:
  - plane
  - ship
  - storage-tank
  - baseball-diamond
  - tennis-court
  - basketball-court
  - ground-track-field
  - harbor
  - bridge
  - large-vehicle
  - small-vehicle
  - helicopter
  - roundabout
  - soccer-ball-field
  - swimming-pool
small_classes: [plane, helicopter, ship, small-vehicle, large-vehicle]
