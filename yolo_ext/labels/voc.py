"""Pascal VOC XML."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers import expat

from yolo_ext.labels.records import Findings, Labels, number, ordered
from yolo_ext.labels.text import Row, boxes_of, known_class


def read_voc(path: Path, text: str, classes: Sequence[str], findings: Findings) -> Labels:
    """One image's `<annotation>`. Coordinates are taken as written, without VOC's own offset of one pixel."""
    labels = Labels(path, path.stem)
    try:
        root, lines = _parse(text)
    except expat.ExpatError as error:
        findings.problems.append(f"{path}:{error.lineno}: not valid XML: {expat.ErrorString(error.code)}")
        return labels
    if root.tag != "annotation":
        findings.problems.append(f"{path}:{lines[root]}: expected Pascal VOC's <annotation>, found <{root.tag}>")
        return labels
    rows = []
    for element in root:
        try:
            if element.tag == "size":
                width, height = (number(element.findtext(side) or 0) for side in ("width", "height"))
                labels.size = (width, height) if width and height else None  # some tools write 0
            elif element.tag == "object":
                rows.append(_row(element, classes))
        except ValueError as error:
            findings.problems.append(f"{path}:{lines[element]}: {error}")
    labels.boxes = boxes_of(rows)
    return labels


def _row(element: ElementTree.Element, classes: Sequence[str]) -> Row:
    def field(name: str) -> str:
        if not (value := (element.findtext(name) or "").strip()):
            raise ValueError(f"the object has no <{name}>")
        return value

    corners = ordered(*(number(field(f"bndbox/{side}")) for side in ("xmin", "ymin", "xmax", "ymax")))
    difficult = (element.findtext("difficult") or "").strip().lower() in ("1", "true")
    return corners, known_class(field("name"), classes), 1, difficult


def _parse(text: str) -> tuple[ElementTree.Element, dict[ElementTree.Element, int]]:
    """The tree and each element's line, which ElementTree's own parser does not keep."""
    builder, parser, lines = ElementTree.TreeBuilder(), expat.ParserCreate(), {}

    def start(tag: str, attributes: dict[str, str]) -> None:
        lines[builder.start(tag, attributes)] = parser.CurrentLineNumber

    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, builder.end, builder.data
    parser.Parse(text, True)
    return builder.close(), lines
