"""The text that a browser would show for some HTML. Style sheets are not applied, and scripts are not run."""

import re
from collections import Counter
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode


def _tags(names: str) -> frozenset[str]:
    return frozenset(names.split())


_UNSEEN = _tags(
    "audio canvas datalist desc head iframe metadata noembed noframes noscript rp script style template title video"
)
_PREFORMATTED = _tags("listing plaintext pre textarea xmp")
_BLOCKS = _PREFORMATTED | _tags(
    "address article aside blockquote caption center dd details dialog dir div dl dt fieldset figcaption figure "
    "footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li main menu nav ol p search section summary table tr ul"
)
_BOXES = _tags("button img input option select td text th")  # These stand in a line, but apart from their neighbours.
_GAPS = {"br": "\n"} | dict.fromkeys(_BOXES, " ") | dict.fromkeys(_BLOCKS, "\n\n")
_NEVER_PILE_UP = _tags(  # These are void or close themselves, or are tables, past which the parser does not look.
    "area base br col dd dt embed hr img input li link meta option p source table tbody td th tr track wbr"
)

_MOST_DEPTH = 512
_FEW_TAGS = 4096
_HIDING_STYLE = re.compile(r"(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*(?:hidden|collapse))", re.IGNORECASE)
_MAY_HIDE = re.compile("hidden|none|collapse", re.IGNORECASE)
_TAG = re.compile(
    r"<!--.*?(?:-->|\Z)|<(?P<raw>script|style|textarea)\b.*?(?:</(?P=raw)|\Z)|<(?P<end>/?)(?P<name>[a-z][\w:-]*+)[^<>]*+>",
    re.IGNORECASE | re.DOTALL,
)
_WHITE_SPACE = re.compile("[ \t\n\r\f]+")
_SPACES = re.compile("  +")
_LINE_BREAK = re.compile(" ?\n ?")
_BLANK_LINES = re.compile("\n\n\n+")


def visible_text(html: str) -> str:
    """A page's or a fragment's text, with a blank line between blocks and a line break for each `br`."""
    root = LexborHTMLParser(_flattened(html) if html.count("<") > _FEW_TAGS else html, scripting=True).root
    text = _SPACES.sub(" ", "".join(_pieces(root))) if root else ""
    return _BLANK_LINES.sub("\n\n", _LINE_BREAK.sub("\n", text)).strip()


def _pieces(root: LexborNode) -> Iterator[str]:
    """Texts and the gaps between them, in order. A stack stands in for recursion, which a deep page would exhaust."""
    pending: list[tuple[LexborNode | str, bool]] = [(root, False)]
    while pending:
        node, is_preformatted = pending.pop()
        if isinstance(node, str):
            yield node
        elif node.is_text_node:
            text = node.text_content or ""
            yield text if is_preformatted else _WHITE_SPACE.sub(" ", text)
        elif node.is_element_node and not _is_hidden(node):
            tag = node.tag or ""
            yield (gap := _GAPS.get(tag, ""))
            if tag != "br":
                pending.append((gap, False))
            children = reversed(list(node.iter(include_text=True)))
            pending += [(child, is_preformatted or tag in _PREFORMATTED) for child in children]


def _is_hidden(element: LexborNode) -> bool:
    attributes = element.attributes
    is_closed_dialog = element.tag == "dialog" and "open" not in attributes
    is_styled_away = bool(_HIDING_STYLE.search(attributes.get("style") or ""))
    return element.tag in _UNSEEN or "hidden" in attributes or is_closed_dialog or is_styled_away


def _flattened(html: str) -> str:
    """HTML in which the tags that lie too deep give way to the gaps that they make, unless they may hide text.

    For most tags the standard's parser looks through all open elements, which takes quadratic time on a deep page.
    """
    opened: list[tuple[str, bool]] = []  # Each open element's name, and whether its tags stay.
    open_counts = Counter[str]()

    def replacement(tag: re.Match[str]) -> str:
        name, stays = (tag["name"] or "").lower(), True
        if name and name not in _NEVER_PILE_UP and not tag["end"]:
            stays = len(opened) < _MOST_DEPTH or name in _UNSEEN or bool(_MAY_HIDE.search(tag[0]))
            opened.append((name, stays))
            open_counts[name] += 1
        elif open_counts[name]:
            closed = None
            while closed != name:
                closed, stays = opened.pop()
                open_counts[closed] -= 1
        return tag[0] if stays else "<hr>" if name in _BLOCKS else _GAPS.get(name, "")

    return _TAG.sub(replacement, html)
