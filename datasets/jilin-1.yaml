title: Jilin-1 cropland change
task: changedet
credit: The Jilin-1 satellites' cropland change data set, under its publisher's terms.
homepage: https://www.jl1mall.com/store/ResourceCenter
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
