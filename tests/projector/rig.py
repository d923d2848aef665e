"""A store that is fed straight from a `History`, with no broker."""

import msgspec

from contracts.cards import Query
from contracts.evolve import evolve
from contracts.oversight import Erased
from contracts.state import State
from projections.query import Reading
from projections.recall import recall
from projections.rows import Projection
from projections.search import search
from projections.store import Position, Store
from tests.bench.history import History


class Rig:
    def __init__(self, file):
        self.history = History()
        self.store = Store(file)
        self._state = State()

    def project(self, events_a_batch=10**9):
        history = self.history
        texts = [{"id": name, "text": text} for name, text in history.texts.items()]
        for start in range(0, len(history.events), events_a_batch):
            projection, seq = Projection(), self.store.position.seq
            for event in history.events[start : start + events_a_batch]:
                projection.add(seq := seq + 1, event, evolve(self._state, event))
            self.store.write(projection.finish(), texts, Position(seq))
            texts = []
        history.events, history.texts = [], {}

    def erase(self, *texts):
        self.history.add("operator", Erased(id=f"erased-{self.history.count}", texts=texts))

    def recall(self, name, walls=None, offset=0):
        self.project()
        return recall(self.store.connection, name, walls, offset)

    def search(self, words, walls=None, limit=10):
        self.project()
        return search(self.store.connection, words, walls, limit)

    def found(self, words, walls=None):
        return [hit.id for hit in self.search(words, walls)]

    def rows(self, sql, **options):
        self.project()
        reading = Reading(self.store.connection, Query(sql, **options))
        try:
            return reading.page()[0].rows
        finally:
            reading.close()

    def views(self):
        return {
            view: self.rows(f"FROM {view} ORDER BY ALL") for (view,) in self.rows("SHOW TABLES")
        }


def linked(card, relation):
    return [link.id for link in card.links if link.relation == relation]


def spelled(value):
    return msgspec.json.encode(value).decode()
