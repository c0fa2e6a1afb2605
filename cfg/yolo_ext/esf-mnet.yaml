# The paper's recipe: yolo train cfg=esf-mnet.yaml data=DIR/data.yaml
model: esf-mnet.yaml
imgsz: 640
epochs: 300
batch: 12
patience: 0 # every epoch runs

# The paper gives no more. These are Ultralytics' SGD settings, which do not change with the length of the run.
optimizer: SGD
lr0: 0.01
momentum: 0.937
weight_decay: 0.0005
