use super::kernel::OPENCL;
use super::*;

fn parse(text: &str) -> Definition {
    Definition::parse(text, [5, 3, 2, 2, 4]).unwrap()
}

#[test]
fn a_tensors_shape_follows_from_its_indices() {
    let definition = parse("y[p[i],k] += sum j: m[i,j] * x[2*i+j-1] + v[k,2] * v[0,0]");
    let shapes: Vec<_> = definition.tensors.iter().map(|tensor| format!("{}{:?}", tensor.name, tensor.shape)).collect();
    assert_eq!(shapes, ["y[4, 2]", "p[5]", "m[5, 3]", "x[10]", "v[2, 3]"]);
    assert_eq!((definition.parallel, definition.reduced), (vec![0, 2], vec![1]));
    assert_eq!(definition.body.to_string(), "m_0*x_0+v_0*v_1");
}

#[test]
fn the_host_agrees_with_a_stencil_worked_by_hand() {
    let TestCase { inputs, expected } = TestCase::new(&parse("y[i] = sum j: m[i,j] * x[i+j-1]"), true).unwrap();
    let (m, x, dy) = (&inputs["m"], &inputs["x"], &inputs["dy"]);
    let is_near = |name: &str, at: usize, value: f64| (expected[name][at].0 - value).abs() < 1e-8;
    assert!(is_near("y", 0, m[1] * x[0] + m[2] * x[1]));
    assert!(is_near("y", 4, m[12] * x[3] + m[13] * x[4]));
    assert!(is_near("dx", 1, dy[0] * m[2] + dy[1] * m[4] + dy[2] * m[6]));
    assert!(is_near("dm", 0, 0.0) && is_near("dm", 5, dy[1] * x[2]));
    assert!(expected.values().flatten().all(|(_, bound)| *bound < 1e-3));
}

#[test]
fn the_check_catches_each_kind_of_fault() {
    let runner = Runner::new(Target::OpenCl, crate::runtime::device(0).unwrap()).unwrap();
    let definition = parse("y[i] = sum j: 0.5 * m[i,j] * x[i+j-1]");
    let case = TestCase::new(&definition, true).unwrap();
    let (forward, gradient) = (OPENCL.forward(&definition), OPENCL.gradient(&definition));
    runner.check(&forward, &case).and(runner.check(&gradient, &case)).unwrap();
    for (is_gradient, right, wrong, complaint) in [
        (false, "0.5f", "0.5001f", "y["),
        (false, "i+j-1 < 5", "i+j-1 < 6", "y[4] is NaN"),
        (false, "item >= 5", "item >= 4", "y[4] is NaN"),
        (false, "y[i] = total;", "y[i] = y[5] = total;", "in or after y"),
        (true, "0.5f", "0.502f", "dm["),
        (true, "atomic_add_float(&dx[i+j-1], ", "dx[i+j-1] = (", "dx["),
    ] {
        let mut kernel = if is_gradient { OPENCL.gradient(&definition) } else { OPENCL.forward(&definition) };
        assert!(kernel.source.contains(right), "{right} is not in {}", kernel.source);
        kernel.source = kernel.source.replace(right, wrong);
        let error = runner.check(&kernel, &case).unwrap_err().to_string();
        assert!(error.contains(complaint), "{wrong}: {error}");
    }
}
