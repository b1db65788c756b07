//! What lasts and what does not: the cache, scratch memory, events, and the end of a process.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use gemm_tune::internals::{
    Call, Context, Data, Description, Op, Queue, TestOperands, describe, engine_on, load, pretend,
};

use crate::support::*;

#[test]
fn a_second_process_builds_nothing_unless_its_binary_is_damaged() {
    when_isolated(|builds| {
        let (engine, a) = (gemm_tune::OptimizedKernelEngine::new().unwrap(), integers((48, 48), 1));
        assert_eq!(engine.gemm(&a, &a).unwrap(), host_gemm(&a, &a));
        assert_eq!(engine.statistics().builds.to_string(), builds);
    });
    let sandbox = Sandbox::new();
    let expect_builds = |builds: &str| {
        let mut command = sandbox.confine(this_test(&[], builds)());
        assert_eq!(passes(command.env("GEMM_TUNE_CACHE", sandbox.path("cache")).env("POCL_KERNEL_CACHE", "0")), "");
    };
    expect_builds("1");
    expect_builds("0");
    for file in fs::read_dir(sandbox.path("cache")).unwrap().map(|entry| entry.unwrap().path()) {
        let whole = fs::read(&file).unwrap();
        fs::write(file, &whole[..whole.len() / 2]).unwrap();
    }
    expect_builds("1");
    expect_builds("0");
}

#[test]
fn unwaited_calls_on_two_queues_share_scratch_in_flat_memory() {
    when_isolated(|_| {
        let context = Context::new(pocl(), Some(shared_cache())).unwrap();
        let lanes = ["gemm 60x64x72", "gemm 48x32x100"].map(|problem| {
            let (op, queue): (Op, _) = (problem.parse().unwrap(), Queue::new(&context).unwrap());
            let config = op.parse_config("packed:pack_a=1").unwrap();
            let plan = op.plan(&config, context.description()).unwrap();
            assert!(plan.scratch_bytes > 0);
            (
                load(&context, &op, &config, &plan).unwrap(),
                TestOperands::new(&context, &queue, &op, Data::Integers).unwrap(),
                queue,
            )
        });
        let [(first, first_data, first_queue), (second, second_data, second_queue)] = &lanes;
        // The output is read through a third queue, so only the returned event says that it is complete.
        let reader = Queue::new(&context).unwrap();
        let enqueue = |call: Call<'_>, rounds: usize| {
            let round = |_| {
                second_data.call(|call| second.enqueue(&context, second_queue, call)).unwrap();
                first.enqueue(&context, first_queue, call).unwrap()
            };
            (0..rounds).map(round).reduce(|_, later| later).unwrap()
        };
        let usage = || (resident_kib(), context.statistics().allocations);
        let usage_after = |rounds: usize| {
            first_data.check(&reader, |call| enqueue(call, rounds).wait()).unwrap();
            usage()
        };
        usage_after(1);
        // The driver holds memory for each pending call, so the yardstick is a backlog just short of the longest.
        let before = while_held(&[first_queue, second_queue], || {
            first_data.call(|call| enqueue(call, 1000));
            usage()
        });
        first_queue.finish().unwrap();
        let after = usage_after(50_000);
        assert!(after.0 < before.0 + 1024, "{before:?} grew to {after:?}");
        assert_eq!(after.1, before.1);
    });
    passes(&mut this_test(&[], "flat")());
}

#[test]
fn calls_that_need_no_scratch_are_held_back_too() {
    let context = Context::new(pocl(), Some(shared_cache())).unwrap();
    let (op, queue): (Op, _) = ("gemm 8".parse().unwrap(), Queue::new(&context).unwrap());
    let config = op.parse_config("float4-small").unwrap();
    let plan = op.plan(&config, context.description()).unwrap();
    assert_eq!(plan.scratch_bytes, 0);
    let (executable, made) = (load(&context, &op, &config, &plan).unwrap(), AtomicUsize::new(0));
    let data = TestOperands::new(&context, &queue, &op, Data::Integers).unwrap();
    queue.finish().unwrap();
    let made_while_held = data.call(|call| {
        let submit = |_| {
            executable.submit(&context, &queue, call).unwrap();
            made.fetch_add(1, Relaxed);
        };
        std::thread::scope(|scope| {
            while_held(&[&queue], || {
                scope.spawn(|| (0..1500).for_each(submit));
                eventually("the backlog is long", || made.load(Relaxed) >= 1024);
                std::thread::sleep(Duration::from_millis(200));
                made.load(Relaxed)
            })
        })
    });
    queue.finish().unwrap();
    assert_eq!((made_while_held, made.into_inner()), (1024, 1500));
}

#[test]
fn a_buffer_too_large_to_keep_leaves_the_idle_ones_alone() {
    // It keeps 1 MiB of idle buffers.
    let small = pretend(pocl(), Description { memory: 8 << 20, ..describe(pocl()).clone() });
    let engine = engine_on(small, untuned(pocl())).unwrap();
    let held_after = |side: usize| {
        drop(engine.upload(&integers((side, side), 1)).unwrap());
        engine.statistics().memory_bytes
    };
    let kept = held_after(16);
    assert!(kept > 0);
    assert_eq!(held_after(600), kept);
}

#[test]
fn thousands_of_shapes_take_bounded_memory_and_few_programs() {
    when_isolated(|_| {
        let engine = untuned(pocl()).pin("float4-small").build().unwrap();
        // Odd sizes are all aligned alike.
        let sizes = || (3..=37).step_by(2);
        let shapes: Vec<_> = sizes().flat_map(|m| sizes().flat_map(move |n| sizes().map(move |k| (m, n, k)))).collect();
        assert!(shapes.len() > 5000);
        let resident_after = |shapes: &[(usize, usize, usize)]| {
            for &(m, n, k) in shapes {
                let (a, b) = (integers((m, k), 1), integers((k, n), 2));
                assert_eq!(engine.gemm(&a, &b).unwrap(), host_gemm(&a, &b));
            }
            resident_kib()
        };
        // By then every store of the engine is full, and the largest shape has been met.
        let (rest, first) = shapes.split_at(shapes.len() - 1500);
        let (before, after) = (resident_after(first), resident_after(rest));
        assert!(after < before + 8192, "{before} KiB grew to {after}");
        let statistics = engine.statistics();
        assert!(statistics.memory_bytes < 1 << 20 && statistics.builds + statistics.cache_loads <= 4, "{statistics:?}");
    });
    passes(&mut this_test(&[], "shapes")());
}

#[test]
fn a_process_may_end_with_calls_in_flight() {
    when_isolated(|_| {
        let engine = untuned(pocl()).build().unwrap();
        let a = engine.upload(&integers((400, 400), 1)).unwrap();
        let products: Vec<_> = (0..20).map(|_| engine.gemm_resident(&a, &a).unwrap()).collect();
        drop(engine);
        drop(products);
    });
    assert_eq!(passes(&mut this_test(&[], "exit")()), "");
}
