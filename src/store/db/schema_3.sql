-- What version 3 of the tuning database adds.

-- A constant of the cost model, as a sweep fitted it to its device's trials. Untuned calls rank configs by the latest.
CREATE TABLE cost_constant (
    id       INTEGER PRIMARY KEY,
    run_id   INTEGER NOT NULL REFERENCES run,
    constant TEXT NOT NULL, -- such as global_read
    value    REAL NOT NULL  -- in units of one FMA of one compute unit
);
