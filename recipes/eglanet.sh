#!/bin/sh
# Trains the bundled `eglanet` in three runs under OUT, and writes OUT.safetensors.
# Usage: recipes/eglanet.sh EORSSD OUT [flags of sod.train]
# The bundled weights' runs were bounded by --minutes 42, 55 and 40, which gave these epochs.
set -eu
data=$1 out=$2 here=$(dirname "$0")
shift 2
train() { python -m sod.train --config "$here/eglanet.yaml" --data "$data" "$@"; }

train --out "$out/1" --model "$here/eglanet_stages.py:Stride8" --epochs 57 "$@"
train --out "$out/2" --model "$here/eglanet_stages.py:Stride4" --weights "$out/1" --epochs 35 --lr 2e-3 "$@"
train --out "$out/3" --model eglanet --weights "$out/2" --epochs 8.4 --lr 8e-4 --batch 8 "$@"
python -m sod.export --weights "$out/3" --out "$out.safetensors"
