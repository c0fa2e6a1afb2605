"""The saliency networks by name, and their weights."""

from orsikit.zoo import Zoo

ZOO = Zoo("sod", "eglanet-lite", {"eglanet": "sod.nn.eglanet:EGLANet", "eglanet-lite": "sod.nn.lite:EGLANetLite"})
load_network = ZOO.load
load_predictor = ZOO.predictor
