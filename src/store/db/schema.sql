-- Version 1 of the tuning database, to which the later ones add. Times are UTC, as in 2026-01-31T23:59:59.000Z.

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

-- One sweep or benchmark of one device.
CREATE TABLE run (
    id         INTEGER PRIMARY KEY,
    device_id  INTEGER NOT NULL REFERENCES device,
    command    TEXT NOT NULL,    -- sweep or bench
    driver     TEXT NOT NULL,
    version    TEXT NOT NULL,    -- of gemm-tune
    cold       INTEGER NOT NULL, -- 1 if operands were rotated past the caches
    started_at TEXT NOT NULL
);
CREATE INDEX run_by_device ON run (device_id, started_at);

-- One measurement of one config. Rows are never changed.
CREATE TABLE trial (
    id          INTEGER PRIMARY KEY,
    run_id      INTEGER NOT NULL REFERENCES run,
    problem_id  INTEGER NOT NULL REFERENCES problem,
    measured_at TEXT NOT NULL,    -- it, and not the id, orders the trials of a problem
    stage       TEXT NOT NULL,    -- search, final, or winner for the one row that won a final round
    status      TEXT NOT NULL,    -- ok, build, launch, wrong, crash, timeout or slow
    config      TEXT NOT NULL,
    is_default  INTEGER NOT NULL, -- 1 if a call with no database would have used this config
    fingerprint TEXT NOT NULL,    -- of the kernel's source and options
    allowance   REAL NOT NULL,    -- the seconds it was given
    gflops      REAL,             -- the median of the samples
    error       REAL,             -- ||output - answer|| / ||answer|| on random data
    samples     TEXT,             -- a JSON array of seconds per call
    resources   TEXT,             -- a JSON object: launches, groups, group_size, and local, private and scratch bytes
    detail      TEXT              -- why it failed
);
CREATE INDEX trial_by_problem ON trial (problem_id, measured_at);

-- These hold all that a program reads as it starts, so that it touches none of the table's pages.
CREATE INDEX winner_by_problem ON trial (problem_id, measured_at, run_id, stage) WHERE stage = 'winner';
CREATE INDEX winner_by_id ON trial (id, run_id, config, gflops, fingerprint, stage) WHERE stage = 'winner';
CREATE INDEX wrong_by_run ON trial (run_id, fingerprint, status) WHERE status = 'wrong';

-- One library's part in a race of `bench`.
CREATE TABLE benchmark (
    id         INTEGER PRIMARY KEY,
    run_id     INTEGER NOT NULL REFERENCES run,
    problem_id INTEGER NOT NULL REFERENCES problem,
    library    TEXT NOT NULL, -- gemm-tune, cublas, cublas-graph, cudnn, cudnn-graph, clblast or openblas
    config     TEXT,          -- gemm-tune's kernel
    source     TEXT,          -- where that came from, such as tuned or pinned
    gflops     REAL NOT NULL,
    samples    TEXT NOT NULL
);
CREATE INDEX benchmark_by_problem ON benchmark (problem_id, run_id);

-- The most that one part of a device was seen to do.
CREATE TABLE peak (
    id     INTEGER PRIMARY KEY,
    run_id INTEGER NOT NULL REFERENCES run,
    unit   TEXT NOT NULL, -- memory, f32, f64, matrix-f16, matrix-tf32 or matrix-f64
    rate   REAL NOT NULL  -- GB/s for memory, and otherwise GFLOPS
);

-- Problems that calls met untuned. A row stands for a group of near sizes, and goes after a real search of one.
CREATE TABLE wanted (
    device_id INTEGER NOT NULL REFERENCES device,
    problem   TEXT NOT NULL,
    calls     INTEGER NOT NULL, -- at least half of the true number
    noted_at  TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ')),
    UNIQUE (device_id, problem)
);

-- The latest winner for each device and problem. Its cost does not grow with the trials.
CREATE VIEW best AS
SELECT device.id AS device_id, device.name AS device, problem.text AS problem, trial.config, trial.gflops, trial.error,
       run.driver, run.cold, trial.fingerprint, trial.measured_at AS tuned_at,
       problem.id AS problem_id, trial.id AS trial_id
FROM device
CROSS JOIN problem
CROSS JOIN trial INDEXED BY winner_by_id ON trial.stage = 'winner' AND trial.id = (
    SELECT winner.id FROM trial AS winner CROSS JOIN run ON run.id = winner.run_id
    WHERE winner.stage = 'winner' AND winner.problem_id = problem.id AND run.device_id = device.id
    ORDER BY winner.measured_at DESC, winner.run_id DESC LIMIT 1
)
CROSS JOIN run ON run.id = trial.run_id;
