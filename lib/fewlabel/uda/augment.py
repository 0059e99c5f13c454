"""UDA's quick way of altering a text without changing its class: replacing its dullest words."""

from collections import Counter
from collections.abc import Sequence

import numpy as np


def replacement_chances(tfidf: np.ndarray, share: float) -> np.ndarray:
    """Each word's chance of being replaced: 0 for the text's most telling word, and `share` on average."""
    dullness = tfidf.max() - tfidf
    return np.minimum(share * dullness / dullness.mean(), 1) if dullness.any() else dullness


def replace_dull_words(texts: Sequence[str], share: float, seed: int = 0) -> list[str]:
    """Swap words of low TF-IDF for words drawn from all the texts, among which keywords are the least likely."""
    split = [text.split() for text in texts]
    documents = Counter(word for words in split for word in {each.casefold() for each in words})
    counts = Counter(word.casefold() for words in split for word in words)
    vocabulary = sorted(counts)
    idf = {word: np.log(len(texts) / documents[word]) for word in vocabulary}
    keyness = np.array([counts[word] * idf[word] for word in vocabulary])
    edges = np.cumsum(keyness.max(initial=0) - keyness + 1e-9)
    random, altered = np.random.RandomState(seed), []
    for words in split:
        if words:
            within = Counter(word.casefold() for word in words)
            tfidf = np.array([within[word.casefold()] * idf[word.casefold()] for word in words])
            for place in np.flatnonzero(random.rand(len(words)) < replacement_chances(tfidf, share)):
                words[place] = vocabulary[np.searchsorted(edges, random.rand() * edges[-1])]
        altered.append(" ".join(words))
    return altered
