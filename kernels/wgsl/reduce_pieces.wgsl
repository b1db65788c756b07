// A later stage's terms are the pieces that the stage before it left.

const TERMS_ARE_ADJACENT = false;

fn pack_at(slot: i32, term: i32) -> i32 {
    return (x_offset + term * slots + slot) * WIDTH;
}
