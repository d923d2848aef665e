"""Rows that wait for one transaction."""

from collections import defaultdict
from typing import Any

Row = dict[str, Any]


class Batch:
    def __init__(self) -> None:
        self.new: defaultdict[str, list[Row]] = defaultdict(list)
        self.changes: defaultdict[str, dict[str, Row]] = defaultdict(dict)
        """To rows of earlier batches: by table, then by id."""
        self.erased: list[str] = []
        self._changeable: dict[tuple[str, str], Row] = {}

    def add_changeable(self, table: str, row: Row) -> None:
        """A second row with the same id starts the first one over."""
        if (table, row["id"]) in self._changeable:
            self._changeable[table, row["id"]].update(row)
        else:
            self.new[table].append(row)
            self._changeable[table, row["id"]] = row

    def change(self, table: str, id: str, **columns: Any) -> None:
        """Most rows change within their own batch, which saves the update."""
        row = self._changeable.get((table, id))
        if row is None:
            row = self.changes[table].setdefault(id, {"id": id})
        row.update(columns)
