-- What version 2 of the tuning database adds to schema.sql.

-- What a sweep measured of its host and of the link to its device. Calls on host arrays choose between the two by it.
CREATE TABLE cost (
    id                INTEGER PRIMARY KEY,
    run_id            INTEGER NOT NULL REFERENCES run,
    host_architecture TEXT NOT NULL,    -- the instruction set and the bits of its vectors, such as x86_64-256
    host_threads      INTEGER NOT NULL,
    host_f32          REAL NOT NULL,    -- the host's GFLOPS on a large GEMM
    host_f64          REAL NOT NULL,
    transfer          REAL NOT NULL,    -- GB/s to the device and back
    launch            REAL NOT NULL     -- the seconds of the smallest call: two uploads, a launch and a download
);
