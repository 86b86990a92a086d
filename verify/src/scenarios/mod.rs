mod btree;
mod btree_crash;
mod btree_standby;
mod buffer;
mod checkpoint;
mod hash_allocation;
mod hash_count;
mod hash_crash;
mod hash_split;
mod heap;
mod inspection;
mod invalidation;
mod ordering;
mod queries;
mod shipping;
mod standby;
mod sync;
mod table_crash;
mod table_standby;
mod txn;
mod wal;
mod whole_kernel;

use latchwork_harness::Suite;

pub(crate) fn add_all(suite: &mut Suite) {
    sync::add(suite);
    ordering::add(suite);
    buffer::add(suite);
    invalidation::add(suite);
    wal::add(suite);
    hash_allocation::add(suite);
    hash_count::add(suite);
    hash_split::add(suite);
    hash_crash::add(suite);
    btree::add(suite);
    btree_crash::add(suite);
    btree_standby::add(suite);
    txn::add(suite);
    heap::add(suite);
    queries::add(suite);
    inspection::add(suite);
    table_crash::add(suite);
    table_standby::add(suite);
    checkpoint::add(suite);
    shipping::add(suite);
    standby::add(suite);
    whole_kernel::add(suite);
}
