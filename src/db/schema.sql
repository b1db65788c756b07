-- Version 1 of the tuning database.

-- A model of device. Identical cards share a row, and an index or a driver is no part of it.
CREATE TABLE device (
    id            INTEGER PRIMARY KEY,
    platform      TEXT NOT NULL,
    vendor        TEXT NOT NULL,
    name          TEXT NOT NULL,
    compute_units INTEGER NOT NULL,
    type          TEXT NOT NULL,
    architecture  TEXT NOT NULL, -- what siblings share, such as sm_90, or empty
    UNIQUE (platform, vendor, name, compute_units)
);

CREATE TABLE problem (
    id    INTEGER PRIMARY KEY,
    text  TEXT NOT NULL UNIQUE, -- canonical, and starts with the operation
    flops REAL NOT NULL
);

-- One sweep.
CREATE TABLE run (
    id         INTEGER PRIMARY KEY,
    device_id  INTEGER NOT NULL REFERENCES device,
    driver     TEXT NOT NULL,
    version    TEXT NOT NULL,   -- of gemm-tune
    cold       INTEGER NOT NULL, -- 1 if operands were rotated past the caches
    started_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ'))
);

-- One measurement of one config. Rows are only ever added.
CREATE TABLE trial (
    id          INTEGER PRIMARY KEY,
    run_id      INTEGER NOT NULL REFERENCES run,
    problem_id  INTEGER NOT NULL REFERENCES problem,
    config      TEXT NOT NULL,
    fingerprint TEXT NOT NULL,  -- of the kernel's source and options
    stage       TEXT NOT NULL,  -- search, final, or winner for the one row that won a final round
    status      TEXT NOT NULL,  -- ok, build, launch, wrong, crash, timeout or slow
    detail      TEXT,           -- why it failed
    allowance   REAL NOT NULL,  -- the seconds it was given
    gflops      REAL,           -- the median of the samples
    samples     TEXT,           -- a JSON array of seconds per call
    error       REAL            -- ||output - answer|| / ||answer|| on random data
);
CREATE INDEX trial_by_problem ON trial (problem_id);
CREATE INDEX trial_winners ON trial (problem_id, run_id) WHERE stage = 'winner';
CREATE INDEX trial_wrong ON trial (run_id, fingerprint) WHERE status = 'wrong';

-- Problems that calls met untuned. A row goes when its problem gets a winner.
CREATE TABLE wanted (
    device_id INTEGER NOT NULL REFERENCES device,
    problem   TEXT NOT NULL,
    calls     INTEGER NOT NULL, -- at least half of the true number
    UNIQUE (device_id, problem)
);

-- The latest winner for each device and problem.
CREATE VIEW best AS
SELECT device.id AS device_id, device.name AS device, problem.text AS problem, trial.config, trial.gflops, trial.error,
       run.driver, trial.fingerprint, run.started_at AS tuned_at
FROM trial
JOIN run ON run.id = trial.run_id
JOIN device ON device.id = run.device_id
JOIN problem ON problem.id = trial.problem_id
WHERE trial.id IN (
    SELECT max(trial.id) FROM trial JOIN run ON run.id = trial.run_id
    WHERE trial.stage = 'winner'
    GROUP BY trial.problem_id, run.device_id
);
