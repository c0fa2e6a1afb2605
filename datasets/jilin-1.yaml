title: Jilin-1 cropland change
task: changedet
credit: Chang Guang Satellite Technology, Jilin-1 cropland change detection contest. Under the contest's terms.
homepage: https://www.jl1mall.com/contest
images: ["{split}/pre", "{split}/post"]
labels: "{split}/label"
classes:
  - unchanged
  - cropland to road
  - cropland to forest or grass
  - cropland to building
  - cropland to other
  - road to cropland
  - forest or grass to cropland
  - building to cropland
  - other to cropland
# The published test folder has no labels, so the FCA-EF paper splits the 6,000 training pairs 6:2:2.
val_share: 0.2
test_share: 0.2
