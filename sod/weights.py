"""The saliency networks by name, and their weights."""

from orsikit.runtime.zoo import Zoo

ZOO = Zoo(
    "sod",
    "eglanet-lite",
    ("eglanet-timm", "eglanet-dual"),
    {
        "eglanet": "sod.nn.eglanet:EGLANet",
        "eglanet-lite": "sod.nn.lite:EGLANetLite",
        "eglanet-timm": "sod.nn.lite:EGLANetTimm",
        "eglanet-dual": "sod.nn.lite:EGLANetDual",
    },
    {
        "eglanet-lite": "The subject of an RGB picture: ships, aircraft, cars, buildings, islands, water (EORSSD)",
        "large": "The same, more accurate and slower. It downloads DINOv2-small (88 MB) once",
        "eglanet": "The same, by the paper's own network: less accurate and slower than the default",
    },
)
load_network = ZOO.load
load_predictor = ZOO.predictor
