-- A `text` beside a `text_id` is a copy, kept so that a page of rows needs no join.
CREATE SCHEMA store;

CREATE TABLE store.position (
    code VARCHAR, seq BIGINT, subject VARCHAR, digest VARCHAR, text_seq BIGINT, unscrubbed BOOLEAN
);

CREATE TABLE store.events (
    seq BIGINT, id VARCHAR, time TIMESTAMP, writer VARCHAR, kind VARCHAR, cause VARCHAR,
    ticket VARCHAR, body JSON
);
CREATE INDEX events_by_id ON store.events (id);

CREATE TABLE store.texts (id VARCHAR, text VARCHAR);
CREATE INDEX texts_by_id ON store.texts (id);

CREATE TABLE store.erased (id VARCHAR);

-- The event that names a text or blob, whose walls are then the text's too.
CREATE TABLE store.owners (id VARCHAR, owner VARCHAR);
CREATE INDEX owners_by_id ON store.owners (id);

CREATE TABLE store.triggers (
    seq BIGINT, id VARCHAR, time TIMESTAMP, source VARCHAR, thread VARCHAR, audience VARCHAR,
    repo VARCHAR, what VARCHAR, actor VARCHAR, outsider BOOLEAN, addressed VARCHAR, link VARCHAR,
    page VARCHAR, text_id VARCHAR, text VARCHAR, disposition VARCHAR, recalled BOOLEAN
);
CREATE INDEX triggers_by_id ON store.triggers (id);
CREATE INDEX triggers_by_thread ON store.triggers (thread);
CREATE INDEX triggers_by_page ON store.triggers (page);

CREATE TABLE store.decisions (
    seq BIGINT, id VARCHAR, time TIMESTAMP, trigger VARCHAR, action VARCHAR, ticket VARCHAR,
    rule VARCHAR, text_id VARCHAR, text VARCHAR, call VARCHAR, policy_version VARCHAR,
    mark VARCHAR
);
CREATE INDEX decisions_by_trigger ON store.decisions (trigger);

CREATE TABLE store.deliveries (
    seq BIGINT, decision VARCHAR, time TIMESTAMP, ticket VARCHAR, role VARCHAR, trigger VARCHAR
);
CREATE INDEX deliveries_by_ticket ON store.deliveries (ticket);

CREATE TABLE store.mandates (
    id VARCHAR, time TIMESTAMP, ticket VARCHAR, decision VARCHAR, requester VARCHAR,
    strength VARCHAR, rules VARCHAR[], policy_version VARCHAR, text_id VARCHAR, text VARCHAR
);

CREATE TABLE store.tickets (
    seq BIGINT, id VARCHAR, asked TIMESTAMP, opened TIMESTAMP, decision VARCHAR, repo VARCHAR,
    branch VARCHAR,
    requester VARCHAR, strength VARCHAR, thread VARCHAR, outsider BOOLEAN, text_id VARCHAR,
    text VARCHAR, stage VARCHAR, why VARCHAR, since TIMESTAMP, pull_request VARCHAR,
    pull_thread VARCHAR,
    rounds INTEGER, runner VARCHAR, cost DOUBLE, reported_directly BOOLEAN, state JSON
);
CREATE INDEX tickets_by_id ON store.tickets (id);

CREATE TABLE store.effects (
    seq BIGINT, id VARCHAR, time TIMESTAMP, dispatch VARCHAR, kind VARCHAR, ticket VARCHAR,
    thread VARCHAR, purpose VARCHAR, lead VARCHAR, text_id VARCHAR, text VARCHAR, notes VARCHAR,
    state VARCHAR, attempts INTEGER, settled TIMESTAMP
);
CREATE INDEX effects_by_id ON store.effects (id);
CREATE INDEX effects_by_ticket ON store.effects (ticket);
CREATE INDEX effects_by_thread ON store.effects (thread);

CREATE TABLE store.calls (
    seq BIGINT, id VARCHAR, time TIMESTAMP, role VARCHAR, ticket VARCHAR, repo VARCHAR,
    model VARCHAR, input_tokens BIGINT, cached_tokens BIGINT, output_tokens BIGINT, cost DOUBLE,
    seconds DOUBLE, error VARCHAR
);

-- The search index. A document is one text; a hit names its `id`.
CREATE TABLE store.documents (
    number BIGINT, id VARCHAR, kind VARCHAR, time TIMESTAMP, thread VARCHAR, ticket VARCHAR,
    repo VARCHAR, audience VARCHAR, outsider BOOLEAN, text_id VARCHAR, recalled BOOLEAN
);
CREATE INDEX documents_by_number ON store.documents (number);
CREATE TABLE store.postings (term UINTEGER, document BIGINT, weight UTINYINT);
