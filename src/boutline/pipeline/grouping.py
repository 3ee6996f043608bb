"""Deciding which recordings are held out together."""

from collections.abc import Sequence

from boutline.core.errors import InputError, refuse_all
from boutline.core.recording import Recording, Spellings
from boutline.core.wording import some
from boutline.formats.table import column_key


def groups_by(column: str, recordings: Sequence[Recording]) -> list[str]:
    """Return each recording's value in a column, with one spelling for each value."""
    tables = [
        {column_key(heading): value for heading, value in each.columns.items()}
        | {"file": each.name, "recording": each.name, "group": each.group}
        for each in recordings
    ]
    key = column_key(column)
    if not any(key in table for table in tables):
        raise InputError(
            f'There is no column "{column}" to group by; there is {some(tables[0], 12)}. '
            "Add it to a recordings table (`boutline scan` writes one), and give that as FOOTAGE."
        )
    refuse_all(
        [
            f'"{each.name}" is labelled but has no {column}. Fill it in, in the recordings table.'
            for each, table in zip(recordings, tables, strict=True)
            if not table.get(key)
        ]
    )
    return list(map(Spellings(), (table[key] for table in tables)))


def join_copies(groups: Sequence[str], fingerprints: Sequence[Sequence[str]]) -> list[str]:
    """Make one group of any that hold the same file, or each would train on the other's test."""
    leader = {group: group for group in groups}

    def root(group: str) -> str:
        while leader[group] != group:
            leader[group] = group = leader[leader[group]]
        return group

    holder: dict[str, str] = {}
    for group, own in zip(groups, fingerprints, strict=True):
        for fingerprint in own:
            leader[root(group)] = root(holder.setdefault(fingerprint, group))
    return [root(group) for group in groups]
