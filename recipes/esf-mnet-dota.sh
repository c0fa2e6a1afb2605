#!/usr/bin/env bash
# Repeat the training of esf-mnet-dota.pt: recipes/esf-mnet-dota.sh ISAID TANKS NWPU CLCD OUT [yolo arguments]
# The first and third runs are for a GPU, the third for one with bfloat16. The second goes on at a low rate on one core.
set -euo pipefail
isaid=$1 tanks=$2 nwpu=$3 clcd=$4 out=$5
shift 5

python "$(dirname "$0")/detector_tiles.py" --isaid "$isaid" --tanks "$tanks" --nwpu "$nwpu" --clcd "$clcd" --out "$out/data"
both=(cfg=esf-mnet-dota.yaml data="$out/data/data.yaml" val=False)
yolo train "${both[@]}" pretrained=esf-mnet-lite.pt epochs=4 save_dir="$out/first" "$@"
yolo train "${both[@]}" pretrained="$out/first/weights/last.pt" batch=8 nbs=16 freeze=7 lr0=0.0005 warmup_epochs=0.01 \
    mosaic=0.25 copy_paste=0.3 "scale=[0.65,1.45]" cache=False time=2 save_dir="$out/second" "$@"
yolo train "${both[@]}" pretrained="$out/second/weights/last.pt" epochs=11 batch=96 nbs=96 copy_paste=0.15 \
    amp=bf16 compile=reduce-overhead workers=14 save_dir="$out/run" "$@"
python -m yolo_ext.publish "$out/run" --size 640 --threshold 0.35 --finest 0.18 --upright-squares --out "$out/esf-mnet-dota.pt"
