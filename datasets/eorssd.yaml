title: EORSSD
task: sod
credit: Zhang, Cong, Li et al., IEEE Transactions on Image Processing 30, 2021. Citation requested; no licence stated.
homepage: https://github.com/rmcong/EORSSD-dataset
images: ["{split}-images"]
labels: "{split}-labels"
classes: [background, object]
