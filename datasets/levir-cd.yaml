title: LEVIR-CD
task: changedet
credit: Chen and Shi, Remote Sensing, 2020. Academic use only.
homepage: https://justchenhao.github.io/LEVIR/
images: ["{split}/A", "{split}/B"]
labels: "{split}/label"
classes: [unchanged, building change]
gsd: [0.5, 0.5]
