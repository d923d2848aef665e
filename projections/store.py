"""Writes the DuckDB file. Rows and the position they reach are committed together."""

import fcntl
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import duckdb

from contracts.envelope import ERASED
from projections import database, terms
from projections.batch import Batch, Row
from projections.database import among, as_json, literal

_COPY_A_TEXT = ("triggers", "decisions", "mandates", "tickets", "effects")

# BM25's weight of a term in a text, as hundredths, with a usual length of 30 terms.
# In order, terms are stored as runs, which a search can skip.
_POSTINGS = """
INSERT INTO store.postings
SELECT hash(term) >> 32, number, ceil(220 * count(*) / (count(*) + 0.3 + 0.03 * length))
FROM (
    SELECT number, unnest(terms) AS term, len(terms) AS length
    FROM (
        SELECT each.number, string_split(each.terms, ' ') AS terms
        FROM unnest(from_json(?, '[{"number": "BIGINT", "terms": "VARCHAR"}]')) AS batch(each)
    )
)
GROUP BY term, number, length
ORDER BY 1, 2
"""


class Position(NamedTuple):
    seq: int = 0
    subject: str = ""
    digest: str = ""
    """Of the event at `seq`. If the log has another there, it is not the same log."""
    text_seq: int = 0


def _remove(file: Path) -> None:
    for each in (Path(f"{file}.wal"), file):
        each.unlink(missing_ok=True)


class Store:
    """Use it from one thread at a time."""

    connection: database.Connection

    def __init__(self, file: Path) -> None:
        """A file that is damaged or from other code is started afresh: the log has it all."""
        self._file = file
        self.position = Position()
        self.unscrubbed = False
        """Whether the file may still hold the bytes of an erased text."""
        # DuckDB's own lock lapses while the file is replaced, and holds only between processes.
        self._lock = file.with_suffix(".lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _remove(self._draft)
            if not self._resume():
                self._create()
        except (BlockingIOError, database.InUse):
            self._lock.close()
            raise database.InUse from None
        self._types: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for table, column, kind in self.connection.execute(
            "SELECT table_name, column_name, data_type FROM duckdb_columns() "
            "WHERE schema_name = 'store'"
        ).fetchall():
            self._types[table][column] = kind

    def close(self) -> None:
        self.connection.close()
        self._lock.close()

    def clear(self) -> None:
        self.connection.close()
        self._create()

    def write(self, batch: Batch, texts: list[Row], position: Position) -> None:
        """The texts that the batch names must be among these, or written already."""
        self.connection.begin()
        try:
            self._insert("texts", texts, "ANTI JOIN store.erased USING (id)")
            self._fill_in_texts(batch)
            for table, rows in batch.new.items():
                self._insert(table, rows)
            for table, changes in batch.changes.items():
                self._update(table, list(changes.values()))
            unscrubbed = self._erase(batch.erased) or self.unscrubbed
            self.connection.execute(
                "UPDATE store.position "
                "SET seq = ?, subject = ?, digest = ?, text_seq = ?, unscrubbed = ?",
                (*position, unscrubbed),
            )
        except BaseException:
            self.connection.rollback()
            raise
        self.connection.commit()
        self.position, self.unscrubbed = position, unscrubbed

    def scrub(self) -> None:
        """Copies what is left into a new file: DuckDB leaves deleted rows where they lay."""
        self.connection.close()
        with database.scratch() as copier:
            copier.execute(
                f"ATTACH {literal(str(self._file))} AS worn;"
                f"ATTACH {literal(str(self._draft))} AS fresh;"
                "COPY FROM DATABASE worn TO fresh;"
                "UPDATE fresh.store.position SET unscrubbed = false;"
                "CHECKPOINT worn; CHECKPOINT fresh"
            )
        self._draft.replace(self._file)
        self.connection = database.connect(self._file)
        self.unscrubbed = False

    @property
    def _draft(self) -> Path:
        return self._file.with_suffix(".draft")

    def _resume(self) -> bool:
        try:
            self.connection = database.connect(self._file)
        except (duckdb.IOException, duckdb.SerializationException, duckdb.InternalException):
            return False
        try:
            found = self.connection.execute(
                "SELECT unscrubbed, seq, subject, digest, text_seq FROM store.position "
                "WHERE code = ?",
                [database.code_version()],
            ).fetchone()
        except duckdb.Error:
            found = None
        if found is None:
            self.connection.close()
            return False
        self.unscrubbed, self.position = found[0], Position(*found[1:])
        return True

    def _create(self) -> None:
        _remove(self._file)
        self.position, self.unscrubbed = Position(), False
        self.connection = database.connect(self._file)
        self.connection.execute(f"BEGIN; {database.definitions()}")
        self.connection.execute(
            "INSERT INTO store.position VALUES (?, ?, ?, ?, ?, false)",
            (database.code_version(), *self.position),
        )
        self.connection.commit()

    def _fill_in_texts(self, batch: Batch) -> None:
        copying = [row for t in _COPY_A_TEXT for row in batch.new.get(t, ()) if row.get("text_id")]
        documents = batch.new.get("documents", [])
        texts = database.texts(self.connection, (row["text_id"] for row in copying + documents))
        for row in copying:
            row["text"] = texts.get(row["text_id"], ERASED)
        indexed = [
            {"number": row["number"], "terms": " ".join(terms.of_text(texts[row["text_id"]]))}
            for row in documents
            if row["text_id"] in texts
        ]
        if indexed:
            self.connection.execute(_POSTINGS, [as_json(indexed)])

    def _arriving(self, table: str, columns: tuple[str, ...]) -> str:
        """Reads rows from one JSON parameter. An empty string, or a time of 0, becomes NULL."""
        shape, values = {}, []
        for name in columns:
            shape[name], value = self._types[table][name], f'each."{name}"'
            if shape[name] == "TIMESTAMP":
                shape[name], value = "DOUBLE", f"make_timestamp((nullif({value}, 0) * 1e6)::BIGINT)"
            elif shape[name] == "VARCHAR":
                value = f"nullif({value}, '')"
            values.append(f'{value} AS "{name}"')
        source = f"unnest(from_json(?, {literal(as_json([shape]))})) AS batch(each)"
        return f"(SELECT {', '.join(values)} FROM {source}) AS arriving"

    def _insert(self, table: str, rows: list[Row], but: str = "") -> None:
        if rows:
            source = self._arriving(table, tuple(self._types[table]))
            self.connection.execute(
                f"INSERT INTO store.{table} SELECT * FROM {source} {but}", [as_json(rows)]
            )

    def _update(self, table: str, changes: list[Row]) -> None:
        by_columns: defaultdict[tuple[str, ...], list[Row]] = defaultdict(list)
        for change in changes:
            by_columns[tuple(sorted(change))].append(change)
        for columns, rows in by_columns.items():
            settings = ", ".join(f'"{c}" = arriving."{c}"' for c in columns if c != "id")
            self.connection.execute(
                f"UPDATE store.{table} AS stored SET {settings} "
                f"FROM {self._arriving(table, columns)} WHERE stored.id = arriving.id",
                [as_json(rows)],
            )

    def _erase(self, text_ids: list[str]) -> bool:
        """Returns whether any of them was here."""
        if not text_ids:
            return False
        # Remembered, since a delivery that comes again stores its text under the same id.
        self._insert("erased", [{"id": each} for each in text_ids])
        named, parameters = among("text_id", text_ids)
        for table in _COPY_A_TEXT:
            sql = f"UPDATE store.{table} SET text = '{ERASED}' WHERE {named}"
            self.connection.execute(sql, parameters)
        self.connection.execute(
            "DELETE FROM store.postings "
            f"WHERE document IN (SELECT number FROM store.documents WHERE {named})",
            parameters,
        )
        named, parameters = among("id", text_ids)
        deleted = self.connection.execute(f"DELETE FROM store.texts WHERE {named}", parameters)
        return deleted.fetchall() != [(0,)]
