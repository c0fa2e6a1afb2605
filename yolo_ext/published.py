"""The ESF-MNet paper's figures (its Tables 1 to 3), in percent as it prints them."""

# Model: M parameters, GFLOPs, then P, R and mAP50 on DOTA, then on NWPU VHR-10.
ABLATION = {
    "yolov7.yaml": (37.2, 105.4, 78.3, 71.2, 74.9, 93.9, 84.7, 89.8),
    "yolov7-eacm.yaml": (37.3, 105.5, 80.1, 71.8, 76.2, 97.2, 87.2, 93.1),
    "yolov7-rfe.yaml": (38.5, 105.4, 79.7, 71.8, 75.7, 95.7, 87.3, 92.4),
    "yolov7-vovgscsp.yaml": (31.9, 91.6, 77.1, 71.4, 74.7, 92.6, 84.9, 89.5),
    "yolov7-carafe.yaml": (37.3, 105.5, 78.7, 71.3, 75.1, 93.6, 87.4, 90.7),
    "yolov7-head.yaml": (28.5, 124.2, 79.3, 70.8, 75.6, 92.6, 85.3, 91.0),
    "esf-mnet.yaml": (26.2, 94.7, 80.8, 74.3, 78.6, 95.8, 89.9, 94.3),
}
SMALL = "small classes"
# AP50 of YOLOv7, then of ESF-MNet.
BY_CLASS = {
    "DOTA": {
        "plane": (94.0, 95.5),
        "ship": (89.7, 92.3),
        "storage-tank": (78.6, 79.8),
        "baseball-diamond": (77.1, 82.8),
        "tennis-court": (95.3, 96.2),
        "basketball-court": (70.7, 76.2),
        "ground-track-field": (71.8, 76.2),
        "harbor": (85.8, 88.6),
        "bridge": (49.5, 56.3),
        "large-vehicle": (88.7, 91.5),
        "small-vehicle": (74.7, 78.1),
        "helicopter": (55.4, 59.8),
        "roundabout": (56.6, 62.9),
        "soccer-ball-field": (71.8, 72.5),
        "swimming-pool": (63.9, 71.0),
        SMALL: (80.5, 83.6),
    },
    "NWPU VHR-10": {
        "airplane": (99.5, 99.7),
        "ship": (95.1, 95.9),
        "storage tank": (94.2, 90.5),
        "baseball diamond": (98.5, 99.0),
        "tennis court": (99.4, 99.5),
        "basketball court": (86.8, 86.9),
        "ground track field": (99.5, 99.6),
        "harbor": (91.9, 96.1),
        "bridge": (61.1, 78.4),
        "vehicle": (71.5, 97.3),
        SMALL: (88.7, 97.6),
    },
}


def published_totals(model: str, title: str) -> dict[str, float]:
    """A row of the ablation. Its scores, as fractions, come only with one of the paper's two data sets."""
    if model not in ABLATION:
        return {}
    parameters, flops, *percents = ABLATION[model]
    scores = {"DOTA": percents[:3], "NWPU VHR-10": percents[3:]}.get(title, [])
    fractions = {key: round(value / 100, 3) for key, value in zip(("P", "R", "mAP50"), scores, strict=False)}
    return {"M params": parameters, "GFLOPs": flops, **fractions}


def published_classes(model: str, title: str) -> dict[str, float]:
    """AP50 by class, as fractions, for the two of our rows that the paper has."""
    if (column := {"yolov7.yaml": 0, "esf-mnet.yaml": 1}.get(model)) is None:
        return {}
    return {f"AP {name}": round(pair[column] / 100, 3) for name, pair in BY_CLASS.get(title, {}).items()}
