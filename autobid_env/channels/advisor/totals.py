"""Find the rows and the channels of a spend report that are sums of others."""

import re
from collections.abc import Sequence

import numpy as np

from autobid_env.utils.types import Array

SPEND, OUTCOME, ROW_COUNT = range(3)

_TOTAL_WORDS = (
    "(?:grand |sub-?)?totals?|gesamt(?:summe|ergebnis)?|summe|totale|totaal|totaux|итого|всего"
    "|合计|总计|合計|総計|총계"
)
TOTAL_WORD = rf"(?i)(?:^|[^a-z])(?:{_TOTAL_WORDS})(?:$|[^a-z])"
"""A pattern for Arrow that finds a word for a total in a cell."""
GOOGLE_TOTAL = (
    rf"(?i)^(?:{_TOTAL_WORDS})\pZ?: ?(?:account|konto|cuenta|conta|compte|search|display|video"
    "|shopping|performance max|demand gen|discovery|app|smart|local|hotel|experiments"
    "|(?:.* )?(?:campaigns|kampagnen|campagnes|campañas|campanhas|ad groups)(?: .*)?)$"
)
"""A pattern for Arrow that matches the totals of Google Ads, which may cover unlisted rows."""
PIVOT_TOTAL = rf"(?i)^(?:{_TOTAL_WORDS}|all)$"
SUMMARY_ROW = re.compile(
    rf'^"?©|^\W*({_TOTAL_WORDS})\s*([:,;\t"]|$)|[,;\t]"?({_TOTAL_WORDS})\W*$', re.I
)
"""Matches a copyright line, or one whose first or last cell labels it as a total, as in GA4."""

_TOTAL_NAME = re.compile(rf"({_TOTAL_WORDS})( ?[:(].*)?", re.I)
_MAY_BE_TOTAL = re.compile(rf"\b({_TOTAL_WORDS}|all|overall|sum)\b", re.I)
_TARGETING_PHRASE = re.compile(
    r"\ball\W+(?!channel|campaign|platform|source|account|media|paid|ads|traffic)\w", re.I
)
"""Matches "all" in a campaign's name, as in "All Products", as opposed to "All channels"."""
_SUBTOTAL = re.compile(r"^(sub-?)?total\W+|\W+(sub-?)?total\W*$")


def find_sum_rows(spends: Array, is_candidate: Array, groupings: Sequence[Array]) -> Array:
    """Return a mask of the candidate rows whose spend is a sum of rows that are not candidates.

    The sum is over all those rows, or over the candidate's group. Each of `groupings` has one
    group index per row.
    """
    is_sum = np.zeros_like(is_candidate)
    for groups in [np.zeros(len(spends), int), *groupings]:
        sums = np.bincount(groups, spends * ~is_candidate)[groups]
        is_sum |= is_candidate & (sums > 0) & np.isclose(spends, sums, rtol=1e-3, atol=0.05)
    return is_sum


def find_total_channels(source: str, names: list[str], sums: Array) -> Array:
    """Return a mask of the channels that are sums of others.

    `sums` has shape (3, channels, dates), with axis 0 indexed by SPEND, OUTCOME and ROW_COUNT.
    """
    index_by_name = {name.casefold(): j for j, name in enumerate(names)}
    parent_indices = {
        j: index_by_name.get(_SUBTOTAL.sub("", key), j) for key, j in index_by_name.items()
    }
    parent_indices = {
        j: parent_index for j, parent_index in parent_indices.items() if parent_index != j
    }
    is_total = np.array(
        [j in parent_indices or bool(_TOTAL_NAME.fullmatch(n)) for j, n in enumerate(names)]
    )
    named_totals = np.flatnonzero(is_total).tolist()
    while matches := _find_sum_of_other_channels(source, names, sums, ~is_total):
        is_total[matches] = True
    overall_sums = sums[:, ~is_total].sum(axis=1)
    mismatched = [
        j
        for j in named_totals
        if not _matches_sum(
            "total", sums[:, j], sums[:, parent_indices[j]] if j in parent_indices else overall_sums
        )
    ]
    if mismatched := mismatched or _find_suspected_totals(names, sums, ~is_total):
        raise ValueError(
            f"{source}: {names[mismatched[0]]!r} is named like a total, but is not the sum of the "
            "others. Delete its rows or, if it is a channel, rename it"
        )
    return is_total


def _find_sum_of_other_channels(
    source: str, names: list[str], sums: Array, is_channel: Array
) -> list[int]:
    overall_sums = sums[:, is_channel].sum(axis=1)
    matches = [
        j
        for j in np.flatnonzero(is_channel).tolist()
        if sums[SPEND, j].any() and _matches_sum(names[j], sums[:, j], overall_sums - sums[:, j])
    ]
    named_matches = [j for j in matches if _MAY_BE_TOTAL.search(names[j])]
    # Equal figures alone are no evidence for two channels, or for spends without conversions.
    has_several_parts = np.count_nonzero(sums[SPEND, is_channel].any(axis=1)) > 2
    matches = named_matches or [j for j in matches if has_several_parts and sums[OUTCOME, j].any()]
    if len(matches) > 1:
        raise ValueError(
            f"{source}: {names[matches[0]]!r} and {names[matches[1]]!r} have the same figures, so "
            "one may be a total. Delete its rows"
        )
    return matches


def _find_suspected_totals(names: list[str], sums: Array, is_channel: Array) -> list[int]:
    """Return the channels that may be a monthly total, or a total that includes unlisted ones."""
    suspects = is_channel & [
        bool(_MAY_BE_TOTAL.search(_TARGETING_PHRASE.sub("", name))) for name in names
    ]
    others = sums[SPEND, is_channel & ~suspects].sum(axis=0)
    return [
        j
        for j in np.flatnonzero(suspects).tolist()
        if others.any() and (sums[SPEND, j] > others)[sums[ROW_COUNT, j] > 0].all()
    ]


def _matches_sum(name: str, channel_values: Array, others: Array) -> bool:
    """Return whether a channel equals `others` up to rounding, per date or summed over dates."""
    # A total may deduplicate conversions, so only spend is compared if `name` suggests a total.
    compared_stats, dates = (
        slice(1 if _MAY_BE_TOTAL.search(name) else 2),
        channel_values[ROW_COUNT] > 0,
    )
    candidates = [others[compared_stats, dates]]
    if dates.sum() == 1:
        candidates.append(others[compared_stats].sum(axis=1, keepdims=True))
    return any(
        np.allclose(channel_values[compared_stats, dates], candidate, rtol=0.01, atol=0.05)
        for candidate in candidates
    )
