"""The tables as they will be once the rows that wait are committed.

A commit takes several times as long as a recall, and a worker recalls right after an event.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import asdict

from contracts.envelope import ERASED
from projections import database
from projections.batch import Batch, Row
from projections.database import Connection, among
from projections.tables import TABLES


class Unwritten(NamedTuple):
    batches: Sequence[Batch] = ()
    """In order. None may erase a text: that has to be committed first."""
    texts: Mapping[str, str] = {}


class Lookup:
    def __init__(self, connection: Connection, unwritten: Unwritten) -> None:
        """The connection must be in a transaction, if anyone writes meanwhile."""
        self._connection = connection
        self._batches, self._texts = unwritten
        if self._batches:
            [(committed,)] = connection.execute("SELECT seq FROM store.position").fetchall()
            self._batches = [batch for batch in self._batches if batch.seq > committed]

    def find(self, table: str, column: str, values: Collection[str], of: str = "*") -> list[Row]:
        """The rows with one of these values in that column. `of` must include it, and any `id`."""
        changed_to_it = {
            id
            for batch in self._batches
            for id, change in batch.changes.get(table, {}).items()
            if change.get(column) in values
        }
        rows = self._select(table, column, values, of)
        rows += self._select(table, "id", changed_to_it - {row.get("id") for row in rows}, of)
        rows = self._updated(table, rows, column, values, changed_to_it)
        return [row for row in rows if row[column] in values]

    def latest(self, table: str, thread: str, of: str, *, before: int, most: int) -> list[Row]:
        """A thread's last triggers or messages before that place in the log, in no order."""
        wanted = f"seq < {before}" + (" AND kind = 'post'" if table == "effects" else "")
        # The index finds the stretch of the log, and only that is read.
        sql = f"SELECT max(seq, {most}) FILTER ({wanted}) FROM store.{table} WHERE thread = ?"
        [(seqs,)] = self._connection.execute(sql, [thread]).fetchall()
        rows = []
        if seqs:
            stretch = f"seq BETWEEN {min(seqs)} AND {max(seqs)} AND {wanted} AND thread = ?"
            sql = f"SELECT {of} FROM store.{table} WHERE {stretch}"
            rows = database.select(self._connection, sql, thread)
        rows = self._updated(table, rows, "thread", [thread])
        rows = [row for row in rows if row["seq"] < before and row.get("kind", "post") == "post"]
        return sorted(rows, key=lambda row: row["seq"])[-most:]

    def any_trigger(self, thread: str, of: str) -> list[Row]:
        """At most one."""
        sql = f"SELECT {of} FROM store.triggers WHERE thread = ? LIMIT 1"
        rows = database.select(self._connection, sql, thread)
        return self._updated("triggers", rows, "thread", [thread])[:1]

    def thread_ending(self, ending: str) -> str:
        sql = "SELECT thread FROM store.triggers WHERE ends_with(thread, ?) LIMIT 1"
        threads = [thread for (thread,) in self._connection.execute(sql, [ending]).fetchall()]
        threads += [row.thread for batch in self._batches for row in batch.new("triggers")]
        return next((thread for thread in threads if thread.endswith(ending)), "")

    def texts(self, text_ids: Iterable[str | None]) -> dict[str, str]:
        """Those that are still there."""
        wanted = set(filter(None, text_ids))
        waiting = {each: self._texts[each] for each in wanted if each in self._texts}
        found = database.texts(self._connection, wanted - waiting.keys())
        for row in self._select("erased", "id", waiting, "id"):
            waiting.pop(row["id"], None)
        return found | waiting

    def _select(self, table: str, column: str, values: Collection[str], of: str) -> list[Row]:
        if not values:
            return []
        condition, parameters = among(column, list(values))
        sql = f"SELECT {of} FROM store.{table} WHERE {condition}"
        return database.select(self._connection, sql, *parameters)

    def _updated(
        self,
        table: str,
        rows: list[Row],
        column: str,
        values: Collection[str],
        also: Collection[str] = (),
    ) -> list[Row]:
        """Does to committed rows what the commits will. It adds the new ones that have one of the
        values in that column, or `also` one of these ids."""
        for batch in self._batches:
            started_over = batch.changeable.get(table, {})
            rows = [row for row in rows if row.get("id") not in started_over]
            rows += [
                asdict(new)
                for new in batch.new(table)
                if getattr(new, column) in values or (also and new.id in also)
            ]
            if changes := batch.changes.get(table):
                rows = [row | changes.get(row["id"], {}) for row in rows]
        if self._batches and TABLES[table].copies_text:
            lacking = [row for row in rows if "text_id" in row and "text" not in row]
            texts = self.texts(row["text_id"] for row in lacking)
            for row in lacking:
                row["text"] = row["text_id"] and texts.get(row["text_id"], ERASED)
        return rows
