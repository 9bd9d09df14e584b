-- Format 1. Never edit it: add a step to MIGRATIONS in database.py.
CREATE TABLE organiser_keys (
    hash TEXT PRIMARY KEY,
    expires REAL  -- a link expires; the key that a browser gets for it does not
);
CREATE TABLE address (url TEXT NOT NULL);  -- one row: where the folder was last served
INSERT INTO address VALUES ('');
CREATE TABLE projects (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    source TEXT NOT NULL,
    target TEXT NOT NULL,
    guidelines TEXT NOT NULL,
    is_offensive INTEGER NOT NULL,
    salt TEXT NOT NULL,
    notes TEXT NOT NULL,  -- what was read from the corpus, and what was not
    round INTEGER NOT NULL DEFAULT 1,
    is_closed INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE people (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    project INTEGER NOT NULL REFERENCES projects ON DELETE CASCADE,
    slug TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    salt TEXT NOT NULL,
    key_hash TEXT,
    state TEXT NOT NULL DEFAULT 'active',  -- or left, revoked
    has_agreed INTEGER NOT NULL DEFAULT 0,
    UNIQUE (project, name)
);
CREATE TABLE chunks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    project INTEGER NOT NULL REFERENCES projects ON DELETE CASCADE,
    number INTEGER NOT NULL,
    step TEXT NOT NULL DEFAULT 'translate',  -- then evaluate, decide
    translator INTEGER,
    evaluator INTEGER,
    message TEXT NOT NULL DEFAULT '',
    turn INTEGER NOT NULL DEFAULT 0,  -- counts changes, so that an old page cannot undo one
    UNIQUE (project, number)
);
CREATE TABLE items (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    project INTEGER NOT NULL REFERENCES projects ON DELETE CASCADE,
    number INTEGER NOT NULL,
    source TEXT NOT NULL,
    chunk INTEGER,
    settled INTEGER,  -- the candidate that the organiser chose in a tie
    UNIQUE (project, number)
);
CREATE INDEX items_of_chunk ON items (chunk);
CREATE TABLE candidates (
    id INTEGER PRIMARY KEY,  -- random, so that it says nothing of who translated
    item INTEGER NOT NULL REFERENCES items ON DELETE CASCADE,
    text TEXT NOT NULL,
    round INTEGER NOT NULL DEFAULT 1  -- the last that it reached
);
CREATE INDEX candidates_of_item ON candidates (item);
CREATE TABLE origins (
    candidate INTEGER NOT NULL REFERENCES candidates ON DELETE CASCADE,
    kind TEXT NOT NULL,  -- machine, gold or written
    name TEXT NOT NULL,
    PRIMARY KEY (candidate, kind, name)
);
CREATE TABLE answers (
    item INTEGER NOT NULL REFERENCES items ON DELETE CASCADE,
    round INTEGER NOT NULL,
    person INTEGER NOT NULL,
    choices TEXT,  -- candidates as JSON; NULL if skipped
    written TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (item, round, person)
);
CREATE TABLE ratings (
    candidate INTEGER NOT NULL REFERENCES candidates ON DELETE CASCADE,
    person INTEGER NOT NULL,
    score INTEGER,  -- NULL if skipped
    PRIMARY KEY (candidate, person)
);
CREATE TABLE work (  -- rows are only ever added
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    item INTEGER NOT NULL REFERENCES items ON DELETE CASCADE,
    step TEXT NOT NULL,
    person INTEGER NOT NULL,  -- 0 for the organiser
    verdict TEXT NOT NULL,
    text TEXT NOT NULL,
    note TEXT NOT NULL,
    saved TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ'))
);
CREATE INDEX work_of_item ON work (item);
CREATE TABLE conflicts (  -- rows of returned workbooks that would have replaced newer work
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    item INTEGER NOT NULL REFERENCES items ON DELETE CASCADE,
    step TEXT NOT NULL,
    person INTEGER NOT NULL,
    verdict TEXT NOT NULL,
    text TEXT NOT NULL,
    note TEXT NOT NULL,
    seen INTEGER NOT NULL,
    reason TEXT NOT NULL,
    is_settled INTEGER NOT NULL DEFAULT 0,
    UNIQUE (item, step, seen, verdict, text, note)
);
