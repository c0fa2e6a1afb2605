"""The change networks by name, and their weights."""

from orsikit.zoo import Zoo

ZOO = Zoo(
    "changedet",
    "fca-ef-lite",
    {
        "fca-ef-lite": "changedet.nn.lite:FCAEFLite",
        "fca-ef-tiny": "changedet.nn.fca_ef:tiny",
        "fca-ef-base": "changedet.nn.fca_ef:base",
        "fca-ef-big": "changedet.nn.fca_ef:big",
        "fc-ef": "changedet.nn.baselines:FCEF",
        "fc-siam-diff": "changedet.nn.baselines:FCSiamDiff",
    },
)
load_network = ZOO.load
load_predictor = ZOO.predictor
