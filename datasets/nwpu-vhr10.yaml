title: NWPU VHR-10
task: yolo_ext
credit: Cheng, Han, Zhou and Guo, ISPRS Journal of Photogrammetry and Remote Sensing 98, 2014. Research use only.
homepage: https://gcheng-nwpu.github.io/
images: [positive image set, negative image set]
labels: ground truth
# In the order of the label files' class numbers, which count from 1.
classes:
  - airplane
  - ship
  - storage tank
  - baseball diamond
  - tennis court
  - basketball court
  - ground track field
  - harbor
  - bridge
  - vehicle
small_classes: [airplane, ship, vehicle]
gsd: [0.08, 2.0]
# The ESF-MNet paper's 60/20/20, where the folder has no split lists.
val_share: 0.2
test_share: 0.2
