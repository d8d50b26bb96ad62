"""The documented meaning in plain Python, as slow and as obvious as it can be."""

import math
import unicodedata
from collections import Counter
from itertools import groupby, pairwise

import regex

DISTANCES = ("manhattan", "euclidean")
UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]")
SYLLABLE = regex.compile(r"[\p{Hangul_Syllable_Type=LV}\p{Hangul_Syllable_Type=LVT}]")
VARIANTS = str.maketrans("آأإٱىیےۓةۀہۂکς", "ااااييييههههكσ", "ـ")


def added(numbers):
    """Left to right. The built-in sum compensates for rounding from Python 3.12 on."""
    total = 0.0
    for number in numbers:
        total += number
    return total


def score(measure, a, b):
    """The score of two vectors, each a dict from index to weight."""
    both = [(a.get(index, 0.0), b.get(index, 0.0)) for index in sorted(a.keys() | b.keys())]
    if measure == "cosine":
        lengths = math.sqrt(added(x * x for x, _ in both)) * math.sqrt(added(y * y for _, y in both))
        value = added(x * y for x, y in both) / lengths
    elif measure == "jaccard":
        value = added(map(min, both)) / added(map(max, both))
    elif measure == "dice":
        value = 2 * len(a.keys() & b.keys()) / (len(a) + len(b))
    elif measure in ("dot", "bm25"):
        value = added(x * y for x, y in both)
    elif measure == "containment":
        value = added(map(min, both)) / added(x for x, _ in both)
    elif measure == "manhattan":
        value = added(abs(x - y) for x, y in both)
    else:
        value = math.sqrt(added((x - y) * (x - y) for x, y in both))
    return round(value * 1e12) / 1e12 if value * 1e12 < 2**53 else value


def filtered_by(group=None, across=None, before=None):
    """Whether one id may list another, given each filter's values by id."""
    return lambda a, b: (
        (not group or group[a] == group[b])
        and (not across or across[a] != across[b])
        and (not before or (None not in (before[a], before[b]) and before[b] < before[a]))
    )


def pairs(vectors, k=10, measure="cosine", threshold=None, others=None, groups=None, allows=None):
    """Sorted (id, neighbor_id, rank, score) for a dict from id to vector."""
    sign, found = (1 if measure in DISTANCES else -1), []
    allows = allows or filtered_by(groups)
    for own, a in vectors.items():
        scored = [
            (sign * score(measure, a, b), other)
            for other, b in (vectors if others is None else others).items()
            if a and b and (others is not None or other != own) and allows(own, other)
        ]
        listed = [
            each for each in scored if (sign > 0 or each[0]) and (threshold is None or each[0] <= sign * threshold)
        ]
        best = sorted(listed)[: None if k == "all" else k]
        found += [(own, other, rank, abs(value)) for rank, (value, other) in enumerate(best, 1)]
    return sorted(found)


def clusters(ids, links):
    """Sorted (id, cluster_id, size)."""
    members = {each: {each} for each in ids}
    for a, b, *_ in links:
        if members[a] is not members[b]:
            merged = members[a] | members[b]
            members.update(dict.fromkeys(merged, merged))
    return sorted((each, min(group), len(group)) for each, group in members.items())


def folded(text):
    text = regex.sub(r"(?<=[Α-ω])\p{M}+", "", unicodedata.normalize("NFD", text))
    return regex.sub(r"(?=\p{Mn})[\u0590-\u06ff]", "", unicodedata.normalize("NFC", text)).translate(VARIANTS)


def words(text, in_pairs=True, spelling="fold", punctuation="split"):
    def is_paired(character):
        return in_pairs and bool(UNSPACED.match(character) or (spelling == "fold" and SYLLABLE.match(character)))

    text = regex.sub("[\u200b™℠]", " ", text)
    text = "".join(each for each in text if unicodedata.category(each) != "Cf" and each != "\ufe0f")
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold().replace("i\u0307", "i"))
    text = folded(text) if spelling == "fold" else text
    text = regex.sub(r"[\p{P}\p{S}]", "", text) if punctuation == "drop" else text
    found = []
    for run in regex.findall(r"(?:[\p{L}\p{N}]\p{M}*)+", text):
        characters = regex.findall(r"\P{M}\p{M}*", run)
        for is_unspaced, part in groupby(characters, is_paired):
            part = list(part)
            found += [a + b for a, b in pairwise(part)] if is_unspaced and len(part) > 1 else ["".join(part)]
    return found


def textbook_vectors(texts):
    """For a dict from id to text: the terms in index order, and each id's vector."""
    counts = {key: Counter(words(text or "")) for key, text in texts.items()}
    df = Counter(term for each in counts.values() for term in each)
    terms = sorted(df, key=lambda term: (-df[term], term))
    index = {term: number for number, term in enumerate(terms)}
    return terms, {
        key: {
            index[term]: math.log10(n + 1) * math.log10(len(texts) / df[term])
            for term, n in each.items()
            if df[term] < len(texts)
        }
        for key, each in counts.items()
    }
