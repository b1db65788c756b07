// The store leaves results as they are.

fn finished(result: Number, item: i32, row: i32, column: i32) -> Number { return result; }
